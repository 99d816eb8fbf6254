"""Results of any size: which model serves one, and resampling that model's result as its tiles arrive."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral

import numpy as np
from torch import Tensor

from jdsr.errors import JdsrError
from jdsr.imaging.resize import resize_matrix
from jdsr.models.network import to_array, to_tensor

SCALES = (2, 3, 4)
STRIP_ROWS = 128

Pieces = Iterator[tuple[int, int, Tensor]]  # (top, left, piece), row by row


@dataclass(frozen=True)
class Size:
    """What the user asked for. With neither, a result has its model's own scale."""

    scale: int | None = None
    width: int | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and self.width is not None:
            raise JdsrError("scale and width both set the size; give one of them")
        if self.scale not in (None, *SCALES):
            raise JdsrError(f"scale must be 2, 3 or 4, not {self.scale!r}; for another size, give a width")
        if self.width is not None and not (isinstance(self.width, Integral) and self.width > 0):
            raise JdsrError(f"width must be a whole number of pixels above 0, not {self.width!r}")

    def of(self, height: int, width: int, own_scale: int) -> tuple[int, int]:
        wanted = int(self.width or width * (self.scale or own_scale))
        return max((2 * height * wanted + width) // (2 * width), 1), wanted


def resampled(pieces: Pieces, size: tuple[int, int], new_size: tuple[int, int]) -> Pieces:
    """By Lanczos. It is linear, so each piece adds its share to the rows that it reaches, and only those are held."""
    if size == new_size:
        yield from pieces
        return
    down, across = (resize_matrix(*sides, "lanczos").astype(np.float32) for sides in zip(size, new_size, strict=True))
    last_needed = np.maximum.accumulate(np.maximum.reduceat(down.indices, down.indptr[:-1]))
    done, unfinished = 0, None
    for top, row in groupby(pieces, lambda placed: placed[0]):
        sums = None
        for _, left, piece in row:
            pixels = to_array(piece)[0].clip(0, 1)
            (height, width, channels), bottom = pixels.shape, top + len(pixels)
            by_rows, by_columns = down[done:, top:bottom], across[:, left : left + width]
            rows, columns = (np.flatnonzero(np.diff(weights.indptr)) for weights in (by_rows, by_columns))
            reach, first, end = rows.max(initial=0) + 1, columns[0], columns[-1] + 1
            if sums is None:
                sums = np.zeros((reach, new_size[1], channels), np.float32)
                if unfinished is not None:
                    sums[: len(unfinished)] = unfinished
            short = (by_rows[:reach] @ pixels.reshape(height, -1)).reshape(reach, width, channels)
            small = by_columns[first:end] @ short.swapaxes(0, 1).reshape(width, -1)
            sums[:, first:end] += small.reshape(-1, reach, channels).swapaxes(0, 1)
        assert sums is not None
        finished = int(np.searchsorted(last_needed, bottom)) - done
        for start in range(0, finished, STRIP_ROWS):
            yield done + start, 0, to_tensor(sums[start : min(start + STRIP_ROWS, finished)].copy())
        done, unfinished = done + finished, sums[finished:].copy()
