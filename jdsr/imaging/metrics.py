"""PSNR, SSIM and the CIEDE2000 colour difference (Sharma, Wu and Dalal, 2005).

The tests hold them to scikit-image's, whose CIEDE2000 takes nine times as long.
"""

import itertools
import math
from functools import cache
from math import radians

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jdsr.imaging.colour import srgb_to_linear

PERFECT = 100.0  # dB given to equal pictures, so that means and JSON stay finite
WINDOW, SIGMA = 11, 1.5
TILE = 96  # the side of the map's part computed at once: small enough to stay in the processor's cache
BLOCK = 8  # rows filtered by one matrix product, which beats a filter loop
REACH = WINDOW - 1

CHUNK = 16_384  # pixels at once: few enough to stay in the processor's cache
TINY = 1e-20

RGB_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
D65 = np.array([[0.95047], [1], [1.08883]])
RGB_TO_RELATIVE_XYZ = (RGB_TO_XYZ / D65).astype(np.float32)


def psnr(truth: np.ndarray, output: np.ndarray, peak: float) -> float:
    difference = np.subtract(truth, output, dtype=np.float64).ravel()
    error = float(difference @ difference) / difference.size
    return PERFECT if error == 0 else 10 * math.log10(peak**2 / error)


def ssim(truth: np.ndarray, output: np.ndarray, peak: float) -> float:
    """The mean over channels and over every place where the whole window fits. Takes HWC arrays."""
    height, width, channels = truth.shape
    rows, columns = height - REACH, width - REACH
    tile, total = _Tile(peak), 0.0
    for top, left, channel in itertools.product(range(0, rows, TILE), range(0, columns, TILE), range(channels)):
        part = np.s_[top : top + TILE + REACH, left : left + TILE + REACH, channel]
        total += tile.sum_of_map(truth[part], output[part])
    return total / (rows * columns * channels)


class _Tile:
    """Buffers that every tile reuses, since fresh memory would cost more than the arithmetic."""

    def __init__(self, peak: float) -> None:
        taps = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / SIGMA) ** 2)
        self.band = np.array([np.pad(taps / taps.sum(), (row, BLOCK - 1 - row)) for row in range(BLOCK)])
        self.constants = 2 * (0.01 * peak) ** 2, 2 * (0.03 * peak) ** 2
        self.maps = np.zeros((4, TILE + REACH, TILE + REACH))
        down, self.local = np.empty((4, TILE, TILE + REACH)), np.empty((4, TILE, TILE))
        # The second pass reads the first transposed, so that it too filters whole rows.
        self.passes = [
            (
                sliding_window_view(source, BLOCK + REACH, 1)[:, ::BLOCK].swapaxes(2, 3),
                target.reshape(4, TILE // BLOCK, BLOCK, -1),
            )
            for source, target in ((self.maps, down), (down.swapaxes(1, 2), self.local))
        ]

    def sum_of_map(self, truth: np.ndarray, output: np.ndarray) -> float:
        height, width = truth.shape
        maps, means, variances = self.maps, self.local[:2], self.local[2:]
        # In terms of the pictures' sum and difference, four filtered maps do the work of the usual five.
        maps[2:] = 0
        maps[2, :height, :width], maps[3, :height, :width] = truth, output
        np.add(maps[2], maps[3], out=maps[0])
        np.subtract(maps[2], maps[3], out=maps[1])
        np.square(maps[:2], out=maps[2:])
        for blocks, filtered in self.passes:
            np.matmul(self.band, blocks, out=filtered)
        variances -= np.square(means, out=means)
        means[0] += self.constants[0]
        variances[0] += self.constants[1]
        similarity = (means[0] - means[1]) * (variances[0] - variances[1])
        similarity /= (means[0] + means[1]) * (variances[0] + variances[1])
        return float(similarity[: width - REACH, : height - REACH].sum())


def ciede2000(truth: np.ndarray, output: np.ndarray) -> float:
    """The mean over the pixels of two 8- or 16-bit HWC sRGB pictures. About 1 is the least that the eye can see."""
    height, width = truth.shape[:2]
    step = max(CHUNK // width, 1)
    parts = (slice(top, top + step) for top in range(0, height, step))
    return sum(float(lab_difference(_lab(truth[part]), _lab(output[part])).sum()) for part in parts) / (height * width)


def lab_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The difference for each column of two (3, N) CIELAB arrays."""
    lightness, a, b = np.stack([first, second], axis=1)
    a *= 1.5 - 0.5 * _vividness(_mean(np.sqrt(a * a + b * b)))
    chroma = np.sqrt(a * a + b * b)
    mean_chroma = _mean(chroma)

    # With hues as unit vectors, their mean and their difference need no case for angles that wrap.
    x, y = a / (chroma + TINY), b / (chroma + TINY)
    hue = np.arctan2(-y[0] - y[1], -x[0] - x[1]) + np.pi
    chord_squared = (x[1] - x[0]) ** 2 + (y[1] - y[0]) ** 2
    hue_step = np.copysign(np.sqrt(chroma[0] * chroma[1] * chord_squared), x[0] * y[1] - x[1] * y[0])
    hue_weight = (
        1
        - 0.17 * np.cos(hue - radians(30))
        + 0.24 * np.cos(2 * hue)
        + 0.32 * np.cos(3 * hue + radians(6))
        - 0.20 * np.cos(4 * hue - radians(63))
    )
    off_middle = (_mean(lightness) - 50) ** 2
    in_lightness = (lightness[1] - lightness[0]) / (1 + 0.015 * off_middle / np.sqrt(20 + off_middle))
    in_chroma = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    in_hue = hue_step / (1 + 0.015 * mean_chroma * hue_weight)
    # The bound keeps clear of subnormal numbers, which are slow.
    blueness = np.exp(-np.minimum(((hue - radians(275)) / radians(25)) ** 2, 20))
    rotation = -2 * _vividness(mean_chroma) * np.sin(radians(60) * blueness)
    return np.sqrt(in_lightness**2 + in_chroma**2 + in_hue**2 + rotation * in_chroma * in_hue)


@cache
def _linear_light(dtype: np.dtype) -> np.ndarray:
    """For each value of this type."""
    white = np.iinfo(dtype).max
    return srgb_to_linear(np.arange(white + 1) / white).astype(np.float32)


def _lab(rgb: np.ndarray) -> np.ndarray:
    xyz = RGB_TO_RELATIVE_XYZ @ _linear_light(rgb.dtype).take(rgb).reshape(-1, 3).T
    # NumPy vectorises exp and log, but not cbrt.
    x, y, z = np.where(xyz > 0.008856, np.exp(np.log(xyz + TINY) / 3), 7.787 * xyz + 16 / 116)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _mean(pair: np.ndarray) -> np.ndarray:
    return (pair[0] + pair[1]) / 2


def _vividness(chroma: np.ndarray) -> np.ndarray:
    ratio = np.maximum(chroma / 25, 1e-4)
    seventh_power = np.square(ratio * ratio * ratio) * ratio
    return np.sqrt(seventh_power / (seventh_power + 1))
