"""A picture in memory, and the rules that every file format shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jdsr.errors import JdsrError

MAX_PIXELS = 500_000_000  # the largest multi-shot camera backs give 400 million
MORE_FRAMES = "holds several frames or pages, and only one is read; export the others as files"

# EXIF tags by number: texts, numbers or tuples of numbers. A position is another such dict, under the tag GPSInfo.
Shot = dict[Any, Any]


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray  # HWC with 1 or 3 channels, upright; uint8 or uint16 over the type's whole range
    alpha: np.ndarray | None = None  # HW, of the pixels' type; the pixels are not multiplied by it
    icc: bytes | None = None
    stored_bits: int | None = None  # of the file's samples, where they were stretched to fill the type
    shot: Shot = field(default_factory=dict)
    hdr: bytes | None = None  # its four codes of H.273, which `icc` can only approximate
    notes: tuple[str, ...] = ()  # what the user should hear of, such as frames that were not read

    @property
    def grey(self) -> bool:
        return self.pixels.shape[2] == 1

    def rgb(self) -> np.ndarray:
        return np.repeat(self.pixels, 3, axis=2) if self.grey else self.pixels

    def samples(self) -> np.ndarray:
        """The pixels with any alpha as a last channel, as files hold them."""
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])


@dataclass(frozen=True, eq=False)
class Stored:
    """What a file's header says of its picture, and how to decode that while the file is open."""

    height: int
    width: int
    decode: Callable[[], np.ndarray]  # to HW or HWC samples over their type's whole range, before `orientation`
    bits: int = 8
    icc: bytes | None = None  # of the decoded samples: the file's own, or made from what else it says of its colours
    hdr: bytes | None = None
    orientation: object = None
    shot: Shot = field(default_factory=dict)
    has_more: bool = False  # further frames or pages
    follows_thumbnail: bool = False

    @property
    def notes(self) -> tuple[str, ...]:
        return (MORE_FRAMES,) * self.has_more


def from_samples(samples: np.ndarray, icc: bytes | None = None, stored_bits: int | None = None) -> Picture:
    """Split HW or HWC samples: grey, grey and alpha, RGB, or RGB and alpha."""
    samples = np.atleast_3d(samples)
    colours = 1 if samples.shape[2] < 3 else 3
    alpha = np.ascontiguousarray(samples[..., colours]) if samples.shape[2] > colours else None
    # A profile for another colour space would make the files that we write invalid.
    fits = icc and icc[16:20] == (b"GRAY" if colours == 1 else b"RGB ")
    return Picture(np.ascontiguousarray(samples[..., :colours]), alpha, icc if fits else None, stored_bits)


def upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    """A view that shows stored pixels as their EXIF orientation (1 to 8) asks. Any other value changes nothing."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def check_size(name: object, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise JdsrError(
            f"{name}: {width}x{height} is past the limit of {MAX_PIXELS // 10**6} megapixels; crop or shrink it"
        )


def stretch(stored: np.ndarray, white: int, dtype: np.dtype | None = None) -> np.ndarray:
    """Samples from 0 to `white` over the whole range of `dtype`, by default the smallest that holds them."""
    dtype = dtype or np.min_scalar_type(white)
    if white == np.iinfo(dtype).max:
        return stored
    return np.linspace(0, np.iinfo(dtype).max, white + 1).round().astype(dtype)[stored.astype(np.uint16)]


def without_multiplied_alpha(samples: np.ndarray) -> np.ndarray:
    """Divide the colours by alpha, which is the last channel."""
    top, alpha = np.iinfo(samples.dtype).max, samples[..., -1:]
    straight = (samples[..., :-1].astype(np.uint32) * top + alpha // 2) // np.maximum(alpha, 1)
    return np.dstack([np.minimum(straight, top).astype(samples.dtype), alpha])


def cmyk_to_rgb(inks: np.ndarray, icc: bytes | None) -> np.ndarray:
    """sRGB of the same depth: by the file's own profile, or as ideal inks where it has none."""
    if icc and icc[16:20] == b"CMYK":
        import imagecodecs

        srgb = imagecodecs.cms_profile("srgb")
        return imagecodecs.cms_transform(np.ascontiguousarray(inks), icc, srgb, colorspace="cmyk", outcolorspace="rgb")
    top = np.iinfo(inks.dtype).max
    light = (top - inks).astype(np.uint32)
    return ((light[..., :3] * light[..., 3:] + top // 2) // top).astype(inks.dtype)
