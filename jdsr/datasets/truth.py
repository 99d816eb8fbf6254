"""What becomes of one picture on its way to ground truth. Pure functions, which probes.py watches."""

from pathlib import Path

import numpy as np

from jdsr.files.read import read_picture
from jdsr.imaging.colour import to_float, to_uint8
from jdsr.imaging.resize import shrink_progressive, shrink_to

STRIP_SHARE = 0.2


class TooSmall(Exception):
    pass


def ground_truth(file: Path, halvings: float, step: float) -> tuple[np.ndarray, bool]:
    """8-bit RGB, and whether the original was grey."""
    picture = read_picture(file)
    pixels, grey = picture.pixels, picture.grey
    del picture
    if min(pixels.shape[:2]) < 2**halvings:
        raise TooSmall(f"too small: {pixels.shape[1]}x{pixels.shape[0]} cannot be halved {halvings:g} times")
    pixels = halve(pixels, halvings, step)
    return pixels.repeat(3, axis=2) if grey else pixels, grey


def as_captured(file: Path, role: str) -> tuple[np.ndarray, bool]:
    """One side of a pair, at its own depth. An input keeps its one channel, since it may be a mosaic."""
    picture = read_picture(file)
    return picture.rgb() if role == "target" else picture.pixels, picture.grey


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
