"""Projects to time commands in, and commands as a user's shell runs them."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

ROOT = Path(__file__).resolve().parent.parent
DATA_STAGES = ("select", "fetch", "prepare", "mosaic", "patches")


def shell_environment() -> dict[str, str]:
    """This environment's commands, a project's own copy of the code, and no registry but the project's."""
    unset = ("MLFLOW_", "DVC_", "GIT_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    # `python -m` looks in the current folder first, so this checkout serves only outside a project, and for `jdsr`.
    return kept | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}


def seconds_of(command: str, **variables: str) -> float:
    start = time.perf_counter()
    done = subprocess.run(
        command, shell=True, env=shell_environment() | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout.decode(errors='replace')[-4000:]}")
    return time.perf_counter() - start


@contextmanager
def editing_params() -> Iterator[dict[str, Any]]:
    """With its layout kept, since DVC reads params.yaml again for each stage, and takes longer for a longer one."""
    yaml, path = YAML(), Path("params.yaml")
    yield (params := yaml.load(path))
    yaml.dump(params, path)


def shorten_training(steps: int) -> None:
    with editing_params() as params:
        for experiment in params["active"]["experiments"].values():
            experiment["train"].update(steps=steps, warmup=0)
