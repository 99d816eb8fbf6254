"""Our small network for every task: residual blocks on the packed input, added to classical interpolation."""

from pydantic import Field
from torch import Tensor, nn

from jdsr.models.classical import Interpolate
from jdsr.models.layers import Conv3x3, start_at_zero
from jdsr.models.network import Geometry, Network
from jdsr.settings import Settings
from jdsr.task import Task


class CompactArchitecture(Settings):
    width: int = Field(64, ge=1, le=1024)
    blocks: int = Field(5, ge=0, le=128)


class Compact(Network):
    Architecture = CompactArchitecture

    def __init__(self, architecture: CompactArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        width, period, zoom = architecture.width, task.period, task.period * task.scale
        self.head = nn.Sequential(nn.PixelUnshuffle(period), Conv3x3(task.input_channels * period**2, width))
        self.blocks = nn.ModuleList(
            nn.Sequential(Conv3x3(width, width), nn.SiLU(), Conv3x3(width, width)) for _ in range(architecture.blocks)
        )
        self.tail = nn.Sequential(Conv3x3(width, task.output_channels * zoom**2), nn.PixelShuffle(zoom))
        start_at_zero(self.tail)
        self.skip = Interpolate(task)
        self.geometry = Geometry(multiple=period, halo=max(period * (2 + 2 * architecture.blocks), self.skip.halo))

    def forward(self, observed: Tensor) -> Tensor:
        features = self.head(observed - 0.5)
        for block in self.blocks:
            features = features + block(features)
        return self.skip(observed) + self.tail(features)


NETWORK = Compact
