"""Layers that the networks share."""

import torch
from torch import Tensor, nn

from jdsr.models.winograd import Winograd

# Below these, Winograd's transforms cost more than its products save.
WINOGRAD_TRAINING_CHANNELS, WINOGRAD_CHANNELS = 40, 96
WINOGRAD_PIXELS = 1024

# What interpolation misses is small. Scaling a residual branch lets one learning rate suit its last layer too.
INPUT_GAIN, RESIDUAL_GAIN = 8.0, 0.02


class Conv3x3(nn.Conv2d):
    """A 3x3 convolution that keeps the size, by the faster way for its device and shape."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return (
            Winograd.apply(features, self.weight, self.bias)
            if self._suits_winograd(features)
            else super().forward(features)
        )

    def _suits_winograd(self, features: Tensor) -> bool:
        least = WINOGRAD_TRAINING_CHANNELS if torch.is_grad_enabled() else WINOGRAD_CHANNELS
        return (
            not (torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"))
            and features.is_cpu
            and features.dtype == torch.float32
            and min(self.in_channels, self.out_channels) >= least
            and features.numel() >= WINOGRAD_PIXELS * self.in_channels
        )


def start_at_zero(layer: nn.Module) -> None:
    """Make a residual branch add nothing at first, so that training starts from what it skips."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


def centred(pictures: Tensor) -> Tensor:
    """The input of a residual branch, spread so that its features start near 1."""
    return (pictures - 0.5) * INPUT_GAIN
