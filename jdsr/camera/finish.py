"""From the networks' domain, in camera colours, to a finished sRGB picture."""

import numpy as np

from jdsr.imaging.colour import linear_to_srgb, quantise, srgb_to_linear

ENCODED_STEPS = 2**16 - 1
LINEAR_STEPS = 2**20 - 1  # the curve is 13 times steeper near black, so 16 bits of light would skip codes there
STRIP_ROWS = 16  # few enough to stay in the cache, and that BLAS wakes no threads to compete with torch's


class ToSrgb:
    """Undoes the sRGB curve, mixes the colours and applies the curve again, with tables in place of powers."""

    def __init__(self, matrix: np.ndarray, dtype: np.dtype) -> None:
        self.light = srgb_to_linear(np.linspace(0, 1, ENCODED_STEPS + 1)).astype(np.float32)
        self.matrix = (matrix.T * LINEAR_STEPS).astype(np.float32)
        curve = linear_to_srgb(np.linspace(0, 1, LINEAR_STEPS + 1, dtype=np.float32))
        self.codes = curve if dtype.kind == "f" else quantise(curve, dtype.type)

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        """Float CHW, unclipped, to HWC."""
        _, height, width = planes.shape
        pixels = np.empty((height, width, 3), self.codes.dtype)
        for top in range(0, height, STRIP_ROWS):
            steps = planes[:, top : top + STRIP_ROWS] * ENCODED_STEPS + 0.5
            # Clipped before the matrix, where a blown highlight is still equal in all three colours.
            light = self.light.take(steps.astype(np.intp), mode="clip").reshape(3, -1)
            mixed = (light.T @ self.matrix).astype(np.intp)
            self.codes.take(mixed, mode="clip", out=pixels[top : top + STRIP_ROWS].reshape(-1, 3))
        return pixels
