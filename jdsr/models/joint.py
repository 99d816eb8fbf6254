"""Joint demosaicing and super-resolution (Zhou, Achanta and Süsstrunk, 2018)."""

import math
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from jdsr.imaging.kernels import bilinear_kernels
from jdsr.models.classical import Demosaic, Enlarge, Interpolate
from jdsr.models.layers import CARRIED, Conv3x3, carry, start_at_zero, start_on_detail, with_skip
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

    @torch.no_grad()
    def start_as_identity(self, carried: int) -> None:
        """`carried` is how many of the first channels hold the picture, which is far stronger than the rest."""
        first: Any = self.branch[0]
        first.weight[:, :carried] /= CARRIED
        start_at_zero(self.branch[-1])
        nn.init.ones_(self.activation.weight)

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

    @torch.no_grad()
    def start_as_identity(self) -> None:
        """The first layer demosaics into three channels and the second enlarges them. The rest pass them on."""
        if self.skip:
            return
        layers: list[Any] = [*self.extract, *self.blocks, *self.reconstruct]
        first, _, second, activation, *blocks, _, third, last_activation, last = layers
        demosaic, phases = Demosaic(bilinear_kernels(self.task.tile)), self.task.scale**2
        before = first.padding[0] - demosaic.halo
        after = first.kernel_size[0] - demosaic.kernels.shape[-1] - before
        if min(before, after) < 0 or min(second.in_channels, third.in_channels) < 3:
            raise ValueError("this network is too narrow, or this cfa too sparse, to interpolate; set it to random")
        start_on_detail(first, self.task.period)
        colours, enlarged = slice(len(demosaic.kernels)), slice(3 * phases)
        first.weight[colours] = CARRIED * nn.functional.pad(demosaic.kernels, [before, after] * 2)
        # The middle of each bicubic kernel, which is all that fits.
        taps = Enlarge(self.task.scale).kernels[..., 1:-1, 1:-1]
        second.weight[:, :3] /= CARRIED
        second.weight[enlarged] = 0
        for colour in range(3):
            second.weight[colour * phases : (colour + 1) * phases, colour] = (
                taps[:, 0] / taps.sum((1, 2, 3))[:, None, None]
            )
        first.bias[colours] = second.bias[enlarged] = 0
        for block in blocks:
            block.start_as_identity(carried=3 * phases)
        third.weight[:, :3] /= CARRIED
        carry(third, {colour: colour for colour in range(3)})
        carry(last, {colour: colour for colour in range(3)}, 1 / CARRIED)
        activation.weight[enlarged] = last_activation.weight[:3] = 1

    def grow_from(self, smaller: Network) -> bool:
        """From fewer blocks. The further ones begin by changing nothing."""
        blocks = self.architecture.blocks
        if not isinstance(smaller, Joint) or len(smaller.blocks) > blocks:
            return False
        if smaller.architecture.model_copy(update={"blocks": blocks}) != self.architecture:
            return False
        self.load_state_dict(smaller.state_dict(), strict=False)
        further: list[Any] = list(self.blocks)[len(smaller.blocks) :]
        for block in further:
            block.start_as_identity(carried=3 * self.task.scale**2)
        return True

    def forward(self, mosaic: Tensor) -> Tensor:
        return with_skip(self.skip, lambda source: self.reconstruct(self.blocks(self.extract(source))), mosaic)


NETWORK = Joint
