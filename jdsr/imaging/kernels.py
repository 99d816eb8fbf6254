"""The kernels of classical interpolation: resizing, and linear demosaicing.

Demosaicing kernels have the shape (3, period, period, size, size): one for each colour and site.
"""

import itertools
from collections.abc import Callable
from typing import Literal

import numpy as np


def cubic(distance: np.ndarray) -> np.ndarray:
    """Keys' kernel with a = -0.5."""
    x = np.abs(distance)
    return np.where(x <= 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, ((2.5 - 0.5 * x) * x - 4) * x + 2, 0))


def tent(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.abs(distance), 0)


Kernel = Literal["bicubic", "lanczos", "area", "bilinear", "aliased"]
# Each with its reach. All are widened when they shrink, but for `aliased`, which is OpenCV's default resize.
KERNELS: dict[Kernel, tuple[Callable[[np.ndarray], np.ndarray], int]] = {
    "bicubic": (cubic, 2),
    "lanczos": (lambda x: np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3), 3),
    "area": (lambda x: 1.0 * (np.abs(x) <= 0.5), 1),
    "bilinear": (tent, 1),
    "aliased": (tent, 1),
}


def bilinear_kernels(tile: np.ndarray) -> np.ndarray:
    """Fit one colour to the nearest samples under a tent window, keeping the site's own sample.

    On a Bayer tile this is bilinear interpolation; the fit extends it to any tile.
    """
    period = len(tile)
    sites = list(itertools.product(range(period), repeat=2))

    def mixes_around(site: tuple[int, ...], radius: int) -> np.ndarray:
        row, column = site
        offsets = np.arange(-radius, radius + 1)
        return tile[np.ix_((row + offsets) % period, (column + offsets) % period)].reshape(-1, 3).astype(float)

    radius = next(r for r in itertools.count(1) if all(np.linalg.matrix_rank(mixes_around(s, r)) == 3 for s in sites))
    slope = radius + 1.0 - np.abs(np.arange(-radius, radius + 1))
    window = np.outer(slope, slope)
    window[radius, radius] *= 1e9
    roots = np.sqrt(window).ravel()
    kernels = np.empty((3, period, period, *window.shape))
    for row, column in sites:
        fit = np.linalg.pinv(mixes_around((row, column), radius) * roots[:, None]) * roots
        kernels[:, row, column] = fit.reshape(3, *window.shape)
    return kernels


def malvar_kernels(tile: np.ndarray) -> np.ndarray:
    """Gradient-corrected interpolation of a Bayer tile (Malvar, He and Cutler, ICASSP 2004)."""
    green = _mirrored([[0, 0, -1], [0, 0, 2], [-1, 2, 4]])
    from_row = _mirrored([[0, 0, 0.5], [0, -1, 0], [-1, 4, 5]])
    from_diagonal = _mirrored([[0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6]])
    own = _mirrored([[0, 0, 0], [0, 0, 0], [0, 0, 8]])
    colours = tile.argmax(axis=2)
    kernels = np.empty((3, 2, 2, 5, 5))
    for colour, row, column in itertools.product(range(3), range(2), range(2)):
        if colour == colours[row, column]:
            kernel = own
        elif colour == 1:
            kernel = green
        elif colour == colours[row, 1 - column]:
            kernel = from_row
        elif colour == colours[1 - row, column]:
            kernel = from_row.T
        else:
            kernel = from_diagonal
        kernels[colour, row, column] = kernel
    return kernels


def _mirrored(top_left_eighths: list[list[float]]) -> np.ndarray:
    return np.pad(np.array(top_left_eighths) / 8, (0, 2), mode="reflect")
