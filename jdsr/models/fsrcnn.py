"""FSRCNN (Dong, Loy and Tang, 2016): extract, shrink, map, expand, and enlarge by a transposed convolution."""

from pydantic import Field
from torch import Tensor, nn

from jdsr.models.classical import Enlarge
from jdsr.models.layers import start_at_zero, with_skip
from jdsr.models.network import Geometry, Network
from jdsr.settings import Settings
from jdsr.task import Task


class FsrcnnArchitecture(Settings):
    width: int = Field(56, ge=1, le=1024)  # the paper's d
    mapping_width: int = Field(12, ge=1, le=1024)  # its s
    mapping_layers: int = Field(4, ge=0, le=64)  # its m
    skip: bool = False  # not in the paper: learn only what bicubic misses


class Fsrcnn(Network):
    Architecture = FsrcnnArchitecture

    def __init__(self, architecture: FsrcnnArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        if task.cfa:
            raise ValueError("this network does not demosaic; use a dataset whose task has no cfa")
        wide, narrow, scale = architecture.width, architecture.mapping_width, task.scale
        mapping = [(narrow, narrow, 3)] * architecture.mapping_layers
        self.layers = nn.Sequential()
        for inputs, outputs, kernel in [(task.input_channels, wide, 5), (wide, narrow, 1), *mapping, (narrow, wide, 1)]:
            convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
            # The paper's start. With torch's own, the signal fades through so many narrow layers.
            nn.init.kaiming_normal_(convolution.weight, a=0.25)
            self.layers.extend([convolution, nn.PReLU(outputs)])
        enlarge = nn.ConvTranspose2d(wide, task.output_channels, 9, scale, padding=4, output_padding=scale - 1)
        nn.init.normal_(enlarge.weight, std=0.001)
        self.layers.append(enlarge)
        self.skip = Enlarge(scale) if architecture.skip else None
        if self.skip:
            start_at_zero(enlarge)
        self.geometry = Geometry(multiple=1, halo=3 + architecture.mapping_layers + 3 // scale)

    def forward(self, small: Tensor) -> Tensor:
        return with_skip(self.skip, self.layers, small)


NETWORK = Fsrcnn
