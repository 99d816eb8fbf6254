"""Our degradations. Each takes float32 HWC RGB and a random generator, as a user's own does, and changes no array.

Lengths are in pixels of what the step is given. OpenCV and Pillow are imported on use, as `jdsr train` may lack them.
"""

import io
import math
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from numpy.random import Generator
from pydantic import AfterValidator, BeforeValidator, Field

from jdsr.imaging.colour import to_float, to_uint8
from jdsr.imaging.kernels import Kernel, cubic

__all__ = [
    *("camera_colours", "exposure", "lens_blur", "fringes", "shrink"),
    *("sensor_noise", "gaussian_noise", "sharpen", "jpeg", "webp", "quantise"),
]
# What a step's keys `linear`, `target` and `shrinks` are, unless params.yaml says otherwise.
TRAITS = {
    **{name: {"linear": True, "target": True} for name in ("camera_colours", "exposure")},
    **{name: {"linear": True} for name in ("lens_blur", "fringes", "sensor_noise")},
    "shrink": {"shrinks": True},
}
# The share of each sRGB primary (a column) that a camera's other channels (the rows) see, after white balance.
CROSSTALK = np.array([[0, 0.3, 0.05], [0.08, 0, 0.18], [0.02, 0.27, 0]])
BLOCK = 16  # of JPEG with subsampled chroma, and of WebP


def _as_range(value: Any) -> Any:
    ends = value if isinstance(value, list | tuple) else [value, value]
    if len(ends) != 2 or not all(type(end) in (int, float) for end in ends) or ends[0] > ends[1]:
        raise ValueError(f"must be a number or [least, most], not {value!r}")
    return ends


def _within(least: float, most: float) -> AfterValidator:
    def check(ends: tuple[float, float]) -> tuple[float, float]:
        if ends[0] < least or ends[1] > most:
            raise ValueError(f"must lie between {least:g} and {most:g}")
        return ends

    return AfterValidator(check)


T = TypeVar("T")
Range = Annotated[tuple[float, float], BeforeValidator(_as_range)]
Choice = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
Sigma = Annotated[Range, _within(0, 8)]
Shift = Annotated[Range, _within(-8, 8)]
Level = Annotated[Range, _within(1e-12, 1)]
Quality = Annotated[Range, _within(1, 100)]


def camera_colours(
    light: np.ndarray, random: Generator, strength: Annotated[Range, _within(0, 1.5)] = (0.5, 1.2)
) -> np.ndarray:
    """The paler colours of some camera's filters. Grey stays grey."""
    mix = CROSSTALK * random.uniform(*strength) * random.uniform(0.6, 1.4, (3, 3))
    mix += np.diag(1 - mix.sum(axis=1))
    return (light.reshape(-1, 3) @ mix.T.astype(np.float32)).reshape(light.shape)


def exposure(light: np.ndarray, random: Generator, stops: Annotated[Range, _within(-16, 16)]) -> np.ndarray:
    return light * 2 ** random.uniform(*stops)


def lens_blur(pixels: np.ndarray, random: Generator, sigma: Sigma) -> np.ndarray:
    """A Gaussian."""
    width = max(random.uniform(*sigma), 0.01)
    reach = math.ceil(3.5 * width)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    return _filter(pixels, taps / taps.sum(), taps / taps.sum())


def fringes(pixels: np.ndarray, random: Generator, red: Shift = (-1, 1), blue: Shift = (-1, 1)) -> np.ndarray:
    """Move red and blue along one line, as a lens does away from its centre."""
    angle, moved = random.uniform(0, 2 * math.pi), pixels.copy()
    for channel, ends in ((0, red), (2, blue)):
        shift = random.uniform(*ends)
        reach = math.ceil(abs(shift)) + 1
        across, down = cubic(np.arange(-reach, reach + 1) + shift * np.array([[math.cos(angle)], [math.sin(angle)]]))
        moved[..., channel] = _filter(pixels[..., channel], across, down)
    return moved


def shrink(pixels: np.ndarray, random: Generator, scale: int, kernel: Choice[Kernel] = ("bicubic",)) -> np.ndarray:
    from jdsr.imaging.resize import resize  # SciPy is slow to import, and applying a model never shrinks

    return resize(pixels, pixels.shape[0] // scale, pixels.shape[1] // scale, kernel[random.integers(len(kernel))])


def sensor_noise(
    light: np.ndarray,
    random: Generator,
    shot: Level,
    read: Level,
    white_balance: Annotated[Range, _within(0.1, 16)] = (1, 2.5),
) -> np.ndarray:
    # One draw sets both parts, as the ISO setting of a camera does.
    iso = random.random()
    variance, floor = (least * (most / least) ** iso for least, most in (shot, read))
    red, blue = (random.uniform(*white_balance) for _ in range(2))
    gains = np.tile(np.array([red, 1, blue], np.float32), (light.shape[-2], 1))  # a whole row is faster
    deviation = np.sqrt(variance * gains * np.maximum(light, 0) + (floor * gains) ** 2)
    return light + deviation * random.standard_normal(light.shape, np.float32)


def gaussian_noise(
    pixels: np.ndarray, random: Generator, sigma: Annotated[Range, _within(0, 1)], grey: Choice[bool] = (False,)
) -> np.ndarray:
    channels = 1 if grey[random.integers(len(grey))] else 3
    return pixels + random.uniform(*sigma) * random.standard_normal((*pixels.shape[:2], channels), np.float32)


def sharpen(
    pixels: np.ndarray, random: Generator, amount: Annotated[Range, _within(0, 10)], sigma: Sigma = (1, 1)
) -> np.ndarray:
    """An unsharp mask."""
    return pixels + random.uniform(*amount) * (pixels - lens_blur(pixels, random, sigma))


def jpeg(
    pixels: np.ndarray, random: Generator, quality: Quality, chroma: Choice[Literal[420, 422, 444]] = (420,)
) -> np.ndarray:
    subsampling = ":".join(str(chroma[random.integers(len(chroma))]))
    return _compress(pixels, random, "JPEG", quality=round(random.uniform(*quality)), subsampling=subsampling)


def webp(pixels: np.ndarray, random: Generator, quality: Quality) -> np.ndarray:
    return _compress(pixels, random, "WEBP", quality=round(random.uniform(*quality)), method=2)


def quantise(pixels: np.ndarray, random: Generator, bits: Annotated[int, Field(ge=1, le=16)] = 8) -> np.ndarray:
    return np.rint(pixels.clip(0, 1) * (2**bits - 1)) / (2**bits - 1)


def _filter(pixels: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.sepFilter2D(pixels, -1, across, down, borderType=cv2.BORDER_REFLECT)


def _compress(pixels: np.ndarray, random: Generator, codec: str, **options: Any) -> np.ndarray:
    from PIL import Image

    # The blocks lie anywhere, or a network would learn their place in a patch.
    top, left = random.integers(BLOCK, size=2)
    padded, file = np.pad(to_uint8(pixels), ((top, 0), (left, 0), (0, 0)), "edge"), io.BytesIO()
    Image.fromarray(padded).save(file, codec, **options)
    return to_float(np.asarray(Image.open(file))[top:, left:])
