"""How ground truth becomes a network's input. One value describes both papers' problems."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from jdsr.base.own_code import OwnCode
from jdsr.errors import JdsrError
from jdsr.imaging.cfa import Pattern, cfa_tile, sample_mosaic
from jdsr.imaging.chain import Degradations
from jdsr.imaging.colour import linear_to_srgb, luma, srgb_to_linear, to_float, to_uint8
from jdsr.imaging.degradations import sensor_noise
from jdsr.settings import Settings

Scale = Annotated[int, Field(ge=1, le=8)]
Level = Annotated[float, Field(gt=0)]


class Noise(Settings):
    """Sensor noise in linear light, where white is 1. Each range is (least, most)."""

    shot: tuple[Level, Level]  # variance for each unit of light
    read: tuple[Level, Level]  # standard deviation in the dark
    white_balance: tuple[Level, Level] = (1.0, 2.5)  # the gains on red and blue, which amplify their noise

    def add(self, rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
        light = sensor_noise(srgb_to_linear(np.clip(rgb, 0, 1)), random, self.shot, self.read, self.white_balance)
        return linear_to_srgb(np.clip(light, 0, 1))


class Task(Settings):
    scale: Scale
    cfa: Pattern | None = None
    channels: Literal["rgb", "luma"] = "rgb"
    shrink: Literal["bicubic", "progressive", "captured"] = "bicubic"  # captured: the inputs are files too
    step: float = Field(1.25, ge=1.05, le=2)  # of the progressive shrink
    extra_scales: tuple[Scale, ...] = ()  # also trained, by networks that enlarge first
    blur: float = Field(0, ge=0, le=8)  # the lens: a Gaussian's sigma in ground-truth pixels, in linear light
    noise: Noise | None = None
    degradations: Degradations = ()  # drawn anew for each sample, before `noise` and the CFA

    @field_validator("cfa")
    @classmethod
    def _check_pattern(cls, pattern: Any) -> Any:
        if pattern is not None:
            cfa_tile(pattern)
        return pattern.upper() if isinstance(pattern, str) else pattern

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.cfa and self.channels == "luma":
            raise ValueError("a mosaic is restored to colour; set channels to rgb, or cfa to null")
        if len(set(self.scales)) < len(self.scales):
            raise ValueError("extra_scales repeats a scale; name each once, and leave out `scale` itself")
        if self.is_captured and (self.blur or self.extra_scales):
            raise ValueError("captured inputs are not made from their targets; remove blur and extra_scales")
        self.check_fit(self.degradations)
        if self.is_captured and self.cfa and self.noise:
            raise ValueError("noise is added before the CFA, which a captured mosaic has passed; remove it")
        if any(step.shrinks for step in self.degradations) and (self.blur or self.shrink != "bicubic"):
            raise ValueError("the shrink among the degradations replaces `shrink` and `blur`; remove it, or those two")
        return self

    @model_serializer(mode="wrap")
    def _without_empty_degradations(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So a task without any is written as it always was, in weights files and in the keys of stored work."""
        return {key: value for key, value in dump(self).items() if key != "degradations" or value}

    def check_fit(self, steps: Degradations) -> None:
        if self.is_captured and self.cfa and steps:
            raise ValueError("degradations act before the CFA, which a captured mosaic has passed; remove them")
        if self.is_captured and any(step.shrinks for step in steps):
            raise ValueError("captured inputs are small already; remove the shrink from the degradations")

    def own_code(self) -> list[OwnCode]:
        """The user's files behind the degradations. Only making data needs them, and never applying a model."""
        return [own for step in self.degradations if (own := step.own_code())]

    @property
    def is_captured(self) -> bool:
        return self.shrink == "captured"

    @property
    def sees_below_black(self) -> bool:
        """Whether inputs keep their noise below 0, as a sensor does. Clipping it would lighten the shadows."""
        return bool(self.cfa) and any(step.name == "sensor_noise" and not step.file for step in self.degradations)

    @property
    def scales(self) -> tuple[int, ...]:
        return (self.scale, *self.extra_scales)

    @property
    def tile(self) -> np.ndarray:
        """The CFA's mixes. Only a task with a CFA has them."""
        assert self.cfa is not None
        return cfa_tile(self.cfa)

    @property
    def period(self) -> int:
        return len(self.tile) if self.cfa else 1

    @property
    def input_channels(self) -> int:
        return 1 if self.cfa else self.output_channels

    @property
    def output_channels(self) -> int:
        return 1 if self.channels == "luma" else 3

    def describe(self) -> str:
        cfa = self.cfa if isinstance(self.cfa, str) else "custom"
        progressive = f"progressive steps of {self.step:g}"
        shrink = {"bicubic": "one bicubic step", "progressive": progressive, "captured": "captured pairs"}[self.shrink]
        parts = [
            f"x{self.scale} from {f'{cfa} mosaics' if self.cfa else self.channels}",
            "" if any(step.shrinks for step in self.degradations) else shrink,
            f"blur {self.blur:g}" if self.blur else "",
            f"drawn {' + '.join(step.name for step in self.degradations)}" if self.degradations else "",
            "sensor noise" if self.noise else "",
        ]
        return ", ".join(filter(None, parts))

    def make_small(self, truth: np.ndarray, scale: int) -> np.ndarray:
        """Blur and shrink a whole 8-bit picture to the 8-bit RGB that falls on the sensor."""
        # SciPy is slow to import, and applying a model never shrinks.
        from scipy.ndimage import gaussian_filter

        from jdsr.imaging.resize import crop_to_multiple, shrink_bicubic, shrink_progressive

        if self.is_captured:
            raise JdsrError("this model's inputs were captured, so they cannot be made; choose a way with --shrink")
        truth = crop_to_multiple(truth, scale * self.period)
        if self.blur:
            light = gaussian_filter(srgb_to_linear(to_float(truth)), (self.blur, self.blur, 0))
            truth = to_uint8(linear_to_srgb(light))
        if self.shrink == "progressive":
            return shrink_progressive(truth, scale, self.step)
        return shrink_bicubic(truth, scale)

    def observe(self, small: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """What a method is given for a small HWC picture: float32, a one-channel mosaic or RGB, with any noise.

        The degradations are no part of this: a `Chain` runs them first.
        """
        rgb = to_float(small)
        if self.is_captured and self.cfa:
            return rgb[..., :1]  # a mosaic already
        if self.noise:
            rgb = self.noise.add(rgb, random)
        return sample_mosaic(rgb, self.tile) if self.cfa else rgb

    def network_channels(self, pixels: np.ndarray) -> np.ndarray:
        """The part of an observation, or of float ground truth, that the network deals with."""
        return luma(pixels) if self.channels == "luma" else pixels
