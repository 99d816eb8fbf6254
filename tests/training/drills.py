"""Real processes to disturb: training drivers, Ray nodes and an S3 server, all on this machine."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.training.project import job

STAGE = [sys.executable, "-m", "stages", "train", "tiny"]
TOOLS = Path(sys.executable).parent


def wait_for(condition, seconds=800):
    """The limit is only there to end a hang, so it must hold on a very busy machine too."""
    began = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"waited {seconds} s in vain"
        time.sleep(0.1 if waited < 3 else 0.5)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def alive(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(lives, processes))


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def running(command, cwd=None, **environment):
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"} | environment
    # A shell's background job ignores SIGINT, and would pass that on. A handler is not passed on.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = psutil.Popen([str(part) for part in command], cwd=cwd, env=environment, start_new_session=True)
    signal.signal(signal.SIGINT, before)
    try:
        yield process
    finally:
        kill(family(process))
        process.wait()


def torchrun(count):
    options = ["--nproc-per-node", count, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [sys.executable, "-m", "torch.distributed.run", *options, "-m", "jdsr", "train", "tiny"]
    subprocess.run([*map(str, command), "--no-tracking"], check=True)


class Watch:
    """Follows a run of the unruly network, which dawdles until it is told to hurry."""

    def __init__(self, signs, storage):
        self.signs, self.storage, self.job = signs, storage, job()
        (signs / "slow").touch()

    def step(self):
        with suppress(OSError):  # pruned while we read it
            journal = self.job.journal(self.storage)
            return journal.step if journal else 0
        return 0

    def workers_after_some_steps(self, driver):
        """Wait until workers that have not been seen before have made progress."""
        before = self.step()
        wait_for(lambda: not alive([driver]) or self.step() >= before + 3)
        assert alive([driver]), "the driver ended early"
        pids = [int(sign.stem) for sign in self.signs.glob("*.worker")]
        return alive(psutil.Process(pid) for pid in pids if psutil.pid_exists(pid))

    def hurry(self):
        (self.signs / "slow").unlink()
