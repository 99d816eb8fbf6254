"""Our small network for every task: residual blocks on the packed input, added to classical interpolation."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from jdsr.models.classical import PackedInterpolate
from jdsr.models.layers import RESIDUAL_GAIN, Conv3x3, centred, start_at_zero
from jdsr.models.network import TILE, Geometry, Network
from jdsr.settings import Settings
from jdsr.task import Task

MOSAIC_TILE = 576  # packed, it takes the memory of a picture of half the side


class CompactArchitecture(Settings):
    width: int = Field(64, ge=1, le=1024)
    blocks: int = Field(5, ge=0, le=128)
    activation: Literal["relu", "abs"] = "relu"  # at the rates that SOAP allows, many ReLUs die; abs cannot
    # The side of the input pixels that share features. Null is the CFA's period, and is left out of stored settings.
    cell: int | None = Field(None, ge=1, exclude_if=lambda cell: cell is None)


class Abs(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        # With a backward pass of one operation, where torch's abs has two.
        return functional.leaky_relu(features, -1.0, inplace=not features.requires_grad)


class Compact(Network):
    Architecture = CompactArchitecture

    def __init__(self, architecture: CompactArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        width, period = architecture.width, task.period
        cell = architecture.cell or period
        if period % cell:
            raise ValueError(f"cell must divide the CFA's period, which is {period}")
        self.period, self.cells, self.zoom = period, period // cell, period * task.scale
        # Each cell of the pattern lies among other colours, so each has its own first filters.
        self.head = Conv3x3(task.input_channels * period**2, width * self.cells**2)
        activation = Abs() if architecture.activation == "abs" else nn.ReLU(inplace=True)
        self.blocks = nn.ModuleList(
            nn.Sequential(Conv3x3(width, width), activation, Conv3x3(width, width)) for _ in range(architecture.blocks)
        )
        self.tail = Conv3x3(width, task.output_channels * (cell * task.scale) ** 2)
        start_at_zero(self.tail)
        self.skip = PackedInterpolate(task)
        reach = max(1 + math.ceil((1 + 2 * architecture.blocks) / self.cells), self.skip.reach)
        tile = max(MOSAIC_TILE, 8 * period * reach) if task.cfa else TILE
        self.geometry = Geometry(multiple=period, halo=period * reach, tile=tile)

    def grow_from(self, smaller: Network) -> bool:
        """From one with fewer blocks. The new ones come last, and add nothing at first."""
        blocks = self.architecture.blocks
        if not isinstance(smaller, Compact) or len(smaller.blocks) >= blocks:
            return False
        if smaller.architecture.model_dump() | {"blocks": blocks} != self.architecture.model_dump():
            return False
        self.load_state_dict(smaller.state_dict(), strict=False)
        for number in range(len(smaller.blocks), blocks):
            start_at_zero(self.get_submodule(f"blocks.{number}.2"))
        return True

    def forward(self, observed: Tensor) -> Tensor:
        packed = functional.pixel_unshuffle(observed, self.period)
        features = self.head(centred(packed))
        if self.cells > 1:
            features = functional.pixel_shuffle(features, self.cells).contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            features = block(features).add_(features)
        interpolated, zoom = self.skip(packed), self.zoom // self.cells
        if self.cells > 1:
            interpolated = functional.pixel_unshuffle(functional.pixel_shuffle(interpolated, self.zoom), zoom)
        return functional.pixel_shuffle(interpolated.add_(self.tail(features), alpha=RESIDUAL_GAIN), zoom)


NETWORK = Compact
