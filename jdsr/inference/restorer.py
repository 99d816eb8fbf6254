"""Running a network on a picture of any size: in colour, on the best device, and in tiles that leave no trace."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jdsr.base.device import current_device
from jdsr.errors import JdsrError
from jdsr.imaging.colour import LUMA_GAIN, luma, quantise
from jdsr.models.classical import ENLARGE_HALO, Enlarge, pad_periodic
from jdsr.models.network import Geometry, Network, to_array, to_tensor

LEAST_TILE = 16

# Classical or learned: float NCHW observations (a one-channel mosaic, or RGB) to enlarged float NCHW pictures.
Method = Callable[[Tensor], Tensor]

Progress = Callable[[float], object]  # told each piece's share of the whole


def restore_tiles(
    method: Method, observed: Tensor, geometry: Geometry, period: int, tile: int
) -> Iterator[tuple[int, int, Tensor]]:
    """Yield (top, left, piece) in output pixels. `tile` bounds a piece's side in input pixels, without its halo."""
    height, width = observed.shape[-2:]
    if geometry.halo is None:
        tile = max(height, width)
    step = geometry.step
    halo = math.ceil((geometry.halo or 0) / step) * step
    for top, bottom in _spans(height, tile, step):
        for left, right in _spans(width, tile, step):
            above, before = min(halo, top), min(halo, left)
            window = observed[..., top - above : bottom + halo, left - before : right + halo]
            below, after = (geometry.padded(side) - side for side in window.shape[2:])
            window = pad_periodic(window, period, 0, below, 0, after)
            output = method(window)
            scale = output.shape[2] // window.shape[2]
            rows = slice(above * scale, (above + bottom - top) * scale)
            columns = slice(before * scale, (before + right - left) * scale)
            yield top * scale, left * scale, output[..., rows, columns]


def assemble(pieces: Iterator[tuple[int, int, Tensor]], shape: tuple[int, ...]) -> Tensor:
    whole = torch.empty(shape)
    for top, left, piece in pieces:
        whole[..., top : top + piece.shape[2], left : left + piece.shape[3]] = piece
    return whole


def _spans(length: int, tile: int, multiple: int) -> list[tuple[int, int]]:
    """Spans of nearly one size, since a sliver would cost a whole halo."""
    step = math.ceil(length / math.ceil(length / tile) / multiple) * multiple
    return [(start, min(start + step, length)) for start in range(0, length, step)]


@contextmanager
def full_precision() -> Iterator[None]:
    """A GPU's default, TF32, has 11 bits: too few for 16-bit pictures, or for tiles that agree."""
    operations: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    before = [each.fp32_precision for each in operations]
    try:
        for each in operations:
            each.fp32_precision = "ieee"
        yield
    finally:
        for each, precision in zip(operations, before, strict=True):
            each.fp32_precision = precision


def colour_geometry(network: Network) -> Geometry:
    """Of the network together with the bicubic chroma that one for luma gets."""
    geometry = network.geometry
    if network.task.channels == "rgb" or geometry.halo is None:
        return geometry
    return replace(geometry, halo=max(geometry.halo, ENLARGE_HALO))


class Restorer:
    """Takes mosaics or RGB on the CPU and gives RGB there, unclipped. A luma network's chroma is bicubic."""

    def __init__(self, network: Network, device: torch.device | None = None, tile: int | None = None) -> None:
        self.device = device or current_device()
        self.network = network.to(self.device).eval()
        self.task = network.task
        self.geometry = colour_geometry(network)
        self.tile = tile or network.geometry.tile
        self.too_large = sys.maxsize  # the side of a window for which the device had no room
        self.enlarge = Enlarge(self.task.scale).to(self.device)

    def __call__(self, observed: Tensor) -> Tensor:
        return assemble(self.pieces(observed), self._shape_of(observed))

    def pieces(self, observed: Tensor) -> Iterator[tuple[int, int, Tensor]]:
        """The result as (top, left, piece), for callers that cannot hold all of it as floats."""
        return restore_tiles(self._restore, observed, self.geometry, self.task.period, self.tile)

    @torch.no_grad()
    def _restore(self, observed: Tensor) -> Tensor:
        """A window that the device has no room for is cut into tiles in its turn, and so are all later ones."""
        side = max(observed.shape[2:])
        if side < self.too_large:
            try:
                with full_precision() if self.device.type == "cuda" else nullcontext():
                    return self._in_colour(observed)
            except RuntimeError as error:  # only CUDA has a class for it
                if not any(words in str(error) for words in ("out of memory", "can't allocate")):
                    raise
            self.too_large = side
        halo, step = self.geometry.halo, self.geometry.step
        tile = 0 if halo is None else min(side // 2, self.too_large - 1 - 2 * (halo + step) - step) // step * step
        if tile < LEAST_TILE:
            raise MemoryError
        pieces = restore_tiles(self._restore, observed, self.geometry, self.task.period, tile)
        return assemble(pieces, self._shape_of(observed))

    def _shape_of(self, observed: Tensor) -> tuple[int, ...]:
        count, _, height, width = observed.shape
        return count, 3, height * self.task.scale, width * self.task.scale

    def _in_colour(self, observed: Tensor) -> Tensor:
        if self.task.channels == "rgb":
            return self.network(observed.to(self.device)).cpu()
        brightness = to_tensor(luma(to_array(observed))).to(self.device)
        # Adding the same detail to red, green and blue changes luma alone.
        detail = (self.network(brightness) - self.enlarge(brightness)) / LUMA_GAIN
        return (self.enlarge(observed.to(self.device)) + detail).cpu()


def new_canvas(name: object, shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
    """Room for a result in its final type: as floats, a developed 24 MP raw alone would take 1.2 GB."""
    import psutil  # on use: a served model runs without it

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
