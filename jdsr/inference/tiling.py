"""Running a local method on a picture of any size in bounded memory, with the result it gives in one piece."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from jdsr.models.classical import pad_periodic
from jdsr.models.network import Geometry

# Classical or learned: float NCHW observations (a one-channel mosaic, or RGB) to enlarged float NCHW pictures.
Method = Callable[[Tensor], Tensor]


def restore_tiles(
    method: Method, observed: Tensor, geometry: Geometry, period: int, tile: int
) -> Iterator[tuple[int, int, Tensor]]:
    """Yield (top, left, piece) in output pixels. `tile` bounds a piece's side in input pixels, without its halo."""
    height, width = observed.shape[-2:]
    multiple = geometry.multiple
    halo = math.ceil(geometry.halo / multiple) * multiple
    for top, bottom in _spans(height, tile, multiple):
        for left, right in _spans(width, tile, multiple):
            above, before = min(halo, top), min(halo, left)
            window = observed[..., top - above : bottom + halo, left - before : right + halo]
            window = pad_periodic(window, period, 0, -window.shape[2] % multiple, 0, -window.shape[3] % multiple)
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
