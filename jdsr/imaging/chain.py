"""A list of degradations, as params.yaml names them, and how they are run one after another on a picture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from jdsr.base.plugins import Plugin
from jdsr.errors import JdsrError
from jdsr.imaging.colour import linear_to_srgb, srgb_to_linear, to_float
from jdsr.imaging.degradations import TRAITS

MARGIN, TRUTH_MARGIN = 6, 12  # the least that steps see around a patch, in input pixels and in those of the truth
LINEAR_BYTES = srgb_to_linear(to_float(np.arange(256, dtype=np.uint8)))


class Degradation(Plugin):
    BUILT_IN: ClassVar[str] = "jdsr.imaging.degradations"
    GIVEN: ClassVar[int] = 2

    probability: float = Field(1, ge=0, le=1)
    linear: bool = False  # it takes and gives linear light, in place of sRGB
    target: bool = False  # it changes the target too, with the same random numbers
    shrinks: bool = False  # it takes the keyword `scale`, and divides both sides by that

    @model_validator(mode="before")
    @classmethod
    def _with_our_traits(cls, value: Any) -> Any:
        value = {"name": value} if isinstance(value, str) else value
        is_ours = isinstance(value, dict) and not value.get("file")
        return TRAITS.get(str(value.get("name")), {}) | value if is_ours else value


def _check_shrink(steps: tuple[Degradation, ...]) -> tuple[Degradation, ...]:
    shrinks = [step for step in steps if step.shrinks]
    if len(shrinks) > 1 or any(step.probability < 1 for step in shrinks):
        raise ValueError("every sample is shrunk once; name one shrink, with no probability and a list of kernels")
    if any(step.target or "scale" in (step.model_extra or {}) for step in shrinks):
        raise ValueError("the shrink makes the input, at the task's scale; remove its `target` or `scale`")
    return steps


Degradations = Annotated[tuple[Degradation, ...], AfterValidator(_check_shrink)]


@dataclass(frozen=True)
class Light:
    """Pixels that are converted only when a step needs it, since the sRGB curve costs more than most steps."""

    pixels: np.ndarray
    linear: bool = False

    def seen_as(self, linear: bool) -> np.ndarray:
        if linear == self.linear:
            return to_float(self.pixels)
        if self.pixels.dtype == np.uint8:
            return LINEAR_BYTES.take(self.pixels)
        return srgb_to_linear(to_float(self.pixels)) if linear else linear_to_srgb(self.pixels)

    def finished(self, margin: int, black: float = 0) -> np.ndarray:
        inside = slice(margin, -margin or None)
        return Light(self.pixels[inside, inside], self.linear).seen_as(linear=False).clip(black, 1)


class Chain:
    """Loaded steps. Making one runs the user's files, so a task that was read from weights never gets one."""

    def __init__(self, steps: Sequence[Degradation], scale: int, where: str, below_black: bool = False) -> None:
        self.black = -1 if below_black else 0
        self.scale, self.margin = scale, max(MARGIN, math.ceil(TRUTH_MARGIN / scale)) if steps else 0
        self.shrinks = any(step.shrinks for step in steps)
        self.steps = [(step, _load(step, scale, f"{where}.{number}")) for number, step in enumerate(steps)]

    def __call__(
        self, small: np.ndarray, truth: np.ndarray, random: np.random.Generator, margin: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The float input and target, less a margin of that many input pixels.

        A chain with a shrink starts from the truth, and any other from the small picture.
        """
        target = Light(truth)
        given = target if self.shrinks else Light(small)
        for step, function in self.steps:
            if step.probability < 1 and random.random() >= step.probability:
                continue
            are_one, state = given is target, random.bit_generator.state if step.target else {}
            given = Light(function(given.seen_as(step.linear), random), step.linear)
            if step.target and are_one:
                target = given
            elif step.target:
                random.bit_generator.state = state
                target = Light(function(target.seen_as(step.linear), random), step.linear)
        return given.finished(margin, self.black), target.finished(margin * self.scale)


def _load(step: Degradation, scale: int, where: str) -> Callable[[np.ndarray, np.random.Generator], np.ndarray]:
    function = (step.model_copy(update={"scale": scale}) if step.shrinks else step).load(where)
    own, factor = step.own_code(), scale if step.shrinks else 1

    def ours(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        try:
            return function(pixels, random)
        except ModuleNotFoundError as error:
            package = {"cv2": "opencv-python-headless", "PIL": "pillow"}.get(str(error.name), error.name)
            raise JdsrError(f"{where}: {step.name} needs a library; run `pip install {package}`") from None

    def theirs(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        assert own
        try:
            with own.blamed():
                result = function(pixels.copy(), random)  # it may work in place, and the target may be this array
        except ValueError as error:
            raise JdsrError(f"{step.file}: {step.name} raised ValueError: {error}; mend that file") from None
        shape = (pixels.shape[0] // factor, pixels.shape[1] // factor, 3)
        if not isinstance(result, np.ndarray) or result.shape != shape or result.dtype.kind != "f":
            got = f"{result.dtype} of shape {result.shape}" if isinstance(result, np.ndarray) else type(result).__name__
            fix = "" if step.shrinks else ", or give a step that shrinks `shrinks: true`"
            raise JdsrError(f"{step.file}: {step.name} returned {got}; return a float array of shape {shape}{fix}")
        if not np.isfinite(result).all():
            raise JdsrError(f"{step.file}: {step.name} returned NaN or infinity; it may be given values below 0")
        return to_float(result)

    return theirs if own else ours


def check_degradations(steps: Sequence[Degradation], scales: Sequence[int], where: str) -> None:
    """Run every step, however rare, as training and evaluation would."""
    for scale in scales:
        for step, function in Chain(steps, scale, where).steps:
            pixels = np.random.default_rng(0).random((24 * scale, 32 * scale, 3), np.float32)
            for seed in range(4):
                first, second = (function(pixels, np.random.default_rng(seed)) for _ in range(2))
                if not np.array_equal(first, second):
                    raise JdsrError(
                        f"{step.file}: {step.name} gave two results for one seed, so no run could be repeated; "
                        "draw all random numbers from its second argument"
                    )


def cut(pixels: np.ndarray, top: int, left: int, height: int, width: int, margin: int = 0) -> np.ndarray:
    """A window with a margin around it, mirrored where that passes the picture's edge."""
    top, left, bottom, right = top - margin, left - margin, top + height + margin, left + width + margin
    window = pixels[max(top, 0) : bottom, max(left, 0) : right]
    lacking = [(max(-top, 0), max(bottom - len(pixels), 0)), (max(-left, 0), max(right - pixels.shape[1], 0)), (0, 0)]
    return np.pad(window, lacking, "symmetric") if any(map(any, lacking)) else window
