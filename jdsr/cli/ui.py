"""`jdsr ui`: MLflow's web interface over the project's store, for this machine alone."""

import argparse
import os
import socket
import sys

from jdsr.errors import JdsrError
from jdsr.tracking.credentials import public_address
from jdsr.tracking.store import open_store, tracking_here

LOOPBACK = "127.0.0.1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (default: 5000)")


def run(arguments: argparse.Namespace) -> None:
    runtime, port = tracking_here(), arguments.port
    with open_store(runtime) as store:
        if store.sqlite is None:
            print(f"This project's runs are not kept here, but at {public_address(runtime.address)}")
            return
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError):
        raise JdsrError(f"port {port} is taken or not allowed; choose another with `jdsr ui --port N`") from None
    print(f"MLflow is starting at http://{LOOPBACK}:{port}; Ctrl-C stops it", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", store.sqlite.uri, "--registry-store-uri", store.sqlite.uri]
    command += ["--default-artifact-root", store.sqlite.artifacts, "--no-serve-artifacts"]
    # The job runner takes over a gigabyte of memory, for features that this project does not use.
    os.execve(sys.executable, command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ})
