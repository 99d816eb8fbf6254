"""Running the stages of one `dvc repro` as forks of one process, which imports their libraries once for them all.

Importing torch and MLflow takes longer than most stages' work. Our own code and the user's are imported afresh in each
fork. The command that DVC started lends the fork its terminal and environment, and ends with its status.
"""

import gc
import hashlib
import importlib
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

COMMON = ("numpy", "pydantic.main", "ruamel.yaml", "scipy.sparse", "tqdm")
TORCH = ("torch", "torch._dynamo", "numba")  # any optimiser, and the count of FLOPs, imports the second
MLFLOW = ("mlflow", "mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store")
LIBRARIES = {"train": (*TORCH, *MLFLOW), "evaluate": TORCH, "register": ("torch", *MLFLOW), "publish": MLFLOW}
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # an import may start one, and a fork could not then use it
STREAMS = [0, 1, 2]


def run_warm(arguments: list[str]) -> int | None:
    """The stage's exit status; or None where it is to run in this process."""
    can_fork = sys.platform == "linux" and not any(Path(driver).exists() for driver in GPU_DRIVERS)
    if not (can_fork and "DVC_STAGE" in os.environ) or os.environ.get("JDSR_WARM_STAGES") == "0":
        return None
    with socket.socket(socket.AF_UNIX) as server:
        try:
            _connect(server)
        except (OSError, psutil.Error):
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # as DVC does: Ctrl-C reaches the fork too, which answers it
        with suppress(ConnectionError):
            socket.send_fds(server, [b"."], STREAMS)
            server.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
            if status := server.recv(1):
                return status[0]
    sys.exit("error: the process that starts the stages was stopped; run again")


def _connect(server: socket.socket) -> None:
    dvc = psutil.Process()
    while dvc.environ().get("DVC_STAGE") == os.environ["DVC_STAGE"]:  # we, and any shell in between
        dvc = psutil.Process(dvc.ppid())
    whose = hashlib.sha256(ascii([dvc.pid, dvc.create_time(), Path.cwd(), sys.executable]).encode())
    address = f"\0jdsr-stages-{whose.hexdigest()}"  # not a file, so none is left behind
    if server.connect_ex(address):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen()
            command, quiet = [sys.executable, "-m", __name__, str(listener.fileno()), str(dvc.pid)], subprocess.DEVNULL
            subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=[listener.fileno()])
            server.connect(address)
    if not _is_ours(server):
        raise PermissionError


def _is_ours(other: socket.socket) -> bool:
    """Any user can reach such an address."""
    _, user, _ = struct.unpack("iII", other.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.geteuid()


def _serve(listener: socket.socket, dvc: psutil.Process) -> list[str]:
    """Until DVC ends. It returns only in a stage's fork, with that stage's arguments."""
    listener.settimeout(0.2)
    while dvc.is_running() and dvc.status() != psutil.STATUS_ZOMBIE:
        with suppress(TimeoutError), listener.accept()[0] as asker:
            if not _is_ours(asker):
                continue
            streams = socket.recv_fds(asker, 1, len(STREAMS))[1]
            with asker.makefile() as lines:
                arguments, environment = json.loads(lines.readline())
            _import_libraries(arguments[0])
            interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the fork's to answer
            if not (fork := os.fork()):
                signal.signal(signal.SIGINT, interrupt)
                listener.close()
                _take_over(streams, environment)
                return arguments
            for stream in streams:
                os.close(stream)
            _see_through(fork, asker)
            signal.signal(signal.SIGINT, interrupt)
    sys.exit()


def _import_libraries(stage: str) -> None:
    gc.disable()
    for name in (*COMMON, *LIBRARIES.get(stage, ())):
        with suppress(Exception):  # the stage meets that fault itself, if it needs the library
            if name in MLFLOW:
                importlib.import_module("jdsr.tracking.store").import_mlflow()  # which tells it not to call home
            importlib.import_module(name)
    gc.freeze()
    gc.enable()


def _take_over(streams: list[int], environment: dict[str, str]) -> None:
    for stream, number in zip(streams, STREAMS, strict=True):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))  # type: ignore[union-attr]
    os.environ.clear()
    os.environ.update(environment)
    for name in [name for name in sys.modules if name.partition(".")[0] in ("jdsr", "stages")]:
        del sys.modules[name]
    importlib.invalidate_caches()


def _see_through(fork: int, asker: socket.socket) -> None:
    """Pass on the fork's status, or kill it if the command that stands for it is killed."""
    stage = psutil.Process(fork)

    def end_with_asker() -> None:
        with suppress(OSError):
            asker.recv(1)
        with suppress(psutil.NoSuchProcess):
            stage.kill()

    (watcher := threading.Thread(target=end_with_asker)).start()
    status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
    with suppress(OSError):
        asker.send(bytes([status if status >= 0 else 128 - status]))
    watcher.join()


if __name__ == "__main__":
    sys.argv[1:] = _serve(socket.socket(fileno=int(sys.argv[1])), psutil.Process(int(sys.argv[2])))
    importlib.import_module("stages.__main__").run_stage(*sys.argv[1:])
