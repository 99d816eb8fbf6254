"""Where and how fast to train. None of this changes what is trained."""

from typing import Literal

import torch
from pydantic import Field, field_validator

from jdsr.layout import in_workspace
from jdsr.memory import reuse_freed_memory
from jdsr.settings import Settings
from jdsr.training.worker import Worker

MAX_LOADERS = 4


class TrainRuntime(Settings):
    """Null means: choose for this machine."""

    workers: int | None = Field(None, ge=1, le=4096)
    device: Literal["cpu", "cuda"] | None = None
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
        torch.backends.cudnn.allow_tf32 = False  # what is not bfloat16 is there for its precision
        reuse_freed_memory()
        return Worker(
            device,
            self.micro_batch,
            compile=on_gpu if self.compile is None else self.compile,
            loaders=on_gpu * min(cpus, MAX_LOADERS) if self.loaders is None else self.loaders,
            checkpoint_seconds=self.checkpoint_seconds,
        )
