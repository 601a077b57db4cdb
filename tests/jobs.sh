# shellcheck shell=bash
# Child processes that end with the script. Bash holds a trap back until the foreground command
# returns, so anything slow runs as a job and is waited for.

trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# Starts a command in a process group of its own, so that its children can be stopped with it.
start_job() {
    set -m
    "$@" </dev/null &
    set +m
}

run_job() {
    start_job "$@"
    wait "$!"
}

# Stops every job, by force after 10 s. Later signals are ignored so that clean-up can finish.
stop_jobs() {
    trap '' HUP INT TERM PIPE
    local pid deadline=$((SECONDS + 10))
    for pid in $(jobs -pr); do
        kill -TERM -- "-$pid" 2>/dev/null || true
    done
    while [[ -n $(jobs -pr) ]] && ((SECONDS < deadline)); do
        sleep 0.1
    done
    for pid in $(jobs -pr); do
        kill -KILL -- "-$pid" 2>/dev/null || true
    done
    wait
}
