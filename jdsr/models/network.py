"""What every network offers, and the tensors that it takes."""

import copy
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from jdsr.models.classical import ENLARGE_HALO, Enlarge
from jdsr.settings import Settings
from jdsr.task import Task

TILE = 384


@dataclass(frozen=True)
class Geometry:
    """What tiling must know, in input pixels."""

    multiple: int  # sizes and tile origins are multiples of this
    halo: int | None  # no output pixel depends on input farther away than this; None if no tiling is exact
    tile: int = TILE  # the side of what is restored at once: larger wastes less on halos, and takes more memory
    least: int = 1  # the shortest side that the network takes
    grid: int = 1  # tile origins are multiples of this too, for a network that strides but takes any size

    @property
    def step(self) -> int:
        """Between the places where a tile may begin."""
        return math.lcm(self.multiple, self.grid)

    def padded(self, side: int) -> int:
        """The shortest side, from this one up, that the network takes."""
        return math.ceil(max(side, self.least) / self.multiple) * self.multiple

    def describe(self) -> str:
        sides = f"sides are multiples of {self.multiple}" if self.multiple > 1 else "any size"
        reach = "run on whole pictures, as tiles would differ" if self.halo is None else f"a halo of {self.halo}"
        return f"{sides}{f' from {self.least} pixels' if self.least > 1 else ''}; {reach}"


class Network(nn.Module):
    """Maps float NCHW in [0, 1], with the task's input channels, to `task.scale` times the size.

    A constructor that does not suit the task raises a ValueError that states the fix.
    """

    Architecture: ClassVar[type[Settings]]
    geometry: Geometry

    def __init__(self, architecture: Any, task: Task) -> None:
        super().__init__()
        if task.extra_scales and not isinstance(self, EnlargingNetwork):
            raise ValueError("this network is built for one scale; empty the task's extra_scales")
        self.architecture = architecture
        self.task = task

    def start_as_identity(self) -> None:
        """Set a new network's weights so that it begins as plain interpolation, with no layer added."""
        raise ValueError(f"{type(self).__name__} has no such start; set it to random")

    def grow_from(self, smaller: "Network") -> bool:
        """Take over a smaller network's weights, and begin with its very output. False if that cannot be done."""
        return False

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @torch.no_grad()
    def count_flops(self) -> float:
        """For each input pixel: two for every multiply-add in the convolutions and matrix products."""
        from torch.utils.flop_counter import FlopCounterMode  # on use: it is slow to import

        def count(network: Network, side: int, device: torch.device | str) -> float:
            with FlopCounterMode(display=False) as counter:
                network(torch.zeros(1, self.task.input_channels, side, side, device=device))
            return counter.get_total_flops() / side**2

        try:
            # Large, so that any padding counts for little. The meta device computes nothing and takes no fast path.
            return count(copy.deepcopy(self).to("meta"), 2048 * self.geometry.multiple, "meta")
        except Exception:  # a user's network may need real values
            return count(self, self.geometry.padded(96), next(self.parameters(), torch.zeros(())).device)


class EnlargingNetwork(Network):
    """Refines a bicubic enlargement, so that one set of weights can serve several scales."""

    def __init__(self, architecture: Any, task: Task) -> None:
        super().__init__(architecture, task)
        if task.cfa:
            raise ValueError("this network does not demosaic; use a dataset whose task has no cfa")
        self.enlarge = nn.ModuleDict({str(scale): Enlarge(scale) for scale in task.scales})

    def refining_geometry(self, multiple: int, halo: int) -> Geometry:
        """The whole network's geometry, from that of `refine` in enlarged pixels."""
        scales = self.task.scales
        return Geometry(
            multiple=math.lcm(*(multiple // math.gcd(multiple, scale) for scale in scales)),
            halo=math.ceil(halo / min(scales)) + ENLARGE_HALO,
        )

    def refine(self, enlarged: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, observed: Tensor, scale: int | None = None) -> Tensor:
        return self.refine(self.enlarge[str(scale or self.task.scale)](observed))


def to_tensor(pixels: np.ndarray) -> Tensor:
    """Float HWC or NHWC as NCHW."""
    return torch.from_numpy(pixels.reshape(-1, *pixels.shape[-3:])).permute(0, 3, 1, 2)


def to_array(pictures: Tensor) -> np.ndarray:
    """NCHW as NHWC."""
    return pictures.permute(0, 2, 3, 1).numpy()
