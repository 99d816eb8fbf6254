"""Bicubic enlargement and linear demosaicing on NCHW tensors: the baselines, and the networks' skip paths."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from jdsr.imaging.cfa import is_bayer
from jdsr.imaging.kernels import bilinear_kernels, cubic, malvar_kernels
from jdsr.task import Task

ENLARGE_HALO = 2


class Enlarge(nn.Module):
    """MATLAB's bicubic enlargement: a = -0.5 and symmetric edges, where torch has -0.75 and repeated ones."""

    kernels: Tensor

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale = scale
        taps = cubic((np.arange(scale)[:, None] + 0.5) / scale - 0.5 - np.arange(-2, 3))
        kernels = np.einsum("ay,bx->abyx", taps, taps).reshape(scale * scale, 1, 5, 5)
        self.register_buffer("kernels", torch.from_numpy(kernels.astype(np.float32)), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        padded = functional.pad(pictures, (1, 1, 1, 1), mode="replicate")
        padded = torch.cat([padded[:, :, 2:3], padded, padded[:, :, -3:-2]], dim=2)
        padded = torch.cat([padded[..., 2:3], padded, padded[..., -3:-2]], dim=3)
        channels = pictures.shape[1]
        phases = _filter(padded, self.kernels.repeat(channels, 1, 1, 1), groups=channels)
        return functional.pixel_shuffle(phases, self.scale)


def pad_periodic(pictures: Tensor, period: int, top: int, bottom: int, left: int, right: int) -> Tensor:
    """Pad by repeating the outermost period, so that each new pixel has the colour that the CFA gives its place."""
    for dim, before, after in ((2, top, bottom), (3, left, right)):
        first = [pictures.narrow(dim, offset % period, 1) for offset in range(-before, 0)]
        last = [pictures.narrow(dim, offset % period - period, 1) for offset in range(after)]
        if first or last:
            pictures = torch.cat([*first, pictures, *last], dim)
    return pictures


class Demosaic(nn.Module):
    """Applies kernels from `jdsr.imaging.kernels` to a mosaic of whole periods."""

    kernels: Tensor

    def __init__(self, kernels: np.ndarray) -> None:
        super().__init__()
        _, self.period, _, size, _ = kernels.shape
        self.halo = size // 2
        # One strided convolution serves all sites, each kernel shifted to its site.
        shifted = np.zeros((3, self.period, self.period, size + self.period - 1, size + self.period - 1), np.float32)
        for row, column in np.ndindex(self.period, self.period):
            shifted[:, row, column, row : row + size, column : column + size] = kernels[:, row, column]
        self.register_buffer("kernels", torch.from_numpy(shifted).flatten(0, 2)[:, None], persistent=False)

    def forward(self, mosaic: Tensor) -> Tensor:
        padded = pad_periodic(mosaic, self.period, *[self.halo] * 4)
        return functional.pixel_shuffle(_filter(padded, self.kernels, stride=self.period), self.period)


class Interpolate(nn.Module):
    """The best classical answer to a task: Malvar on a Bayer mosaic or bilinear on any other, then bicubic."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.enlarge, self.halo = Enlarge(task.scale), ENLARGE_HALO
        self.demosaic: nn.Module = nn.Identity()
        if task.cfa:
            self.demosaic = Demosaic((malvar_kernels if is_bayer(task.tile) else bilinear_kernels)(task.tile))
            self.halo += self.demosaic.halo

    def forward(self, observed: Tensor) -> Tensor:
        return self.enlarge(self.demosaic(observed))


class PackedInterpolate(nn.Module):
    """`Interpolate` as one convolution, from the input packed by `pixel_unshuffle` to the output before its shuffle."""

    kernels: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        interpolate, period = Interpolate(task), task.period
        self.reach = math.ceil(interpolate.halo / period)
        # It is linear, so its responses to single pixels, far from any edge, are the kernels.
        channels, centre = task.input_channels * period**2, 2 * self.reach
        impulses = torch.zeros(channels, channels, 2 * centre + 1, 2 * centre + 1)
        impulses[:, :, centre, centre] = torch.eye(channels)
        responses = interpolate(functional.pixel_shuffle(impulses, period))
        near = slice(centre - self.reach, centre + self.reach + 1)
        kernels = functional.pixel_unshuffle(responses, period * task.scale)[:, :, near, near]
        self.register_buffer("kernels", kernels.transpose(0, 1).flip(2, 3).contiguous(), persistent=False)

    def forward(self, packed: Tensor) -> Tensor:
        return _filter(functional.pad(packed, [self.reach] * 4, mode="replicate"), self.kernels)


def _filter(pictures: Tensor, kernels: Tensor, stride: int = 1, groups: int = 1) -> Tensor:
    if not torch.is_autocast_enabled("cuda") and not torch.is_autocast_enabled("cpu"):
        return functional.conv2d(pictures, kernels, stride=stride, groups=groups)
    # Half precision is enough for a learned residual, but would round the picture under it.
    with torch.autocast(pictures.device.type, enabled=False):
        return functional.conv2d(pictures, kernels, stride=stride, groups=groups)
