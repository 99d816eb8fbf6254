import os
import subprocess
import sys
import tempfile

import psutil
import pytest

from jdsr.cluster.forks import forking_python
from tests.training.drills import alive, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")

SCRIPT = """
import os, sys, time
with open("told", "w") as file:
    print(os.getpid(), "colorsys" in sys.modules, os.environ["WORD"], sys.argv[1], __name__, file=file)
os.rename("told", sys.argv[1])
time.sleep(600)
"""


def start(python, folder, name):
    (folder / "script.py").write_text(SCRIPT)
    asker = subprocess.Popen([*python, "script.py", name], cwd=folder, env=os.environ | {"WORD": "été"})
    wait_for((folder / name).exists, 60)
    pid, *told = (folder / name).read_text().split()
    return asker, psutil.Process(int(pid)), told


def test_a_fork_stands_for_its_asker_and_ends_with_it_or_with_the_server(tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, forking_python(folder, ["colorsys"]) as python:
        asker, fork, told = start(python, tmp_path, "a")
        assert told == ["True", "été", "a", "__main__"] and fork.pid != asker.pid
        asker.kill()
        asker.wait()
        wait_for(lambda: not alive([fork]), 60)
        asker, fork, _ = start(python, tmp_path, "b")
    asker.wait(60)
    wait_for(lambda: not alive([fork]), 60)


def test_without_the_server_a_script_still_runs():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, forking_python(folder, ["no_such_library"]) as python:
        wait_for(lambda: subprocess.run([*python, "-c", "exit(7)"], capture_output=True).returncode == 7, 60)
