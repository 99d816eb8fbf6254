"""Connecting to Ray: an existing cluster, or a private local one that talks to nothing outside this machine."""

import logging
import os
import secrets
import shlex
import shutil
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
from pydantic import field_validator

from jdsr.base.code import SOURCE_ROOT
from jdsr.cluster.forks import forking_python
from jdsr.cluster.sweeper import swept
from jdsr.errors import JdsrError
from jdsr.settings import Settings

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",  # how soon the end of a run, or a dead worker, is seen
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "10",  # how long to wait for room that went with a lost node
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process whose news we do not use
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",  # which shows a worker's messages twice
}
LISTEN_WIDELY = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, Linux obeys it too
PRIVATE = {
    LISTEN_WIDELY: "0",
    "RAY_AUTH_MODE": "token",
    # Helper processes that a short, single run never uses, and that each take a second to start.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_STATE_TRACKING": "0",
}
# Keys are left out on purpose: Ray shows a job's environment in its logs and dashboard.
FORWARDED = ("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION")


class ClusterSettings(Settings):
    address: str | None = None  # null starts a private Ray on this machine
    scratch: str | None = None  # a folder on each node's own disk for staged data; null takes the temporary folder

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str | None) -> str | None:
        if address not in (None, "auto") and ("://" in address or not address.rpartition(":")[2].isdigit()):
            raise ValueError(f"'{address}' will not do; run on a node of the cluster and give auto or HOST:PORT")
        return address


def ray_session(
    settings: ClusterSettings, local_cpus: int | None = None, local_gpus: int = 0, libraries: Sequence[str] = ()
) -> AbstractContextManager[None]:
    """Connect for the length of the block. Import Ray only inside it. `libraries` are those that workers will need."""
    return _existing(settings.address) if settings.address else _private(local_cpus, local_gpus, libraries)


def _interpreter(command: list[str]) -> dict[str, str]:
    """Ray starts workers through a shell without quoting Python's path, so one with a space needs our quotes."""
    quoted = shlex.join(command)
    return {} if quoted == sys.executable else {"py_executable": quoted}


def _forget_earlier_sessions() -> None:
    """Ray reads its token, and whether to keep to loopback, once for a process. No public call reads them again."""
    from ray._private import ray_constants
    from ray._private.authentication_test_utils import reset_auth_token_state

    reset_auth_token_state()
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(LISTEN_WIDELY, sys.platform == "linux")


@contextmanager
def _existing(address: str) -> Iterator[None]:
    with patch.dict(os.environ, QUIET), tempfile.TemporaryDirectory() as snapshot:
        import ray

        # A copy as the working folder: with anything less, workers prefer the live project where they can see it.
        shutil.copytree(
            SOURCE_ROOT / "jdsr", f"{snapshot}/jdsr", ignore=shutil.ignore_patterns("__pycache__", "*.safetensors")
        )
        environment = {name: os.environ[name] for name in FORWARDED if name in os.environ}
        try:
            if address != "auto":
                # Ray itself would keep trying for minutes.
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=3).close()
            code = {"working_dir": snapshot, "env_vars": environment, **_interpreter([sys.executable])}
            _forget_earlier_sessions()
            ray.init(address, runtime_env=code, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            raise JdsrError(
                f"runtime.cluster.address: cannot join a Ray cluster at {address} ({error}); start one with "
                "`ray start --head` and run this on one of its nodes, or set the address to null"
            ) from None
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _private(cpus: int | None, gpus: int, libraries: Sequence[str]) -> Iterator[None]:
    # Under /tmp whatever TMPDIR says, because Ray's socket paths must be short and ASCII.
    folder = tempfile.mkdtemp(prefix="jdsr", dir="/tmp")
    with swept(folder):
        # Ray's head asks the clouds' metadata addresses who hosts it, unless its HOME holds this file.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        search_path = os.pathsep.join(filter(None, [str(SOURCE_ROOT), os.environ.get("PYTHONPATH")]))
        own = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "PYTHONPATH": search_path}
        with patch.dict(os.environ, QUIET | PRIVATE | own), ExitStack() as stack:
            python = [sys.executable]
            if libraries and not gpus and sys.platform == "linux":  # neither CUDA nor macOS is safe to fork
                python = stack.enter_context(forking_python(folder, libraries))
            import ray

            _forget_earlier_sessions()
            for_workers = {"env_vars": {"HOME": str(Path.home())}, **_interpreter(python)}
            try:
                with patch.dict(os.environ, HOME=folder, PYTHONUSERBASE=site.getuserbase()):
                    ray.init(
                        "local",
                        num_cpus=cpus,
                        num_gpus=gpus,
                        include_dashboard=False,
                        object_store_memory=1 << 28,
                        runtime_env=for_workers,
                        logging_level=logging.ERROR,
                        _temp_dir=folder,
                    )
                yield
            finally:
                _kill_dashboard()
                ray.shutdown()


def _kill_dashboard() -> None:
    """Ray starts one even when told to leave it out, and would wait a second for it to end."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(word.endswith("/ray/dashboard/dashboard.py") for word in child.cmdline()):
                child.kill()
