"""One training process's place: its device, its rank, and how it works with the others."""

from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Worker:
    device: torch.device
    micro_batch: int | None = None
    compile: bool = False
    loaders: int = 0
    checkpoint_seconds: float = 300

    @property
    def rank(self) -> int:
        return dist.get_rank() if dist.is_initialized() else 0

    @property
    def world(self) -> int:
        return dist.get_world_size() if dist.is_initialized() else 1

    def precision(self, asked: str) -> str:
        if asked != "auto":
            return asked
        native = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return "bfloat16" if native else "float32"

    def add_up(self, values: Tensor) -> None:
        """Replace `values` on every rank by their sum over the ranks."""
        if self.world > 1:
            dist.all_reduce(values)

    def from_first_rank(self, value: T) -> T:
        carried = [value]
        if self.world > 1:
            dist.broadcast_object_list(carried)
        return carried[0]
