"""How a result is compared with its ground truth. Every score in the project's tables comes from here."""

from typing import Literal

import numpy as np
from pydantic import Field

from jdsr.errors import JdsrError
from jdsr.imaging.ciede2000 import ciede2000
from jdsr.imaging.colour import GREY_WEIGHTS, luma
from jdsr.imaging.psnr import psnr
from jdsr.imaging.ssim import WINDOW, ssim
from jdsr.settings import Settings

PEAK = 255


class Protocol(Settings):
    """Takes 8-bit HWC RGB. `grey` says that the ground truth's file had one channel."""

    protocol: Literal["luma", "rgb"] = "rgb"
    shave: int = Field(4, ge=0)  # pixels left out at each edge

    @property
    def least_side(self) -> int:
        return 2 * self.shave + WINDOW

    def describe(self) -> str:
        return f"{'BT.601 luma' if self.protocol == 'luma' else 'RGB'}, {self.shave} pixels shaved"

    def check_size(self, name: str, truth: np.ndarray) -> None:
        height, width = truth.shape[:2]
        if min(height, width) < self.least_side:
            raise JdsrError(
                f"{name}: {width}x{height} is too small to score with {self.shave} pixels shaved, "
                f"which takes sides of {self.least_side}; remove the picture, or shave less"
            )

    def measure(self, truth: np.ndarray, output: np.ndarray, grey: bool) -> dict[str, float]:
        """Every metric. To add one, add it here."""
        planes = self._planes(truth, grey), self._planes(output, grey)
        return {
            "psnr": psnr(*planes, PEAK),
            "ssim": ssim(*planes, PEAK),
            "ciede2000": ciede2000(self.shaved(truth), self.shaved(output)),
        }

    def psnr(self, truth: np.ndarray, output: np.ndarray, grey: bool) -> float:
        return psnr(self._planes(truth, grey), self._planes(output, grey), PEAK)

    def shaved(self, pixels: np.ndarray) -> np.ndarray:
        height, width = pixels.shape[:2]
        return pixels[self.shave : height - self.shave, self.shave : width - self.shave]

    def _planes(self, rgb: np.ndarray, grey: bool) -> np.ndarray:
        rgb = self.shaved(rgb)
        if self.protocol == "rgb":
            return rgb
        # The benchmarks score a grey file on its own values, without squeezing them into the studio range.
        return (rgb @ GREY_WEIGHTS)[..., None] if grey else luma(rgb / PEAK) * PEAK
