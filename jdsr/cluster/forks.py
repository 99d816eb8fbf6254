"""Starts a private Ray's workers as forks of one process that has imported the heavy libraries for them all.

Ray Train needs five or more workers, most of them one after another, and each would spend seconds on the same imports.
Ray runs this file in place of Python. It passes its command line to that process, and lasts as long as the fork.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


@contextmanager
def forking_python(folder: str, libraries: Sequence[str]) -> Iterator[list[str]]:
    """A command that runs a script as Python would, with `libraries` imported. Only we may enter `folder`."""
    path = f"{folder}/forks"
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", __file__, "serve", str(listener.fileno()), *libraries]
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,  # its closing ends the server and all forks, also when we are killed
            pass_fds=[listener.fileno()],
            start_new_session=True,
            env={"OMP_NUM_THREADS": "1"} | os.environ,  # Ray would set this before the libraries read it
        )
    with server:
        yield [sys.executable, "-PS", __file__, "ask", path]


def serve(descriptor: str, *libraries: str) -> list[str]:
    """Returns only in a fork, with the command line that it is to run."""
    if not os.fork():
        os.close(int(descriptor))
        sys.stdin.read()
        os.killpg(0, signal.SIGKILL)
    gc.disable()
    for name in libraries:
        importlib.import_module(name)
    gc.freeze()
    atexit.register(gc.unfreeze)  # Triton reports each of its objects that is not collected as a leak
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that ended forks leave no zombies
    with socket.socket(fileno=int(descriptor)) as listener:
        while True:
            asker, _ = listener.accept()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return _take_place_of(asker)
            asker.close()


def _take_place_of(asker: socket.socket) -> list[str]:
    def end_with_asker() -> None:
        asker.recv(1)
        os._exit(1)

    with asker.makefile() as lines:
        command, environment, folder = json.loads(lines.readline())
    os.environ.update(environment)
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=end_with_asker, daemon=True).start()
    return command


def ask(path: str, *command: str) -> None:
    with socket.socket(socket.AF_UNIX) as fork:
        if fork.connect_ex(path):  # the server has died, and Ray would go on asking for ever
            os.execv(sys.executable, [sys.executable, *command])
        fork.sendall(json.dumps([command, dict(os.environ), os.getcwd()]).encode() + b"\n")  # noqa: PTH109
        fork.recv(1)


if __name__ == "__main__":
    if sys.argv[1] == "ask":
        ask(*sys.argv[2:])
    else:
        sys.argv = serve(*sys.argv[2:])
        runpy.run_path(sys.argv[0], run_name="__main__")
