"""Peak signal-to-noise ratio."""

import math

import numpy as np

PERFECT = 100.0  # dB given to equal pictures, so that means and JSON stay finite


def psnr(truth: np.ndarray, output: np.ndarray, peak: float) -> float:
    difference = np.subtract(truth, output, dtype=np.float64).ravel()
    error = float(difference @ difference) / difference.size
    return PERFECT if error == 0 else 10 * math.log10(peak**2 / error)
