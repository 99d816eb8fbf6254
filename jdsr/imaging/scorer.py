"""A metric as params.yaml names it, and as it is called: `f(output, truth) -> float`, on float32 HWC RGB in [0, 1].

lpips                                                       one of jdsr/imaging/measures.py
{file: mine.py, name: ringing, lower_is_better: true}       the user's own
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from jdsr.base.hashing import hash_value
from jdsr.base.own_code import OwnCode
from jdsr.base.plugins import Plugin
from jdsr.errors import JdsrError
from jdsr.imaging.colour import to_float

PROBED_SIDE = 64


class Metric(Plugin):
    BUILT_IN = "jdsr.imaging.measures"
    GIVEN = 2

    label: str | None = None  # its column's name; by default, `name`
    lower_is_better: bool | None = None  # by default, the function's attribute of this name, or else false

    @model_validator(mode="after")
    def _check_label(self) -> Self:
        if not re.fullmatch(r"[A-Za-z]\w*", self.column, re.ASCII):
            raise ValueError(f"'{self.column}' also names columns; give a `label` of letters, digits and _")
        return self

    @property
    def column(self) -> str:
        return self.label or self.name

    def fingerprint(self) -> str:
        """Of its settings and the user's code. Ours is known by `Scorer.probed`."""
        own = self.own_code()
        return hash_value([self.model_dump(mode="json", exclude={"file"}), own and own.fingerprint()])

    def scorer(self, where: str) -> "Scorer":
        try:
            function = self.load(where)
        except ValueError as error:
            raise JdsrError(f"{where}: {self.file or 'jdsr'} refuses the settings of '{self.name}': {error}") from None
        declared = bool(getattr(getattr(function, "func", function), "lower_is_better", False))
        lower_is_better = declared if self.lower_is_better is None else self.lower_is_better
        return Scorer(self.column, lower_is_better, function, self.own_code())


@dataclass(frozen=True)
class Scorer:
    label: str
    lower_is_better: bool
    function: Callable[[np.ndarray, np.ndarray], Any]
    own: OwnCode | None

    def __call__(self, output: np.ndarray, truth: np.ndarray) -> float:
        """Takes floats or integers of any depth. The function gets copies, so it cannot spoil another's pictures."""
        pictures = [np.ascontiguousarray(to_float(each).clip(0, 1)) for each in (output, truth)]
        if not self.own:
            return self.function(*pictures)
        try:
            with self.own.blamed():
                value = self.function(*pictures)
        except ValueError as error:
            raise JdsrError(f"{self.own.file}: '{self.label}' raised ValueError: {error}; mend that file") from None
        number = value.item() if getattr(value, "shape", None) is not None and math.prod(value.shape) == 1 else value
        if not isinstance(number, int | float) or not math.isfinite(number):
            got = f"shape {tuple(number.shape)}" if hasattr(number, "shape") else f"{number!r:.40}"
            raise JdsrError(f"{self.own.file}: '{self.label}' returned {got}; make it return one finite number")
        return float(number)

    def probed(self) -> float:
        """Its value on a fixed pair of pictures, which also shows that it works."""
        truth, noise = np.random.RandomState(0).rand(2, PROBED_SIDE, PROBED_SIDE + 16, 3).astype(np.float32)
        return self(truth + (noise - 0.5) / 4, truth)
