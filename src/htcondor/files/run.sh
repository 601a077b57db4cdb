#!/bin/bash
# The process of a pool's container. With the argument `ready`, it is the readiness probe.

readonly pool_files=/etc/pool pool_secret=/etc/pool-secret pool_run=/run/pool
readonly pool_home=/home/pool pool_state=/home/pool/.htcondor

has_joined() {
    case $POOL_ROLE in
        manager) [[ $(condor_status -negotiator -af Name) ]] ;;
        submit) condor_q -totals >/dev/null ;;
        execute) [[ $(condor_status -constraint "PoolPod == \"$POOL_POD\"" -af Name) ]] ;;
    esac
}

# HTCondor reads a key or a token only from a file that is its user's alone. Fails if none has changed.
copy_secrets() {
    local name target status=1
    for target in keys/POOL tokens/token; do
        name=$pool_secret/${target#*/} target=$pool_run/$target
        [[ -f $name ]] || continue
        [[ -f $target && $(cksum <"$name") == "$(cksum <"$target")" ]] && continue
        install -m 600 "$name" "$pool_run/new" && mv "$pool_run/new" "$target" && status=0
    done
    return "$status"
}

# It runs to its end once for each volume. A restart before that starts it again.
run_command() {
    until has_joined 2>/dev/null; do sleep 1; done
    echo >>"$pool_outcome.attempts"
    POOL_ATTEMPT=$(wc -l <"$pool_outcome.attempts") bash "$pool_files/command" \
        > >(tee -a "$pool_home/command.log") 2>&1
    echo "$?" >"$pool_outcome.new"
    mv "$pool_outcome.new" "$pool_outcome"
}

stop() {
    trap '' TERM INT
    # A command that fails because the daemons are going has no outcome yet.
    [[ $pool_command ]] && kill -KILL "$pool_command" 2>/dev/null
    case $POOL_ROLE in
        # This waits for the jobs. SIGTERM would evict them.
        execute) condor_off -peaceful -daemon master || kill -TERM "$pool_master" ;;
        # This leaves the jobs running on the workers, where the next submit pod finds them.
        *) kill -QUIT "$pool_master" ;;
    esac
    wait "$pool_master"
    exit 0
}

if [[ $1 == ready ]]; then
    has_joined
    exit
fi

# As the first process, it would otherwise never see these.
trap 'trap - EXIT; exit 0' TERM INT
trap 'echo "workingDir or commands.init failed" | tee /dev/termination-log >&2; exit 1' EXIT
if [[ $POOL_FOLDER ]]; then
    mkdir -p "$POOL_FOLDER" && cd "$POOL_FOLDER" || exit
fi
# In a condition, the script's own `set -e` would have no effect.
if [[ -f $pool_files/init ]]; then
    # shellcheck source=/dev/null
    source "$pool_files/init"
    pool_status=$?
    ((pool_status == 0)) || exit
fi
trap - EXIT
set +eu
mkdir -p "$pool_state"/{log,spool,execute} "$pool_run"/{lock,sockets,keys,tokens} || exit
copy_secrets

condor_master -f &
pool_master=$! pool_command='' pool_outcome=''
trap stop TERM INT
tail -q -n 0 -F "$pool_state"/log/{Master,Sched,Start}Log 2>/dev/null &
if [[ -f $pool_files/command ]]; then
    pool_outcome=$pool_state/outcome-$(cksum <"$pool_files/command" | tr ' ' -)
    if [[ ! -f $pool_outcome ]]; then
        run_command &
        pool_command=$!
    fi
fi

while kill -0 "$pool_master" 2>/dev/null; do
    copy_secrets && kill -HUP "$pool_master"
    # The container ends once in each pod, since that is the only way to tell its status.
    if [[ $POOL_ENDS_WITH_COMMAND && -f $pool_outcome && ! -f $pool_run/reported ]]; then
        echo "the command ended with $(<"$pool_outcome")" | tee /dev/termination-log "$pool_run/reported"
        stop
    fi
    sleep 2 &
    wait "$!"
done
echo "condor_master has stopped" >&2
exit 1
