"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a quarter of the multiplications.

Each 6x6 tile of the input is transformed, multiplied across channels, and transformed back into 4x4 outputs.
All three are plain matrix products, on channels-last data.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

# Interpolation points chosen for a small rounding error.
POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)
TILES_A_CHANNEL = 2  # at once: few enough to stay in the cache, and enough that reading the weights does not dominate


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points and at infinity."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


INPUT, KERNEL, OUTPUT = (
    torch.tensor(matrix, dtype=torch.float32, device="cpu").contiguous()
    for matrix in (np.linalg.inv(_powers(6)).T, _powers(3), _powers(4).T)
)


def _tiles(pictures: Tensor, side: int) -> Tensor:
    """A (side, side, count, rows, columns, channels) view of NHWC, at a stride of 4."""
    return pictures.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)


def _padded(pictures: Tensor, border: int) -> Tensor:
    """NCHW as NHWC of whole tiles, with a border of zeros."""
    count, channels, height, width = pictures.shape
    shape = (count, height + -height % 4 + 2 * border, width + -width % 4 + 2 * border, channels)
    if shape[1:3] == (height, width):
        return pictures.permute(0, 2, 3, 1).contiguous()
    # torch's pad would first fill all of it.
    padded = pictures.new_empty(shape)
    padded[:, border : border + height, border : border + width] = pictures.permute(0, 2, 3, 1)
    for edge in (
        padded[:, :border],
        padded[:, border + height :],
        padded[:, :, :border],
        padded[:, :, border + width :],
    ):
        edge.zero_()
    return padded


def _transformed(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Apply `matrix` down and across tiles whose places come first, giving (places, all else, channels)."""
    outputs, inputs = matrix.shape
    down = (matrix @ tiles.reshape(inputs, -1)).view(outputs, inputs, -1)
    return torch.bmm(matrix.expand(outputs, -1, -1), down).view(outputs**2, -1, tiles.shape[-1])


def _chunks(tiles: Tensor) -> Iterator[tuple[slice, ...]]:
    count, rows, columns, channels = tiles.shape[2:]
    rows_at_once = max(TILES_A_CHANNEL * channels * torch.get_num_threads() // columns, 1)
    count_at_once = max(rows_at_once // rows, 1)
    for first in range(0, count, count_at_once):
        for top in range(0, rows, rows_at_once):
            yield slice(None), slice(None), slice(first, first + count_at_once), slice(top, top + rows_at_once)


def _convolve(
    pictures: Tensor, weight: Tensor, bias: Tensor | None, partner: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The convolution and, given a `partner` of the result's shape, the gradient of their dot product by `weight`."""
    count, inputs, height, width = pictures.shape
    outputs = len(weight)
    kernels = _transformed(KERNEL, weight.permute(2, 3, 1, 0))
    result = pictures.new_empty(count, height + -height % 4, width + -width % 4, outputs)
    tiles, result_tiles = _tiles(_padded(pictures, 1), 6), _tiles(result, 4)
    partner_tiles = None if partner is None else _tiles(_padded(partner, 0), 4)
    gradient = pictures.new_zeros(36, inputs, outputs if partner is not None else 0)
    for chunk in _chunks(tiles):
        spectrum = _transformed(INPUT, tiles[chunk])
        target = result_tiles[chunk]
        values = _transformed(OUTPUT, torch.bmm(spectrum, kernels)).view(target.shape)
        if bias is None:
            target.copy_(values)
        else:
            torch.add(values, bias, out=target)
        if partner_tiles is not None:
            gradient.baddbmm_(spectrum.mT, _transformed(OUTPUT.T, partner_tiles[chunk]))
    if partner is not None:
        gradient = _transformed(KERNEL.T, gradient).view(3, 3, inputs, outputs).permute(3, 2, 0, 1)
    return result[:, :height, :width].permute(0, 3, 1, 2), gradient


class Winograd(torch.autograd.Function):
    """`conv2d(pictures, weight, bias, padding=1)` for float32 on the CPU."""

    @staticmethod
    def forward(ctx: Any, pictures: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(pictures, weight)
        return _convolve(pictures, weight, bias)[0].detach()  # no longer a view, so it may be changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pictures, weight = ctx.saved_tensors
        # The input's gradient is a convolution with the mirrored kernel, and its transform serves the kernel's too.
        by_pictures, by_mirrored = _convolve(gradient, weight.flip(2, 3).transpose(0, 1), None, pictures)
        return by_pictures, by_mirrored.flip(2, 3).transpose(0, 1), gradient.permute(0, 2, 3, 1).sum((0, 1, 2))
