"""SRCNN (Dong, Loy, He and Tang, 2014): three convolutions on a bicubic enlargement."""

from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from jdsr.models.layers import CARRIED, carry, start_at_zero, start_on_detail, with_skip
from jdsr.models.network import EnlargingNetwork
from jdsr.settings import Settings
from jdsr.task import Task

Kernel = Literal[1, 3, 5, 7, 9, 11]


class SrcnnArchitecture(Settings):
    kernels: tuple[Kernel, Kernel, Kernel] = (9, 1, 5)  # the authors' later and better network has 9, 5, 5
    width: int = Field(64, ge=2, le=1024)  # the second layer has half as many
    skip: bool = False  # not in the paper: learn only what bicubic misses


class Srcnn(EnlargingNetwork):
    Architecture = SrcnnArchitecture

    def __init__(self, architecture: SrcnnArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        width, (first, second, third) = architecture.width, architecture.kernels
        self.layers = nn.Sequential(
            nn.Conv2d(task.input_channels, width, first, padding=first // 2, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width // 2, second, padding=second // 2),
            nn.ReLU(),
            nn.Conv2d(width // 2, task.output_channels, third, padding=third // 2),
        )
        self.skip = nn.Identity() if architecture.skip else None
        if self.skip:
            start_at_zero(self.layers[-1])
        self.geometry = self.refining_geometry(multiple=1, halo=first // 2 + second // 2 + third // 2)

    def start_as_identity(self) -> None:
        """The first filters of each layer pass the picture on."""
        if self.skip:
            return
        picture = {channel: channel for channel in range(self.task.input_channels)}
        start_on_detail(self.layers[0])
        for layer, gain in zip(list(self.layers)[::2], (CARRIED, 1, 1 / CARRIED), strict=True):
            carry(layer, picture, gain)

    def refine(self, enlarged: Tensor) -> Tensor:
        return with_skip(self.skip, self.layers, enlarged)


NETWORK = Srcnn
