"""Which device computes: what was asked for, or else a GPU that works."""

import os
import platform
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Literal, get_args

from jdsr.errors import JdsrError

if TYPE_CHECKING:
    import torch

DeviceName = Literal["cpu", "cuda", "mps"]
DEVICES = get_args(DeviceName)
USE_CPU = "or choose the CPU with `--device cpu`, or runtime.device in params.yaml"

_asked: ContextVar[str | None] = ContextVar("device", default=None)


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Within the block, networks and metrics run there. None changes nothing."""
    if name not in (None, *DEVICES):
        raise JdsrError(f"device: '{name}' is unknown; use {', '.join(DEVICES)}")
    token = _asked.set(name or _asked.get())
    try:
        yield
    finally:
        _asked.reset(token)


def asked_device() -> str | None:
    return _asked.get()


def current_device() -> "torch.device":
    """For applying a model, which a CPU does in minutes. So a GPU that nobody asked for may fail with a warning."""
    return _for_applying(_asked.get())


def training_device() -> Literal["cpu", "cuda"]:
    """A GPU that is there but unusable is an error, since its hours would be a CPU's months."""
    asked = _asked.get()
    if asked == "cpu" or asked == "mps":  # which only applies models
        return "cpu"
    problem = cuda_problem()
    if problem and (asked or nvidia_card()):
        raise JdsrError(f"{problem}, {USE_CPU}")
    return "cpu" if problem else "cuda"


def announce_device() -> None:
    print(f"using {describe_device(current_device())}", file=sys.stderr, flush=True)


def describe_device(device: "torch.device") -> str:
    import torch

    if device.type == "cuda":
        return f"the GPU ({torch.cuda.get_device_name(device)})"
    return "the GPU (Apple's)" if device.type == "mps" else f"the CPU ({platform.machine()})"


@cache
def _for_applying(asked: str | None) -> "torch.device":
    import torch

    has_mps = torch.backends.mps.is_available()
    if asked == "mps" and not has_mps:
        raise JdsrError(f"this machine, or its torch, has no Apple GPU; use one with Apple silicon, {USE_CPU}")
    if asked in ("cpu", "mps") or (has_mps and not asked):
        return torch.device(asked or "mps")
    problem = cuda_problem()
    if problem and asked:
        raise JdsrError(f"{problem}, {USE_CPU}")
    if problem and nvidia_card():
        print(f"warning: {problem}. Until then the CPU does the work.", file=sys.stderr)
    return torch.device("cpu" if problem else "cuda")


def cuda_problem() -> str | None:
    """Why torch cannot compute on an NVIDIA GPU, with the fix. It starts no CUDA context on a card that it knows."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # torch's own name no fix
        if torch.cuda.is_available():
            return _kernel_problem()
    if not (card := nvidia_card()):
        return "there is no NVIDIA GPU here; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    if not torch.version.cuda:
        return f"{card} is unusable: torch {torch.__version__} has no CUDA; install a CUDA build from pytorch.org"
    return (
        f"{card} is unusable: its driver does not run CUDA {torch.version.cuda}, for which this torch was built; "
        "update the driver, or install torch for an older CUDA from pytorch.org"
    )


def _kernel_problem() -> str | None:
    import torch

    built = [int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    for index in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        if built and 10 * major + minor < min(built):
            return (
                f"{torch.cuda.get_device_name(index)} is unusable: it is sm_{major}{minor}, and this torch has kernels "
                f"from sm_{min(built)}; install torch for an older CUDA from pytorch.org"
            )
    return None


@cache
def nvidia_card() -> str | None:
    """The first card by the driver's word, unless CUDA_VISIBLE_DEVICES hides them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles") or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    if "mismatch" in answer.stdout:
        return "the GPU, whose driver was updated without a restart,"
    name, _, driver = answer.stdout.partition("\n")[0].rpartition(", ")
    return f"{name}, with driver {driver}," if name and not answer.returncode else None
