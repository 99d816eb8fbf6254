"""PSNR and SSIM."""

import itertools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PERFECT = 100.0  # dB given to equal pictures, so that means and JSON stay finite
WINDOW, SIGMA = 11, 1.5
TILE = 96  # the side of the map's part computed at once: small enough to stay in the processor's cache
BLOCK = 8  # rows filtered by one matrix product, which beats a filter loop
REACH = WINDOW - 1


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
