"""Layers that the networks share."""

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

# Below these, Winograd's transforms cost more than its products save.
WINOGRAD_CHANNELS, WINOGRAD_PIXELS = 32, 512

# What interpolation misses is small. Scaling a residual branch lets one learning rate suit its last layer too.
INPUT_GAIN, RESIDUAL_GAIN = 8.0, 0.02
CARRIED = 8.0  # the gain on channels that carry the picture, so that each step disturbs it less


@cache
def load_winograd() -> ModuleType:
    """On use, because Numba is slow to import and a GPU has no need of it."""
    from jdsr.models.winograd import convolve

    return convolve


class Conv3x3(nn.Conv2d):
    """A 3x3 convolution that keeps the size, by the faster way for its device and shape."""

    direct = False  # whether to do without Winograd

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        if not self._suits_winograd(features):
            return super().forward(features)
        return load_winograd().Winograd.apply(features, self.weight, self.bias)

    def _suits_winograd(self, features: Tensor) -> bool:
        return (
            not self.direct
            and self.bias is not None
            and _suits_numba(features, self.weight, self.bias)
            and self.out_channels >= WINOGRAD_CHANNELS
        )


class PReLU(nn.PReLU):
    """On a CPU, torch's backward pass takes one value at a time, and a tenth of a wide network's training step."""

    def forward(self, features: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and _suits_numba(features, self.weight) and len(self.weight) > 1):
            return super().forward(features)
        return load_winograd().Leak.apply(features, self.weight)


def _suits_numba(features: Tensor, *parameters: Tensor) -> bool:
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"))
        and features.is_cpu
        and features.ndim == 4
        and all(tensor.dtype == torch.float32 for tensor in (features, *parameters))
        and features.shape[1] >= WINOGRAD_CHANNELS
        and features.numel() >= WINOGRAD_PIXELS * features.shape[1]
    )


def start_at_zero(layer: nn.Module) -> None:
    """Make a residual branch add nothing at first, so that training starts from what it skips."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


@torch.no_grad()
def start_on_detail(layer: Any, period: int = 1) -> None:
    """Make a first layer's filters blind to flat colour, and as strong as those that see a `centred` input."""
    sites = layer.weight.unflatten(3, (-1, period)).unflatten(2, (-1, period))
    sites.sub_(sites.mean((2, 4), keepdim=True)).mul_(INPUT_GAIN)


@torch.no_grad()
def carry(layer: Any, sources: dict[int, int], gain: float = 1) -> None:
    """Make each of these output channels a copy of one input channel, so that the picture passes through."""
    for output, source in sources.items():
        layer.weight[output] = layer.bias[output] = 0
        layer.weight[output, source, layer.kernel_size[0] // 2, layer.kernel_size[1] // 2] = gain


def centred(pictures: Tensor) -> Tensor:
    """The input of a residual branch, spread so that its features start near 1."""
    return (pictures - 0.5) * INPUT_GAIN


def with_skip(skip: nn.Module | None, branch: Callable[[Tensor], Tensor], pictures: Tensor) -> Tensor:
    """The branch as its paper has it; or, given a skip, as a small correction to what that makes of the pictures."""
    return branch(pictures) if skip is None else skip(pictures) + RESIDUAL_GAIN * branch(centred(pictures))
