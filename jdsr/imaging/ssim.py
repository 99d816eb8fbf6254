"""Structural similarity (Wang, Bovik, Sheikh and Simoncelli, 2004), as their MATLAB code computes it."""

import numpy as np

WINDOW, SIGMA = 11, 1.5
BLOCK, STRIP = 16, 1024  # rows and columns of the map computed at once: few enough to stay in the processor's cache


def ssim(truth: np.ndarray, output: np.ndarray, peak: float) -> float:
    """The mean over channels and over every place where the whole window fits. Takes HWC arrays."""
    rows, columns = (length - WINDOW + 1 for length in truth.shape[:2])
    total = 0.0
    for top in range(0, rows, BLOCK):
        for left in range(0, columns, STRIP):
            for channel in range(truth.shape[2]):
                part = np.s_[top : top + BLOCK + WINDOW - 1, left : left + STRIP + WINDOW - 1, channel]
                total += _sum_of_map(truth[part], output[part], peak)
    return total / (rows * columns * truth.shape[2])


def _gaussian_band() -> np.ndarray:
    """The matrix that filters BLOCK + WINDOW - 1 values to BLOCK. A matrix product beats a filter loop."""
    taps = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / SIGMA) ** 2)
    return np.array([np.pad(taps / taps.sum(), (row, BLOCK - 1 - row)) for row in range(BLOCK)])


BAND = _gaussian_band()


def _sum_of_map(truth: np.ndarray, output: np.ndarray, peak: float) -> float:
    height, width = truth.shape
    rows, columns = height - WINDOW + 1, width - WINDOW + 1
    # In terms of the pictures' sum and difference, four filtered maps do the work of the usual five.
    maps = np.zeros((4, height, columns + -columns % BLOCK + WINDOW - 1))
    np.add(truth, output, out=maps[0, :, :width], dtype=np.float64)
    np.subtract(truth, output, out=maps[1, :, :width], dtype=np.float64)
    np.square(maps[:2], out=maps[2:])
    # Transposed, so that the second pass too filters whole rows.
    down = maps.transpose(0, 2, 1) @ BAND[:rows, :height].T
    blocks = np.lib.stride_tricks.sliding_window_view(down, BAND.shape[1], axis=1)[:, ::BLOCK]
    local = (BAND @ blocks.swapaxes(2, 3)).reshape(4, -1, rows)[:, :columns]
    means, variances = local[:2], local[2:]
    variances -= np.square(means, out=means)
    means[0] += 2 * (0.01 * peak) ** 2
    variances[0] += 2 * (0.03 * peak) ** 2
    agreement = (means[0] - means[1]) * (variances[0] - variances[1])
    return float((agreement / ((means[0] + means[1]) * (variances[0] + variances[1]))).sum())
