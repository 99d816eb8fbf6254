"""How a result is compared with its ground truth, with which other methods, and on which standard set."""

import json
import re
from collections.abc import Sequence
from operator import not_
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_serializer, model_validator

from jdsr.errors import JdsrError
from jdsr.imaging.cfa import is_bayer
from jdsr.imaging.chain import Degradations
from jdsr.imaging.colour import GREY_WEIGHTS, luma, quantise, to_float
from jdsr.imaging.metrics import WINDOW, ciede2000, psnr, ssim
from jdsr.imaging.scorer import Metric, Scorer
from jdsr.settings import Settings, parse
from jdsr.task import Task

PSNR = "psnr"
LOWER_IS_BETTER = {PSNR: False, "ssim": False, "ciede2000": True}  # the metrics that are always measured
# These stand beside the metrics in pictures.csv, or in the JSON of `jdsr score`.
OTHER_COLUMNS = (
    *("set", "picture", "classical_psnr", "gain", "demonstration", "protocol", "shave", "fingerprint", "benchmark"),
    *("notes", "pictures", "outputs", "model", "demosaic", "self_ensemble", "degradation", "task", "lower_is_better"),
)
NO_COMPARISON = "jdsr/models/classical.py"  # what `compare_with` held in 0.2.0, where it could not be left out

BENCHMARKS = Path(__file__).with_name("benchmarks.json")
MULTIPLE = 4  # both papers' tasks crop to this, and some copies of the standard sets come so cropped
TOLERANCE = 0.2  # of a signature, in 8-bit levels


class Protocol(Settings):
    """Takes HWC RGB, both of 8 bits or both of 16. `grey` says that the ground truth's file had one channel."""

    protocol: Literal["luma", "rgb"] = "rgb"
    shave: int = Field(4, ge=0)  # pixels left out at each edge
    metrics: tuple[Metric, ...] = Field((), exclude_if=not_)  # besides those that are always measured

    @field_validator("metrics", mode="before")
    @classmethod
    def _further_ones(cls, metrics: object) -> object:
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        return [metric for metric in listed if metric not in (None, *LOWER_IS_BETTER)]

    @field_validator("metrics")
    @classmethod
    def _check_columns(cls, metrics: tuple[Metric, ...]) -> tuple[Metric, ...]:
        columns = [*LOWER_IS_BETTER, *OTHER_COLUMNS, *(metric.column for metric in metrics)]
        if taken := next((column for column in columns if columns.count(column) > 1), None):
            raise ValueError(f"there is a column '{taken}' already; give this metric a `label` of its own")
        return metrics

    def scorers(self, where: str) -> list[Scorer]:
        return [metric.scorer(where) for metric in self.metrics]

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
        """The metrics that are always measured."""
        planes = self._planes(truth, grey), self._planes(output, grey)
        return {
            PSNR: psnr(*planes, _peak(truth)),
            "ssim": ssim(*planes, _peak(truth)),
            "ciede2000": ciede2000(self.shaved(truth), self.shaved(output)),
        }

    def measure_by(self, scorer: Scorer, truth: np.ndarray, output: np.ndarray) -> float:
        """A further metric. It sees colour under either protocol."""
        return scorer(self.shaved(output), self.shaved(truth))

    def psnr(self, truth: np.ndarray, output: np.ndarray, grey: bool) -> float:
        return psnr(self._planes(truth, grey), self._planes(output, grey), _peak(truth))

    def is_flattered(self, truth: np.ndarray, grey: bool) -> bool:
        """Whether this is a grey picture in a colour file, whose errors luma's studio range makes smaller."""
        return self.protocol == "luma" and not grey and all((row == row[:, :1]).all() for row in truth)

    def shaved(self, pixels: np.ndarray) -> np.ndarray:
        height, width = pixels.shape[:2]
        return pixels[self.shave : height - self.shave, self.shave : width - self.shave]

    def _planes(self, rgb: np.ndarray, grey: bool) -> np.ndarray:
        rgb = self.shaved(rgb)
        if self.protocol == "rgb":
            return rgb
        # The benchmarks score a grey file on its own values, without squeezing them into the studio range.
        return (rgb @ GREY_WEIGHTS)[..., None] if grey else luma(rgb / _peak(rgb)) * _peak(rgb)


def _peak(pixels: np.ndarray) -> int:
    return np.iinfo(pixels.dtype).max


def at_depth(pixels: np.ndarray, dtype: type = np.uint8) -> np.ndarray:
    return pixels if pixels.dtype == dtype else quantise(to_float(pixels), dtype)


class Compared(Settings):
    """One of `compare_with`. Written as the model's name alone, unless it has a network file."""

    model: str  # another experiment, or anything that --model takes
    network_file: str | None = None  # the user's word that this code may be run

    @model_validator(mode="before")
    @classmethod
    def _from_name_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Compared) else {"model": value}

    @model_serializer
    def _to_name_alone(self) -> str | dict[str, str]:
        return dict(self) if self.network_file else self.model


