"""Where and how fast to train, and one process's place among the others. None of this changes what is trained."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import torch
import torch.distributed as dist
from pydantic import Field, field_validator
from torch import Tensor

from jdsr.base.device import training_device
from jdsr.base.layout import in_workspace
from jdsr.base.process import reuse_freed_memory
from jdsr.errors import JdsrError
from jdsr.settings import Settings

MAX_LOADERS = 8


@dataclass(frozen=True)
class Worker:
    device: torch.device
    micro_batch: int | None = None
    compile: bool = False
    loaders: int = 0
    checkpoint_seconds: float = 300
    rank: int = 0
    world: int = 1

    def precision(self, asked: str) -> str:
        """Not bfloat16, unless asked: most networks carry the picture itself, for which 8 bits are too few."""
        if asked != "auto":
            return asked
        return "float16" if self.device.type == "cuda" else "float32"

    def add_up(self, values: Tensor) -> None:
        """Replace `values` on every rank by their sum over the ranks."""
        if self.world > 1:
            dist.all_reduce(values)

    def from_first_rank[T](self, value: T) -> T:
        carried = [value]
        if self.world > 1:
            dist.broadcast_object_list(carried)
        return carried[0]


class TrainRuntime(Settings):
    """Null means: choose for this machine."""

    workers: int | None = Field(None, ge=1, le=4096)
    device: Literal["cpu", "cuda"] | None = None  # where params.yaml first had `runtime.device`
    cpus_per_worker: int | None = Field(None, ge=1)
    micro_batch: int | None = Field(None, ge=1)
    compile: bool | None = None
    loaders: int | None = Field(None, ge=0)
    storage: str = ".jdsr/runs"
    checkpoint_seconds: float = Field(300, ge=0)
    restarts: int = Field(10, ge=0)

    @field_validator("storage")
    @classmethod
    def _check_storage(cls, storage: str) -> str:
        if "://" in storage and not storage.startswith("s3://"):
            raise ValueError(
                f"'{storage.partition('://')[0]}' storage is not supported; use a path or s3://BUCKET/PREFIX"
            )
        return storage

    @property
    def storage_root(self) -> str:
        return self.storage.rstrip("/") if "://" in self.storage else str(in_workspace(self.storage))

    def start_worker(self, device: torch.device, cpus: int) -> Worker:
        """Set this process up to train on `device` with that many cores."""
        on_gpu = device.type == "cuda"
        torch.set_num_threads(cpus)
        torch.backends.cudnn.benchmark = on_gpu
        torch.backends.cudnn.allow_tf32 = False  # what is not in half precision is there for its precision
        reuse_freed_memory()
        return Worker(
            device,
            self.micro_batch,
            compile=on_gpu if self.compile is None else self.compile,
            loaders=on_gpu * min(cpus, MAX_LOADERS) if self.loaders is None else self.loaders,
            checkpoint_seconds=self.checkpoint_seconds,
            rank=dist.get_rank() if dist.is_initialized() else 0,
            world=dist.get_world_size() if dist.is_initialized() else 1,
        )


@contextmanager
def this_process(runtime: TrainRuntime) -> Iterator[Worker]:
    device = torch.device("cpu")
    if training_device() == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        if device.index >= torch.cuda.device_count():
            raise JdsrError(f"there is no GPU {device.index}; start one process for each GPU, or use --device cpu")
        torch.cuda.set_device(device)
    if dist.is_torchelastic_launched():
        # The others wait while the first rank checks a large dataset, which can outlast torch's own limit.
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
    try:
        yield runtime.start_worker(device, runtime.cpus_per_worker or torch.get_num_threads())
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
