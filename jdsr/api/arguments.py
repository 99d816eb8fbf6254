"""What `jdsr.develop` and `jdsr.upscale` share: their arguments, and living in another program's process."""

import os
import warnings
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from jdsr.errors import JdsrError
from jdsr.files.picture import check_size
from jdsr.inference.outputs import check_output

PathLike = str | os.PathLike[str]


def _use_one_thread() -> None:
    """OpenMP's threads do not survive a fork, and a child that waits for them hangs. Torch's DataLoader does so too."""
    torch.set_num_threads(1)
    threadpool_limits(1, user_api="openmp")  # LibRaw brings a copy of its own


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_use_one_thread)


def checked_output(source: PathLike | np.ndarray, output: PathLike | None, overwrite: bool) -> Path | None:
    if output is None:
        return None
    check_output(Path(output), None if isinstance(source, np.ndarray) else Path(source), overwrite)
    return Path(output)


def warn_of(source: PathLike | np.ndarray, notes: tuple[str, ...]) -> None:
    for note in notes:
        warnings.warn(f"{'the array' if isinstance(source, np.ndarray) else source}: {note}", stacklevel=3)


def checked_array(array: np.ndarray, unit_range: bool = True) -> np.ndarray:
    """The array as HWC of a type that the package works on."""
    if np.ma.is_masked(array):
        raise JdsrError("the array: some of its values are masked; fill them, as with array.filled(0)")
    array = np.asarray(array)  # a subclass may hide values from the checks below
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
