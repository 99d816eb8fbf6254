"""Antialiased bicubic resizing, equal to MATLAB's `imresize`, and the progressive shrink built on it.

Resizing is linear, so a chain of resizes along one axis is a single banded matrix. We apply it in dense blocks.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from jdsr.imaging.kernels import KERNELS, Kernel

BLOCK = 32  # output rows a matrix product: large enough for BLAS, small enough to skip the zeros

Block = tuple[slice, slice, np.ndarray]  # output range, input range, weights


def resize_matrix(length: int, new_length: int, kernel: Kernel = "bicubic") -> sparse.csr_array:
    """The weights of one resize along one axis, with symmetric edges."""
    ratio = length / new_length
    stretch = 1 if kernel == "aliased" else max(ratio, 1)
    weigh, reach = KERNELS[kernel]
    centres = (np.arange(new_length)[:, None] + 0.5) * ratio - 0.5
    taps = np.floor(centres - reach * stretch).astype(int) + np.arange(int(np.ceil(2 * reach * stretch)) + 2)
    weights = weigh((centres - taps) / stretch)
    weights /= weights.sum(axis=1, keepdims=True)
    folded = taps % (2 * length)
    columns = np.minimum(folded, 2 * length - 1 - folded)
    rows = np.repeat(np.arange(new_length), taps.shape[1])
    return sparse.csr_array((weights.ravel(), (rows, columns.ravel())), shape=(new_length, length))


def resize(pixels: np.ndarray, height: int, width: int, kernel: Kernel = "bicubic") -> np.ndarray:
    """Resize an HWC array in one step, unrounded and in its own units. Float64 stays so; all else gives float32."""
    return _apply(pixels, (pixels.shape[0], height), (pixels.shape[1], width), rounded=False, kernel=kernel)


def shrink_to(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """One step, from integer pixels of any depth, rounded once to 8 bits."""
    return _apply(pixels, (pixels.shape[0], height), (pixels.shape[1], width), rounded=True)


def shrink_bicubic(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Shrink as the benchmarks do: crop to a multiple, then one step an axis, rounding to 8 bits after each."""
    pixels = crop_to_multiple(pixels, factor)
    rows, columns = ((length, length // factor) for length in pixels.shape[:2])
    return _apply(pixels, rows, columns, rounded=True, round_between=True)


def shrink_progressive(pixels: np.ndarray, factor: int, step: float) -> np.ndarray:
    """Crop to a multiple, shrink by `step` until the next would overshoot, then to the exact size.

    Takes integer pixels of any depth, or floats in [0, 1], and rounds once, to 8 bits.
    """
    pixels = crop_to_multiple(pixels, factor)
    rows, columns = (progressive_lengths(length, factor, step) for length in pixels.shape[:2])
    return _apply(pixels, rows, columns, rounded=True)


def progressive_lengths(length: int, factor: int, step: float) -> tuple[int, ...]:
    lengths = [length]
    while step ** len(lengths) < factor:
        lengths.append(round(length / step ** len(lengths)))
    return (*lengths, length // factor)


def crop_to_multiple(pixels: np.ndarray, multiple: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    return pixels[: height - height % multiple, : width - width % multiple]


@lru_cache(maxsize=32)
def _blocks(lengths: tuple[int, ...], dtype: type, gain: float, kernel: Kernel) -> list[Block]:
    matrix = sparse.eye_array(lengths[0], format="csr") * gain
    for length, new_length in pairwise(lengths):
        matrix = resize_matrix(length, new_length, kernel) @ matrix
    blocks = []
    for start in range(0, lengths[-1], BLOCK):
        band = matrix[start : start + BLOCK]
        reach = slice(band.indices.min(), band.indices.max() + 1)
        blocks.append((slice(start, start + BLOCK), reach, band[:, reach].toarray().astype(dtype)))
    return blocks


def _apply(
    pixels: np.ndarray,
    rows: tuple[int, ...],
    columns: tuple[int, ...],
    rounded: bool,
    round_between: bool = False,
    kernel: Kernel = "bicubic",
) -> np.ndarray:
    dtype = np.float64 if pixels.dtype == np.float64 else np.float32
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    channels = pixels.shape[2]
    result = np.empty((rows[-1], columns[-1] * channels), np.uint8 if rounded else dtype)
    column_blocks = _blocks(columns, dtype, 1, kernel)
    row_blocks = _blocks(rows, dtype, 255 / white if rounded else 1, kernel)
    # Made once and changed in place: fresh arrays for each block would cost a third as much as the products.
    strips = np.empty((max(weights.shape[1] for *_, weights in row_blocks), *pixels.shape[1:]), dtype)
    shorts, dones = (np.empty(length * channels * BLOCK, dtype) for length in (columns[0], columns[-1]))
    for out_rows, in_rows, row_weights in row_blocks:
        count, reached = row_weights.shape
        short = shorts[: columns[0] * channels * count].reshape(columns[0], -1)
        done = dones[: columns[-1] * channels * count].reshape(columns[-1], -1)
        strips[:reached] = pixels[in_rows]
        # Computed transposed, so that the second pass too is a plain product over whole rows.
        np.matmul(strips[:reached].reshape(reached, -1).T, row_weights.T, out=short.reshape(-1, count))
        if round_between:
            np.floor(_ready_to_truncate(short), out=short)
        for out_columns, in_columns, weights in column_blocks:
            np.matmul(weights, short[in_columns], out=done[out_columns])
        result[out_rows] = (_ready_to_truncate(done).astype(np.uint8) if rounded else done).reshape(-1, count).T
    return result.reshape(rows[-1], columns[-1], channels)


def _ready_to_truncate(levels: np.ndarray) -> np.ndarray:
    """In place, so that dropping the fraction rounds half up to 8 bits."""
    levels += 0.5
    return np.clip(levels, 0, 255, out=levels)
