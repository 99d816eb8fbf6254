"""Gathering a result piece by piece in its final type: as floats, a developed 24 MP raw alone takes 1.2 GB."""

from collections.abc import Callable, Iterator

import numpy as np
import psutil
from torch import Tensor

from jdsr.errors import JdsrError
from jdsr.imaging.colour import quantise
from jdsr.models.network import to_array

Progress = Callable[[float], object]  # told each piece's share of the whole


def new_canvas(name: object, shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
    needed = 2 * np.prod(shape, dtype=float) * dtype.itemsize  # encoding it may take as much again
    memory = psutil.virtual_memory().total
    if needed > memory:
        raise JdsrError(
            f"{name}: the {shape[1]}x{shape[0]} result needs up to {needed / 1e9:.1f} GB of memory, "
            f"and this machine has {memory / 1e9:.1f}; crop the picture, or use a larger machine"
        )
    return np.empty(shape, dtype)


def paint(
    canvas: np.ndarray,
    pieces: Iterator[tuple[int, int, Tensor]],
    finish: Callable[[Tensor], np.ndarray],
    progress: Progress | None = None,
    origin: tuple[int, int] = (0, 0),
) -> None:
    """Fill an HWC canvas whose corner lies at `origin` of the pieces. `finish` makes a piece HWC of its type."""
    for top, left, piece in pieces:
        top, left = top - origin[0], left - origin[1]
        pixels = finish(piece[..., max(-top, 0) :, max(-left, 0) :])
        top, left, (height, width, _) = max(top, 0), max(left, 0), pixels.shape
        canvas[top : top + height, left : left + width] = pixels
        if progress:
            progress(height * width / (canvas.shape[0] * canvas.shape[1]))


def to_pixels(piece: Tensor, dtype: np.dtype) -> np.ndarray:
    values = to_array(piece)[0]
    return np.clip(values, 0, 1) if dtype.kind == "f" else quantise(values, dtype.type)
