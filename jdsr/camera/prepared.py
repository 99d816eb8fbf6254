"""All of developing that comes before the network, and the options that say what to make of a mosaic."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jdsr.camera.calibrate import calibrate
from jdsr.camera.look import camera_curve, small_picture
from jdsr.camera.mosaic import Mosaic
from jdsr.errors import JdsrError
from jdsr.imaging.colour import to_float, to_uint8

Look = Literal["plain", "camera"]

MAX_STOPS = 10


@dataclass(frozen=True)
class Options:
    exposure: float = 0
    look: Look | None = None  # by default, as suits the format
    scale: int | None = None  # by default, the model's
    denoise: float = 1

    def __post_init__(self) -> None:
        if not abs(self.exposure) <= MAX_STOPS:
            raise JdsrError(
                f"--exposure: {self.exposure:g} is out of range; give stops from -{MAX_STOPS} to {MAX_STOPS}"
            )
        if self.look not in (None, "plain", "camera"):
            raise JdsrError(f"--look: '{self.look}' is unknown; use plain or camera")
        if not 0 <= self.denoise <= 1:
            raise JdsrError(f"--denoise: {self.denoise:g} is out of range; give from 0, which keeps the grain, to 1")


@dataclass(frozen=True, eq=False)
class Prepared:
    name: object
    mosaic: Mosaic
    kind: str | None  # the output's format; None for an array
    values: np.ndarray  # float32 HW: calibrated light, or sRGB where the mosaic has no levels
    tone: np.ndarray | None = None  # a table from plain sRGB values to those of the look
    preview: np.ndarray | None = None  # for a DNG
    notes: tuple[str, ...] = ()


def prepare(name: object, mosaic: Mosaic, kind: str | None, options: Options) -> Prepared:
    if min(mosaic.samples.shape) < (period := len(mosaic.tile)):
        raise JdsrError(f"{name}: smaller than one tile of its pattern; give at least {period}x{period} pixels")
    if kind == "dng":
        _check_for_dng(name, mosaic, options)
    values = calibrate(mosaic) if mosaic.levels else np.array(to_float(mosaic.samples))
    notes = mosaic.notes
    if left := mosaic.opcodes.left + ([] if kind == "dng" else list(mosaic.opcodes.for_editors)):
        advice = "; a raw editor applies lens corrections to the result of --format dng"
        notes += (f"not applied: {', '.join(dict.fromkeys(left))}{advice * (left != mosaic.opcodes.left)}",)
    if kind == "dng":
        plain = small_picture(values, mosaic)
        tone = camera_curve(plain, mosaic.embedded)
        preview = plain if tone is None else tone[(plain * (len(tone) - 1)).astype(np.intp)]
        return Prepared(name, mosaic, kind, values, preview=to_uint8(preview), notes=notes)
    # JPEG is for viewing. Deeper files and arrays are for measuring.
    is_camera = (options.look or ("camera" if kind == "jpg" else "plain")) == "camera"
    can_match = is_camera and mosaic.embedded is not None
    tone = camera_curve(small_picture(values, mosaic), mosaic.embedded) if can_match else None
    if tone is None and options.look == "camera":
        notes += ("holds no JPEG of the camera's to match, so it has the plain look",)
    return Prepared(name, mosaic, kind, values, tone, notes=notes)


def _check_for_dng(name: object, mosaic: Mosaic, options: Options) -> None:
    if not mosaic.levels:
        raise JdsrError(f"{name}: an sRGB mosaic, and a DNG holds a sensor's linear light; write png or tif")
    if options.look:
        raise JdsrError(f"{name}: a DNG's look is left to the raw editor; leave out --look, or write another format")
