"""ESPCN (Shi et al., 2016): three convolutions at the input's size, and a pixel shuffle."""

from pydantic import Field
from torch import Tensor, nn

from jdsr.models.classical import Enlarge
from jdsr.models.layers import Conv3x3, start_at_zero, with_skip
from jdsr.models.network import Geometry, Network
from jdsr.settings import Settings
from jdsr.task import Task


class EspcnArchitecture(Settings):
    width: int = Field(64, ge=2, le=1024)  # the second layer has half as many
    skip: bool = False  # not in the paper: learn only what bicubic misses


class Espcn(Network):
    Architecture = EspcnArchitecture

    def __init__(self, architecture: EspcnArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        if task.cfa:
            raise ValueError("this network does not demosaic; use a dataset whose task has no cfa")
        width = architecture.width
        self.layers = nn.Sequential(
            nn.Conv2d(task.input_channels, width, 5, padding=2),
            nn.Tanh(),
            Conv3x3(width, width // 2),
            nn.Tanh(),
            Conv3x3(width // 2, task.output_channels * task.scale**2),
            nn.PixelShuffle(task.scale),
        )
        self.skip = Enlarge(task.scale) if architecture.skip else None
        if self.skip:
            start_at_zero(self.layers[-2])
        self.geometry = Geometry(multiple=1, halo=4)

    def forward(self, small: Tensor) -> Tensor:
        return with_skip(self.skip, self.layers, small)


NETWORK = Espcn
