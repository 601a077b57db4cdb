"""Runs real HTCondor daemons from the objects that regiond prints. Takes the path of regiond."""

import base64
import itertools
import json
import re
import shlex
import signal
from contextlib import ExitStack
from pathlib import Path

from benches.harness.checks import progress, require, require_equal, wait_until
from benches.harness.client import Json
from benches.harness.process import Command, isolated, output_of

from .. import namespace
from .pod import Pod

FOLDER = namespace.HOME / "htcondor-run"
ADDRESSES = (f"127.0.0.{number}" for number in itertools.count(2))
IDLE, RUNNING = "1", "2"
SCRIPT = """#!/bin/bash
until [[ -f /home/pool/$1 ]]; do sleep 0.2; done
echo "$1 ran as $(id -u) on $HOSTNAME"
"""


def submission(job: str, more: str = "") -> str:
    """Submits a job that ends when its worker's home folder has a file of its name."""
    settings = f"executable={job}.sh arguments={job} output={job}.out log={job}.log {more}"
    write = f"echo {shlex.quote(SCRIPT)} >{job}.sh; chmod +x {job}.sh"
    return f"{write}; condor_submit {settings} -queue 1 </dev/null\n"


class Pool:
    def __init__(self, program: Path, stack: ExitStack, name: str, spec: Json) -> None:
        kind = {"apiVersion": "flux-framework.org/v1alpha1", "kind": "HTCondor"}
        file = FOLDER / f"{name}.json"
        file.write_text(json.dumps({**kind, "metadata": {"name": name}, "spec": spec}))
        self.command: Command = [program, "pool", "manifests", file, "-o", "json"]
        self.objects: list[Json] = []
        self.name, self.stack, self.address = name, stack, next(ADDRESSES)
        self.generate()

    def generate(self) -> None:
        """Each time gives a new key."""
        self.objects[:] = json.loads(output_of(self.command, isolated()))["items"]

    def token(self, role: str) -> bytes:
        secrets = (it for it in self.objects if it["kind"] == "Secret")
        secret = next(it for it in secrets if it["metadata"]["name"].endswith(role))
        return base64.b64decode(secret["data"]["token"])

    def pod(self, role: str, token: bytes | None = None) -> Pod:
        """Starts a new pod, with a new address but for the manager, which has a Service's."""
        address = self.address if role == "manager" else next(ADDRESSES)
        hosts = {f"{self.name}-manager": self.address}
        pod = Pod(self.objects, role, address, hosts, FOLDER, ordinal=int(token is not None))
        if token is not None:
            (pod.volumes["secret"] / "token").unlink()
            if token:
                (pod.volumes["secret"] / "token").write_bytes(token)
        pod.start()
        self.stack.callback(pod.kill)
        return pod


def joined(*pods: Pod) -> None:
    for pod in pods:
        wait_until(f"{pod.name} to be ready", pod.is_ready, pause=0.5)


def wait_for_log(pod: Pod, daemon: str, pattern: str) -> None:
    log = pod.volumes["home"] / f".htcondor/log/{daemon}Log"
    wait_until(f"{pod.name} to have a log", log.exists)
    wait_until(f"{pod.name} to log {pattern!r}", lambda: re.search(pattern, log.read_text()))


def state_of(submit: Pod, job: str) -> str:
    return submit.run(f"condor_q -constraint 'Args == \"{job}\"' -af JobStatus")


def start_job(submit: Pod, job: str) -> None:
    submit.run(submission(job))
    wait_until(f"{job} to run", lambda: state_of(submit, job) == RUNNING, pause=0.5)
    wait_until(f"{job} to start", lambda: "executing" in submit.run(f"cat {job}.log"), pause=0.5)


def finish_job(submit: Pod, worker: Pod, job: str) -> None:
    (worker.volumes["home"] / job).touch()
    submit.run(f"condor_wait -wait 120 {job}.log")
    require_equal("its output", submit.run(f"cat {job}.out"), f"{job} ran as 1000 on {worker.name}")
    require_equal(f"starts of {job}", submit.run(f"cat {job}.log").count("Job executing"), 1)


def is_refused(pool: Pool, manager: Pod, which: str, token: bytes) -> None:
    progress(f"a worker with {which} token is refused")
    stranger = pool.pod("execute", token)
    address = re.escape(stranger.address)
    wait_for_log(manager, "Collector", rf"authentication of <?{address}\b.*(failed|aborting)")
    require(not stranger.is_ready(), "it is ready")
    stranger.kill()


