"""Telling whether some pictures really are a standard test set, whatever their names.

A hash of the pixels would refuse BSD100 from another JPEG decoder. A few measures of each picture accept that,
and still refuse a set that was cropped, resized, blurred, or has a picture changed.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jdsr.imaging.colour import GREY_WEIGHTS

KNOWN = Path(__file__).with_name("benchmarks.json")
MULTIPLE = 4  # both papers' tasks crop to this, and some copies of the sets come so cropped
TOLERANCE = 0.2  # in 8-bit levels


def signature(rgb: np.ndarray, grey: bool) -> list[float]:
    """Height, width, whether the file is grey, each quarter's brightness, and the RMS step between rows."""
    height, width = (length - length % MULTIPLE for length in rgb.shape[:2])
    brightness = rgb[:height, :width] @ GREY_WEIGHTS.astype(np.float32)
    quarters = brightness.reshape(2, height // 2, 2, width // 2).mean(axis=(1, 3), dtype=np.float64).ravel()
    sharpness = np.sqrt(np.square(np.diff(brightness, axis=0)).mean(dtype=np.float64))
    return [height, width, int(grey), *(round(float(value), 2) for value in (*quarters, sharpness))]


def recognise(signatures: Sequence[list[float]]) -> str | None:
    for name, known in json.loads(KNOWN.read_bytes()).items():
        if len(known) == len(signatures):
            alike = np.abs(np.array(known)[:, None] - signatures).max(axis=2) <= TOLERANCE
            if (alike.sum(axis=0) == 1).all() and (alike.sum(axis=1) == 1).all():
                return name
    return None