class EvaluateSettings(Protocol):
    crop: int | None = Field(None, ge=1)  # score central crops of this side, in ground-truth pixels
    self_ensemble: bool = False  # also score the model averaged over flips and transposes
    demosaicers: tuple[Literal["demosaicnet"], ...] = ()  # besides bilinear and Malvar
    compare_with: tuple[Compared, ...] = ()
    degradations: dict[str, Degradations] = Field(default_factory=dict, exclude_if=not_)  # each gives sets SET+NAME

    @field_validator("degradations")
    @classmethod
    def _check_names(cls, named: dict[str, Degradations]) -> dict[str, Degradations]:
        if odd := [name for name in named if not re.fullmatch(r"[\w-]+", name, re.ASCII)]:
            raise ValueError(f"'{odd[0]}' also names sets of scores; use letters, digits, - and _")
        return named

    @field_validator("compare_with", mode="before")
    @classmethod
    def _one_or_many(cls, models: object) -> object:
        listed = models if isinstance(models, list | tuple) else [models]
        return [model for model in listed if model not in (None, NO_COMPARISON)]

    @model_validator(mode="after")
    def _check_crop(self) -> Self:
        if self.crop and self.crop < self.least_side:
            raise ValueError(f"crop leaves nothing to score after the shave; make it at least {self.least_side}")
        return self

    def check_task(self, task: Task) -> None:
        if self.demosaicers and not (task.cfa and is_bayer(task.tile)):
            raise ValueError("DemosaicNet takes Bayer mosaics, and this task has none; empty `demosaicers`")
        for steps in self.degradations.values():
            task.check_fit(steps)
        multiple = task.scale * task.period
        least_crop = self.least_side + -self.least_side % multiple
        if self.crop and self.crop < least_crop:
            raise ValueError(f"crop is cut to a multiple of {multiple} for this task; make it at least {least_crop}")

    def describe(self) -> str:
        return super().describe() + (f", central {self.crop}-pixel crops" if self.crop else "")


def read_scoring(entry: dict[str, Any], where: str) -> tuple[EvaluateSettings, str]:
    """An experiment's `evaluate` block, with the metric that chooses its champions added, and that metric's column."""
    block = entry.get("evaluate") or {}
    settings = parse(EvaluateSettings, block, f"{where}.evaluate")
    for stage in ("register", "train"):
        if asked := (entry.get(stage) or {}).get("choose_by"):
            metric = parse(Metric, asked, f"{where}.{stage}.choose_by")
            columns = [*LOWER_IS_BETTER, *(each.column for each in settings.metrics)]
            if metric not in settings.metrics and metric not in [Metric(name=column) for column in columns]:
                metrics = [*settings.metrics, metric]
                settings = parse(EvaluateSettings, block | {"metrics": metrics}, f"{where}.{stage}.choose_by")
            return settings, metric.column
    return settings, PSNR


def solves(one: Task, task: Task) -> bool:
    """Whether a network for `one` takes this task's input to its output, whatever degradation it was trained on."""
    inputs = [each.tile.tolist() if each.cfa else None for each in (one, task)]
    return one.scale == task.scale and inputs[0] == inputs[1]


def check_comparison(name: str, other: Task, task: Task) -> Literal["whole", "enlarger", "demosaicer"]:
    """Which step of `task` a network for `other` can do. It is an error if there is none."""
    if solves(other, task):
        return "whole"
    if solves(other, Task(scale=task.scale)):
        return "enlarger"
    if task.cfa and solves(other, Task(scale=1, cfa=task.cfa)):
        return "demosaicer"
    raise JdsrError(
        f"{name} does {other.describe()}, which is no step of {task.describe()}; "
        "compare with weights for the same scale, or with a demosaicer for the same cfa"
    )


def flattered_notes(names: list[str]) -> list[str]:
    """What to say beside a score about the pictures of which `Protocol.is_flattered` holds."""
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
    return [f"grey but stored as colour, which scores 1.3 dB above a grey file: {listed}"] if names else []


def signature(rgb: np.ndarray, grey: bool) -> list[float]:
    """Height, width, whether the file is grey, each quarter's brightness, and the RMS step between rows."""
    height, width = (length - length % MULTIPLE for length in rgb.shape[:2])
    brightness = at_depth(rgb[:height, :width]) @ GREY_WEIGHTS.astype(np.float32)
    quarters = brightness.reshape(2, height // 2, 2, width // 2).mean(axis=(1, 3), dtype=np.float64).ravel()
    sharpness = np.sqrt(np.square(np.diff(brightness, axis=0)).mean(dtype=np.float64))
    return [height, width, int(grey), *(round(float(value), 2) for value in (*quarters, sharpness))]


def recognise(signatures: Sequence[list[float]]) -> str | None:
    """The standard set that these pictures are, whatever their names.

    A hash of the pixels would refuse BSD100 from another JPEG decoder. Signatures accept that, and still refuse
    a set that was cropped, resized, blurred, or has a picture changed.
    """
    for name, known in json.loads(BENCHMARKS.read_bytes()).items():
        if len(known) == len(signatures):
            alike = np.abs(np.array(known)[:, None] - signatures).max(axis=2) <= TOLERANCE
            if (alike.sum(axis=0) == 1).all() and (alike.sum(axis=1) == 1).all():
                return name
    return None
