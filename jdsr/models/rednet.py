"""REDNet (Mao, Shen and Yang, 2016): an encoder and its mirror, joined at every second layer."""

from pydantic import Field
from torch import Tensor, nn

from jdsr.models.layers import Conv3x3, start_at_zero
from jdsr.models.network import EnlargingNetwork
from jdsr.settings import Settings
from jdsr.task import Task


class RednetArchitecture(Settings):
    width: int = Field(64, ge=1, le=1024)
    layers: int = Field(30, ge=2, le=128, multiple_of=2)  # the authors' deepest; half of them encode


class Rednet(EnlargingNetwork):
    Architecture = RednetArchitecture

    def __init__(self, architecture: RednetArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        width, depth = architecture.width, architecture.layers // 2
        self.encoder = nn.ModuleList(Conv3x3(width if level else task.input_channels, width) for level in range(depth))
        # At stride 1, the paper's transposed convolution is a convolution with its kernel mirrored.
        self.decoder = nn.ModuleList(Conv3x3(width, width) for _ in range(depth - 1))
        self.output = Conv3x3(width, task.output_channels)
        start_at_zero(self.output)
        self.geometry = self.refining_geometry(multiple=1, halo=architecture.layers)

    def refine(self, enlarged: Tensor) -> Tensor:
        features, skipped = enlarged, {}
        for level, layer in enumerate(self.encoder, 1):
            features = layer(features).relu()
            if level % 2 == 0:
                skipped[level] = features
        for level, layer in zip(range(len(self.decoder), 0, -1), self.decoder, strict=True):
            features = (layer(features) + skipped.pop(level, 0)).relu()
        return enlarged + self.output(features)


NETWORK = Rednet
