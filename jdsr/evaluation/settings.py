"""An experiment's `evaluate` block."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from jdsr.evaluation.protocol import Protocol
from jdsr.imaging.cfa import is_bayer
from jdsr.task import Task

# DVC takes one path from a parameter as a dependency, but neither a list nor null. So "no weights" is a file too.
CLASSICAL_ONLY = "jdsr/models/classical.py"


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
