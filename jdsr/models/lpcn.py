"""LPCN-SR and LPCN-SR+: lossless pooling networks (Toutounchi and Izquierdo, 2019)."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from jdsr.models.layers import CARRIED, INPUT_GAIN, Conv3x3, carry, start_at_zero, start_on_detail, with_skip
from jdsr.models.network import EnlargingNetwork, Network
from jdsr.settings import Settings
from jdsr.task import Task


class LpcnArchitecture(Settings):
    plus: bool = False  # LPCN-SR+: the enlarged picture too goes through the encoder and decoder
    width: int = Field(64, ge=1, le=1024)
    # One entry for each encoder layer. The decoder mirrors them, so five give the paper's ten layers.
    strides: tuple[Literal[1, 2], ...] = Field((1, 2, 1, 1, 1), min_length=1, max_length=32)
    pooling: int = Field(2, ge=1, le=8)  # the paper's r
    skip: bool = False  # not in the paper: learn only what bicubic misses


class Reshuffle(nn.ChannelShuffle):
    """torch's own has no kernel for Apple's GPUs."""

    def forward(self, features: Tensor) -> Tensor:
        return features.movedim(1, -1).unflatten(-1, (self.groups, -1)).mT.flatten(-2).movedim(-1, 1)


class EncoderDecoder(nn.Module):
    """Each decoder layer undoes one encoder layer's stride, and adds that layer's input."""

    def __init__(self, width: int, strides: tuple[int, ...]) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            Conv3x3(width, width) if stride == 1 else nn.Conv2d(width, width, 3, stride, 1) for stride in strides
        )
        self.decoder = nn.ModuleList(
            Conv3x3(width, width) if stride == 1 else nn.ConvTranspose2d(width, width, 3, stride, 1, stride - 1)
            for stride in reversed(strides)
        )

    def forward(self, features: Tensor) -> Tensor:
        skipped = []
        for layer in self.encoder:
            skipped.append(features)
            features = layer(features).relu()
        for layer in self.decoder:
            features = (layer(features) + skipped.pop()).relu()
        return features


class Lpcn(EnlargingNetwork):
    Architecture = LpcnArchitecture

    def __init__(self, architecture: LpcnArchitecture, task: Task) -> None:
        super().__init__(architecture, task)
        if task.channels != "luma":
            raise ValueError("this network works on luma; use a dataset whose task has channels: luma")
        width, pooling, strides = architecture.width, architecture.pooling, architecture.strides
        replicas = pooling**2
        if width % replicas:
            raise ValueError(
                f"width must be divisible by the {replicas} replicas; try {math.ceil(width / replicas) * replicas}"
            )
        self.fuse_replicas = nn.Sequential(
            nn.PixelUnshuffle(pooling),
            nn.Conv2d(replicas, width, 3, padding=1, groups=replicas),
            nn.ReLU(),
            Reshuffle(replicas),
        )
        self.encoder_decoder = EncoderDecoder(width, strides)
        self.replica_output = nn.Sequential(Conv3x3(width, replicas), nn.PixelShuffle(pooling))
        if architecture.plus:
            self.whole_input = nn.Sequential(Conv3x3(1, width), nn.ReLU())
            self.whole_output = Conv3x3(width, 1)
            self.mix = nn.Conv2d(2, 1, 1)
            start_at_zero(self.mix)
            nn.init.constant_(self.mix.weight, 0.5)  # the paper calls this layer an average
        self.skip = nn.Identity() if architecture.skip else None
        if self.skip:
            start_at_zero(self.replica_output)
            if architecture.plus:
                start_at_zero(self.whole_output)
        reach = 3 + 2 * sum(math.prod(strides[:depth]) for depth in range(len(strides)))
        self.geometry = self.refining_geometry(multiple=pooling * math.prod(strides), halo=pooling * reach)

    def start_as_identity(self) -> None:
        """One filter of each replica passes its pixel, the outermost skip carries it, and the output reads it."""
        if self.skip:
            return
        first, last = self.fuse_replicas[1], self.replica_output[0]
        width, replicas = self.architecture.width, self.architecture.pooling**2
        start_on_detail(first)
        carry(first, dict.fromkeys(range(0, width, width // replicas), 0), CARRIED)
        start_at_zero(self.encoder_decoder.decoder[-1])
        carry(last, {replica: replica for replica in range(replicas)}, 1 / CARRIED)
        if self.architecture.plus:
            self._silence_second_branch()

    def grow_from(self, smaller: Network) -> bool:
        """LPCN-SR+ from LPCN-SR."""
        if not isinstance(smaller, Lpcn) or smaller.architecture.model_copy(update={"plus": True}) != self.architecture:
            return False
        self.load_state_dict(smaller.state_dict(), strict=False)
        self._silence_second_branch()
        return True

    @torch.no_grad()
    def _silence_second_branch(self) -> None:
        start_on_detail(self.whole_input[0])
        for layer in (self.whole_output, self.mix):
            start_at_zero(layer)
        self.mix.weight.copy_(torch.tensor([1, 1 / INPUT_GAIN]).view_as(self.mix.weight))

    def refine(self, enlarged: Tensor) -> Tensor:
        return with_skip(self.skip, self._estimate, enlarged)

    def _estimate(self, source: Tensor) -> Tensor:
        picture = self.replica_output(self.encoder_decoder(self.fuse_replicas(source)))
        if self.architecture.plus:
            second = self.whole_output(self.encoder_decoder(self.whole_input(source)))
            picture = self.mix(torch.cat([picture, second], dim=1))
        return picture


NETWORK = Lpcn
