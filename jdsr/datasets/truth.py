"""What becomes of one picture on its way to ground truth. Pure functions, which probes.py watches."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from jdsr.datasets.survey import BITS, COLOURS
from jdsr.files.picture import Picture, stretch
from jdsr.files.profiles import in_srgb
from jdsr.files.read import read_picture
from jdsr.imaging.colour import to_float, to_uint8
from jdsr.imaging.resize import shrink_progressive, shrink_to

STRIP_SHARE = 0.2


class TooSmall(Exception):
    pass


def ground_truth(file: Path, halvings: float, step: float, parts: Collection[str] = ()) -> tuple[np.ndarray, bool]:
    """8-bit RGB, and whether the original was grey. `parts` are those of the file's kind."""
    picture = _at_full_range(read_picture(file), parts)
    picture = in_srgb(picture) if _needs_srgb(parts) else picture
    pixels, grey = picture.pixels, picture.grey
    del picture
    if min(pixels.shape[:2]) < 2**halvings:
        raise TooSmall(f"too small: {pixels.shape[1]}x{pixels.shape[0]} cannot be halved {halvings:g} times")
    pixels = halve(pixels, halvings, step)
    return pixels.repeat(3, axis=2) if grey else pixels, grey


def as_captured(file: Path, role: str, parts: Collection[str] = ()) -> tuple[np.ndarray, bool]:
    """One side of a pair, at its own depth. An input keeps its one channel, since it may be a mosaic."""
    picture = _at_full_range(read_picture(file), parts)
    picture = in_srgb(picture) if _needs_srgb(parts) and not picture.grey else picture
    return picture.rgb() if role == "target" else picture.pixels, picture.grey


def _needs_srgb(parts: Collection[str]) -> bool:
    return any(part in parts for part in COLOURS.values())


def _at_full_range(picture: Picture, parts: Collection[str]) -> Picture:
    """A file whose values pass the stated depth has all 16 bits, as a folder's other files may."""
    for depth, part in BITS.items():
        if part in parts and picture.pixels.max() < 2**depth:
            return replace(picture, pixels=stretch(picture.pixels, 2**depth - 1))
    return picture


def halve(pixels: np.ndarray, halvings: float, step: float) -> np.ndarray:
    """From any depth to 8 bits."""
    for _ in range(int(halvings)):
        pixels = shrink_progressive(pixels, 2, step)
    if rest := halvings % 1:
        pixels = shrink_to(pixels, *(round(side / 2**rest) for side in pixels.shape[:2]))
    if pixels.dtype != np.uint8:
        pixels = np.concatenate([to_uint8(to_float(strip)) for strip in np.array_split(pixels, 16)])
    return pixels


def cut_strip(pixels: np.ndarray, min_side: int) -> list[np.ndarray]:
    """The part to train on, and the end of the longer side to validate on; nothing if the picture is too small."""
    height, width = pixels.shape[:2]
    length = max(height, width)
    cut = length - max(round(length * STRIP_SHARE), min_side)
    return np.split(pixels, [cut], int(width >= height)) if cut >= min_side else []
