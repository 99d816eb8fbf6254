"""Joint demosaicing and super-resolution (Zhou, Achanta and Süsstrunk, 2018)."""

import math

from pydantic import Field
from torch import Tensor, nn

from jdsr.models.classical import Interpolate
from jdsr.models.layers import Conv3x3, start_at_zero, with_skip
from jdsr.models.network import Geometry, Network
from jdsr.settings import Settings
from jdsr.task import Task


class JointArchitecture(Settings):
    width: int = Field(256, ge=1, le=1024)
    blocks: int = Field(24, ge=0, le=128)
    skip: bool = False  # not in the paper: learn only what classical interpolation misses


class ResidualBlock(nn.Module):
    """The paper's Figure 4, with its second PReLU after the sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(Conv3x3(width, width), nn.PReLU(width), Conv3x3(width, width))
        self.activation = nn.PReLU(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(features + self.branch(features))


class Joint(Network):
    Architecture = JointArchitecture

    def __init__(self, architecture: JointArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        if not task.cfa:
            raise ValueError("this network takes a mosaic; use a dataset whose task has a cfa")
        width, period, scale = architecture.width, task.period, task.scale
        divisor = math.lcm(period**2, scale**2)
        if width % divisor:
            raise ValueError(
                f"width must be divisible by {divisor} for this cfa and scale; try {width - width % divisor + divisor}"
            )
        self.extract = nn.Sequential(
            nn.Conv2d(1, width, 2 * period, stride=period, padding=(period + 1) // 2),
            nn.PixelShuffle(period),
            Conv3x3(width // period**2, width),
            nn.PReLU(width),
        )
        self.blocks = nn.Sequential(*(ResidualBlock(width) for _ in range(architecture.blocks)))
        self.reconstruct = nn.Sequential(
            nn.PixelShuffle(scale), Conv3x3(width // scale**2, width), nn.PReLU(width), Conv3x3(width, 3)
        )
        self.skip = Interpolate(task) if architecture.skip else None
        if self.skip:
            start_at_zero(self.reconstruct[-1])
        halo = period + period // 2 + 1 + 2 * architecture.blocks + math.ceil(2 / scale)
        self.geometry = Geometry(multiple=period, halo=max(halo, self.skip.halo if self.skip else 0))

    def forward(self, mosaic: Tensor) -> Tensor:
        return with_skip(self.skip, lambda source: self.reconstruct(self.blocks(self.extract(source))), mosaic)


NETWORK = Joint
