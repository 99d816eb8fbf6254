"""How a result is compared with its ground truth. Every score in the project's tables comes from here."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from jdsr.errors import JdsrError
from jdsr.imaging.cfa import is_bayer
from jdsr.imaging.ciede2000 import ciede2000
from jdsr.imaging.colour import GREY_WEIGHTS, luma
from jdsr.imaging.metrics import WINDOW, psnr, ssim
from jdsr.settings import Settings
from jdsr.task import Task

PEAK = 255
# DVC takes one path from a parameter as a dependency, but neither a list nor null. So "no weights" is a file too.
CLASSICAL_ONLY = "jdsr/models/classical.py"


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


class EvaluateSettings(Protocol):
    crop: int | None = Field(None, ge=1)  # score central crops of this side, in ground-truth pixels
    self_ensemble: bool = False  # average the model over flips and transposes
    demosaicers: tuple[Literal["demosaicnet"], ...] = ()  # besides bilinear and Malvar
    compare_with: str = CLASSICAL_ONLY  # the weights of a demosaicer, a super-resolution model or a joint one

    @field_validator("compare_with", mode="before")
    @classmethod
    def _check_weights_path(cls, path: object) -> object:
        if path != CLASSICAL_ONLY and not str(path).endswith(".safetensors"):
            raise ValueError(
                f"name weights, such as results/EXPERIMENT/train/weights.safetensors, or {CLASSICAL_ONLY} for none"
            )
        return path

    @model_validator(mode="after")
    def _check_crop(self) -> Self:
        if self.crop and self.crop < self.least_side:
            raise ValueError(f"crop leaves nothing to score after the shave; make it at least {self.least_side}")
        return self

    def check_task(self, task: Task) -> None:
        if self.demosaicers and not (task.cfa and is_bayer(task.tile)):
            raise ValueError("DemosaicNet takes Bayer mosaics, and this task has none; empty `demosaicers`")
        multiple = task.scale * task.period
        least_crop = self.least_side + -self.least_side % multiple
        if self.crop and self.crop < least_crop:
            raise ValueError(f"crop is cut to a multiple of {multiple} for this task; make it at least {least_crop}")

    def describe(self) -> str:
        return super().describe() + (f", central {self.crop}-pixel crops" if self.crop else "")


KNOWN = Path(__file__).with_name("benchmarks.json")
MULTIPLE = 4  # both papers' tasks crop to this, and some copies of the sets come so cropped
TOLERANCE = 0.2  # in 8-bit levels


def signature(rgb: np.ndarray, grey: bool) -> list[float]:
    """Height, width, whether the file is grey, each quarter's brightness, and the RMS step between rows."""
    height, width = (length - length % MULTIPLE for length in rgb.shape[:2])
    brightness = rgb[:height, :width] @ GREY_WEIGHTS.astype(np.float32)
    quarters = brightness.reshape(2, height // 2, 2, width // 2).mean(axis=(1, 3), dtype=np.float64).ravel()
    sharpness = np.sqrt(np.square(np.diff(brightness, axis=0)).mean(dtype=np.float64))
    return [height, width, int(grey), *(round(float(value), 2) for value in (*quarters, sharpness))]


def recognise(signatures: Sequence[list[float]]) -> str | None:
    for name, known in json.loads(KNOWN.read_bytes()).items():
        if len(known) == len(signatures):
            alike = np.abs(np.array(known)[:, None] - signatures).max(axis=2) <= TOLERANCE
            if (alike.sum(axis=0) == 1).all() and (alike.sum(axis=1) == 1).all():
                return name
    return None
