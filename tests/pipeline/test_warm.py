"""Stages that are forked from one process must behave as processes of their own. The test stands in for DVC."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from stages.warm import GPU_DRIVERS
from tests.helpers import ROOT
from tests.training.drills import alive, wait_for

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or any(map(os.path.exists, GPU_DRIVERS)), reason="stages are not forked here"
)

STAGES = """
import os, sys, time
from jdsr.errors import JdsrError

def run_say(params):
    print(os.getppid(), os.environ["DVC_STAGE"], input(), "as written")

def run_fail(params):
    raise JdsrError("no good")

def run_wait(params):
    print(os.getpid(), os.getppid(), flush=True)
    for _ in range(6000):  # Python may not look at a signal that came just before a sleep
        time.sleep(0.1)
"""
# Like DVC, it starts each line through a shell, and leaves Ctrl-C to the stage.
DVC = """
import os, signal, subprocess, sys
signal.signal(signal.SIGINT, lambda *_: None)
for number, line in enumerate(sys.argv[1:]):
    print("status", subprocess.call(line, shell=True, env=os.environ | {"DVC_STAGE": str(number)}), flush=True)
"""


@pytest.fixture
def dvc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(ROOT / "stages", "stages", ignore=shutil.ignore_patterns("__pycache__"))
    Path("stages/data.py").write_text(STAGES)
    Path("params.yaml").write_text("{}")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    return lambda *lines: psutil.Popen([sys.executable, "-c", DVC, *lines], **options)


def test_each_stage_has_its_own_streams_environment_status_and_fresh_code(dvc):
    say = "echo hello | python -m stages say"
    edit = "sed -i 's/as written/as since edited/' stages/data.py"
    said = dvc(say, "python -m stages fail", f"{edit} && {say}", f"export JDSR_WARM_STAGES=0; {say}").communicate()[0]
    *forked, alone, _ = said.splitlines()
    server = int(said.split()[0])
    assert forked == [
        *(f"{server} 0 hello as written", "status 0"),
        *("error: no good", "status 1"),
        *(f"{server} 2 hello as since edited", "status 0"),
    ]
    assert int(alone.split()[0]) != server
    wait_for(lambda: not (psutil.pid_exists(server) and alive([psutil.Process(server)])), 30)


@pytest.mark.parametrize(("how", "status"), [("Ctrl-C", 130), ("the command is killed", -9), ("no memory", 137)])
def test_a_stage_ends_as_any_process_would_and_leaves_nothing_running(dvc, how, status):
    process = dvc("exec python -m stages wait")
    stage, server = (psutil.Process(int(pid)) for pid in process.stdout.readline().split())
    if how == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        (stage if how == "no memory" else process.children()[0]).kill()
    assert process.communicate(timeout=60)[0].splitlines()[-1] == f"status {status}"
    wait_for(lambda: not alive([stage, server]), 30)
