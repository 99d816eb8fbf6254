"""How to train: the `train` block of an experiment. The defaults are the papers' where the two agree."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from jdsr.base.plugins import Plugin
from jdsr.imaging.scorer import Metric
from jdsr.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]


class Loss(Plugin):
    BUILT_IN = "jdsr.training.losses"
    GIVEN = 2
    OFFERED = ("inputs",)

    weight: float = Field(1, gt=0)


class Recipe(Settings):
    steps: int = Field(ge=1)
    batch: int = Field(16, ge=1, le=65_536)  # global: shared out among the workers
    seed: int = Field(0, ge=0, lt=2**63)
    start_from: str | None = None  # fine-tune a shipped model, a weights file or models:/NAME@champion
    start_partly: bool = False  # take from the start whatever fits, such as all but the last layer of another scale
    revision: int = 0  # change it to train again after an edit that jdsr cannot see
    initial: Literal["random", "identity"] = "random"  # identity: the network begins as interpolation
    loss: tuple[Loss, ...] = (Loss(name="l1"),)  # one, or a list of them to sum
    precision: Literal["auto", "float32", "float16", "bfloat16"] = "auto"  # auto: float16 on a GPU

    optimiser: Literal["adam", "soap"] = "adam"
    learning_rate: float = Field(1e-4, gt=0)
    layer_rates: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)  # factors on it, by layer
    betas: tuple[Share, Share] = (0.9, 0.999)
    eps: float = Field(1e-8, gt=0)
    weight_decay: float = Field(0, ge=0, le=10)  # decoupled, as in AdamW; biases and slopes have none
    schedule: Literal["constant", "step", "cosine", "linear"] = "constant"
    halve_every: int | None = Field(None, ge=1)  # steps, for the step schedule
    warmup: int = Field(0, ge=0)  # steps
    clip: float | None = Field(None, gt=0)  # the gradient's largest norm
    average: Share | None = None  # validate and keep a moving average of the weights, with this decay
    max_skipped: int = Field(10, ge=1)  # stop after this many steps in a row without a finite loss

    crops: Literal["grid", "random"] = "grid"
    candidates: int = Field(1, ge=1, le=16)  # draw this many patches for each sample and keep the most detailed
    patterns: float = Field(0, ge=0, le=1)  # the share of samples chosen instead for fences, weaves and fine print
    flips: bool = False  # and transposes
    echoes: int = Field(1, ge=1, le=8)  # how often each drawn batch is learnt from, turned another way each time
    recolour: float = Field(0, ge=0, le=1)  # the share of samples given other, stronger colours

    log_every: int = Field(100, ge=1)
    validate_every: int = Field(1000, ge=1)
    validation_crop: int = Field(512, ge=32, le=4096)  # the side of each picture's central crop, in truth pixels
    choose_by: Metric | None = None  # what picks the best checkpoint on those crops, in place of PSNR

    @field_validator("loss", mode="before")
    @classmethod
    def _from_one_loss(cls, loss: Any) -> Any:
        if loss in ([], (), None):
            raise ValueError("training needs a loss; name one, such as l1")
        return loss if isinstance(loss, list | tuple) else [loss]

    @field_serializer("loss")
    def _as_written(self, losses: tuple[Loss, ...]) -> Any:
        """The shortest form that says the same, such as `l1`."""
        terms = [loss.model_dump(mode="json", exclude_defaults=True) for loss in losses]
        short = [term["name"] if len(term) == 1 else term for term in terms]
        return short if len(short) > 1 else short[0]

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.start_partly and not self.start_from:
            raise ValueError("start_partly needs a start; add start_from, or remove start_partly")
        return self

    @model_validator(mode="after")
    def _check_echoes(self) -> Self:
        if self.echoes > 1 and not self.flips:
            raise ValueError("each echo is a flip or transpose of its batch; set flips: true, or remove echoes")
        return self

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.schedule == "step" and self.halve_every is None:
            raise ValueError("the step schedule needs halve_every; add it, in steps")
        if self.schedule != "step" and self.halve_every is not None:
            raise ValueError(f"the {self.schedule} schedule never halves; remove halve_every, or set schedule: step")
        return self

    def decisive(self) -> dict[str, Any]:
        """All that decides the weights after any number of steps. The start is known by its content instead."""
        return self.model_dump(mode="json", exclude={"steps", "log_every", "max_skipped", "start_from"})

    @property
    def can_go_on(self) -> bool:
        """Whether a longer run begins with these very steps. One whose rate falls to its end does not."""
        return self.schedule in ("constant", "step")

    def rate(self, done: int) -> float:
        """The learning rate after `done` steps. It has no state, so a resume cannot shift it."""
        if done < self.warmup:
            return self.learning_rate * (done + 1) / self.warmup
        if self.halve_every:
            return self.learning_rate * 0.5 ** (done // self.halve_every)
        progress = (done - self.warmup) / (self.steps - self.warmup)
        factors = {"constant": 1, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
        return self.learning_rate * factors[self.schedule]
