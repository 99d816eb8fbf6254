"""The losses that need no `file`, and the examples for your own: `f(output, target) -> scalar`, on float NCHW tensors.

One that has a parameter named `inputs` is also given what the network saw.
"""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from jdsr.imaging.metrics import SIGMA, WINDOW
from jdsr.imaging.vgg import STAGES, VggFeatures
from jdsr.models.network import Network
from jdsr.models.weights import load_weights, read_description
from jdsr.task import Task

__all__ = ["charbonnier", "fft", "l1", "mse", "perceptual", "ssim", "teacher"]


def l1(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).abs().mean()


def mse(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().mean()


def charbonnier(output: Tensor, target: Tensor, eps: Annotated[float, Field(gt=0)] = 1e-6) -> Tensor:
    return ((output - target).square() + eps).sqrt().mean()


def fft(output: Tensor, target: Tensor) -> Tensor:
    """L1 on the spectrum's real and imaginary parts. Unnormalised, as in the papers that weigh it 0.05 or 0.1."""
    return torch.view_as_real(torch.fft.rfft2(output - target)).abs().mean()


def ssim(output: Tensor, target: Tensor) -> Tensor:
    """One minus the SSIM that evaluation reports."""
    if min(target.shape[2:]) < WINDOW:
        raise ValueError(f"it needs a patches.size of at least {WINDOW}")
    taps = torch.softmax(-0.5 * ((torch.arange(WINDOW, device=output.device) - WINDOW // 2) / SIGMA) ** 2, 0)
    maps = torch.cat([output, target, output * output + target * target, output * target], 1)
    for shape in ((WINDOW, 1), (1, WINDOW)):
        maps = functional.conv2d(maps, taps.view(shape).repeat(maps.shape[1], 1, 1, 1), groups=maps.shape[1])
    mean, target_mean, squares, product = maps.chunk(4, 1)
    mean_squares, mean_product = mean * mean + target_mean * target_mean, mean * target_mean
    brightness = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    structure = (2 * (product - mean_product) + 0.03**2) / (squares - mean_squares + 0.03**2)
    return 1 - (brightness * structure).mean()


class perceptual(nn.Module):
    """L1 between VGG16's features, averaged over its first `stages`. A class is made once, so it can hold weights."""

    def __init__(self, stages: Annotated[int, Field(ge=1, le=len(STAGES))] = 4, weights: str | None = None) -> None:
        super().__init__()
        self.stages, self.features = stages, VggFeatures(weights)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        if min(target.shape[2:]) < (least := 2 ** (self.stages - 1)):
            raise ValueError(f"it needs a patches.size of at least {least}, or fewer stages")
        ours, theirs = (islice(self.features(each.expand(-1, 3, -1, -1)), self.stages) for each in (output, target))
        return torch.stack(list(map(l1, ours, theirs))).mean()


class teacher(nn.Module):
    """L1 to what another model makes of the same input. `network_file` is for one that is not built in."""

    def __init__(
        self, model: str, network_file: str | None = None, load: Callable[..., Network] = load_weights
    ) -> None:
        super().__init__()
        if not network_file and model.endswith(".safetensors"):
            made_by = read_description(Path(model)).network
            if not made_by.is_built_in:
                raise ValueError(f"it was made by {made_by.file}; if you trust that file, add it as `network_file`")
        self.network = load(Path(model), network_file)

    def check_task(self, task: Task) -> None:
        known = self.network.task
        if (known.cfa, known.channels, known.input_channels) != (task.cfa, task.channels, task.input_channels) or (
            set(task.scales) - set(known.scales)
        ):
            raise ValueError(f"it is for {known.describe()}; choose a model for {task.describe()}")

    def forward(self, output: Tensor, target: Tensor, inputs: Tensor) -> Tensor:
        scale, side = target.shape[-1] // inputs.shape[-1], self.network.geometry.padded(inputs.shape[-1])
        if side != inputs.shape[-1]:
            raise ValueError(f"it does not take patches of this size; set patches.size to {scale * side}")
        with torch.no_grad():
            taught = self.network(inputs, scale) if self.network.task.extra_scales else self.network(inputs)
        return l1(output, taught)