def strangers_are_refused(pool: Pool, other: Pool, manager: Pod, submit: Pod, worker: Pod) -> None:
    claims = pool.token("execute").rpartition(b".")[0]
    is_refused(pool, manager, "no", b"")
    is_refused(pool, manager, "a forged", claims + b"." + other.token("execute").split(b".")[2])
    is_refused(pool, manager, "the submit node's", pool.token("submit"))
    require_equal("the workers", submit.run("condor_status -af PoolPod"), worker.name)

    progress("a job cannot use its worker's token to submit, or to stop the pool")
    schedd = submit.run("condor_status -schedd -af MyAddress")
    for address, right in ((schedd, "WRITE"), (f"<{manager.address}:9618>", "ADMINISTRATOR")):
        ping = ["condor_ping", "-address", address, right]
        require("succeeded" not in worker.try_run(*ping).stdout, f"a worker has {right}")
    require("succeeded" in submit.run(f"condor_ping -address '{schedd}' WRITE"), "no ping works")


def queue_survives(pool: Pool, submit: Pod, worker: Pod, stop: signal.Signals) -> Pod:
    progress(f"the queue and a running job survive the submit pod's {stop.name}")
    start_job(submit, stop.name)
    submit.signal(stop)
    submit.wait(submit.spec["terminationGracePeriodSeconds"])
    submit = pool.pod("submit")
    joined(submit)
    require_equal("the waiting job's state", state_of(submit, "waiting"), IDLE)
    finish_job(submit, worker, stop.name)
    return submit


def key_is_replaced(pool: Pool, manager: Pod, submit: Pod, worker: Pod) -> None:
    progress("running pods take a new key and its tokens")
    old = pool.token("execute")
    pool.generate()
    for pod in (manager, submit, worker):
        pod.fill_volumes()
    wait_for_log(manager, "Collector", "SIGHUP")
    is_refused(pool, manager, "the old", old)


def worker_drains(submit: Pod, worker: Pod) -> None:
    progress("a worker finishes its job before it goes, and takes no other")
    start_job(submit, "last")
    worker.signal(signal.SIGTERM)
    wait_for_log(worker, "Start", "Retiring")
    submit.run(submission("late"))
    finish_job(submit, worker, "last")
    worker.wait()
    require_equal("the later job's state", state_of(submit, "late"), IDLE)


def command_ends_the_pool(pool: Pool) -> None:
    progress("a command runs once, and its exit code is reported")
    pool.pod("manager")
    worker, submit = pool.pod("execute"), pool.pod("submit")
    (worker.volumes["home"] / "batch").touch()
    require_equal("its last words", submit.wait(120), "the command ended with 3")
    submit = pool.pod("submit")
    require_equal("a new pod's last words", submit.wait(), "the command ended with 3")
    require((submit.volumes["home"] / "new folder/batch.out").exists(), "workingDir was not used")
    said = (submit.volumes["home"] / "command.log").read_text()
    require_equal(
        "runs", said.count(f"$(it's) text from init: batch ran as 1000 on {worker.name}"), 1
    )


def init_can_stop_a_pod(pool: Pool) -> None:
    progress("a pod ends if its init fails, or if it is told to stop meanwhile")
    require("commands.init failed" in pool.pod("submit").wait(), "it did not say why")
    worker = pool.pod("execute")
    wait_until("its init", (worker.volumes["home"] / "began").exists)
    worker.signal(signal.SIGTERM)
    require_equal("its last words", worker.wait(), "")


def check(program: Path) -> None:
    with ExitStack() as stack:
        pool = Pool(program, stack, "live", {"size": 2, "interactive": True})
        script = 'condor_wait batch.log; echo "$OWN $SET: $(cat batch.out)"; exit 3'
        submit_role = {
            "command": submission("batch") + script,
            "commands": {"init": "export SET='from init'"},
            "workingDir": "/home/pool/new folder",
            "environment": {"OWN": "$(it's) text"},
        }
        batch = Pool(program, stack, "batch", {"size": 2, "submit": submit_role})

        progress("a pool starts, and a job runs to its end")
        manager, submit, worker = (pool.pod(role) for role in ("manager", "submit", "execute"))
        joined(manager, submit, worker)
        submit.run(submission("waiting", "request_gpus=1"))
        start_job(submit, "first")
        finish_job(submit, worker, "first")

        strangers_are_refused(pool, batch, manager, submit, worker)
        for stop in (signal.SIGTERM, signal.SIGKILL):
            submit = queue_survives(pool, submit, worker, stop)
        key_is_replaced(pool, manager, submit, worker)
        progress("a new manager hears from the others")
        manager.kill()
        joined(pool.pod("manager"), worker)
        worker_drains(submit, worker)
        command_ends_the_pool(batch)
        roles = {"submit": "set -e; false; true", "execute": "touch began; sleep 2"}
        spec = {role: {"commands": {"init": init}} for role, init in roles.items()}
        init_can_stop_a_pod(Pool(program, stack, "init", {"size": 2, **spec}))


if __name__ == "__main__":
    namespace.run(check, FOLDER)
