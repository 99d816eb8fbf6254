"""The arguments that `jdsr.develop` and `jdsr.upscale` share."""

import os
from pathlib import Path

import numpy as np

from jdsr.errors import JdsrError
from jdsr.files.picture import check_size
from jdsr.inference.outputs import check_output

PathLike = str | os.PathLike[str]


def checked_output(source: PathLike | np.ndarray, output: PathLike | None, overwrite: bool) -> Path | None:
    if output is None:
        return None
    check_output(Path(output), None if isinstance(source, np.ndarray) else Path(source), overwrite)
    return Path(output)


def checked_array(array: np.ndarray, unit_range: bool = True) -> np.ndarray:
    """The array as HWC of a type that the package works on."""
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise JdsrError(f"the array: its shape is {array.shape}; give (height, width) or (height, width, 1 to 4)")
    check_size("the array", *array.shape[:2])
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return np.atleast_3d(array.astype(array.dtype.type, copy=False))  # in this machine's byte order
    if array.dtype.kind != "f":
        raise JdsrError(f"the array: its type is {array.dtype}; give uint8, uint16 or floats")
    # Resampling overshoots a little; values such as 255 are on another scale.
    if not np.isfinite(array).all() or (unit_range and not -0.5 <= array.min() <= array.max() <= 1.5):
        raise JdsrError(f"the array: its values run from {array.min():g} to {array.max():g}; give floats from 0 to 1")
    return np.atleast_3d(array.astype(np.float32))
