"""Layers that the networks share."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

# Below these, Winograd's transforms cost more than its products save.
WINOGRAD_CHANNELS, WINOGRAD_PIXELS = 32, 512

# What interpolation misses is small. Scaling a residual branch lets one learning rate suit its last layer too.
INPUT_GAIN, RESIDUAL_GAIN = 8.0, 0.02


@cache
def load_winograd() -> type[torch.autograd.Function]:
    """On use, because Numba is slow to import and a GPU has no need of it."""
    from jdsr.models.winograd import Winograd

    return Winograd


class Conv3x3(nn.Conv2d):
    """A 3x3 convolution that keeps the size, by the faster way for its device and shape."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        if not self._suits_winograd(features):
            return super().forward(features)
        return load_winograd().apply(features, self.weight, self.bias)

    def _suits_winograd(self, features: Tensor) -> bool:
        return (
            not (torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"))
            and features.is_cpu
            and features.ndim == 4
            and self.bias is not None
            and features.dtype == self.weight.dtype == self.bias.dtype == torch.float32
            and min(self.in_channels, self.out_channels) >= WINOGRAD_CHANNELS
            and features.numel() >= WINOGRAD_PIXELS * self.in_channels
        )


def start_at_zero(layer: nn.Module) -> None:
    """Make a residual branch add nothing at first, so that training starts from what it skips."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


def centred(pictures: Tensor) -> Tensor:
    """The input of a residual branch, spread so that its features start near 1."""
    return (pictures - 0.5) * INPUT_GAIN


def with_skip(skip: nn.Module | None, branch: Callable[[Tensor], Tensor], pictures: Tensor) -> Tensor:
    """The branch as its paper has it; or, given a skip, as a small correction to what that makes of the pictures."""
    return branch(pictures) if skip is None else skip(pictures) + RESIDUAL_GAIN * branch(centred(pictures))
