"""`jdsr.develop` and `jdsr.upscale`: the two commands, from Python, on files or arrays."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jdsr.camera.mosaic import Encoding, Stated
from jdsr.errors import JdsrError
from jdsr.files.picture import check_size, from_samples
from jdsr.inference.develop import Developer, default_model
from jdsr.inference.outputs import check_output
from jdsr.inference.upscale import DEFAULT_MODEL, Upscaler
from jdsr.project.resolve import resolve_model

PathLike = str | os.PathLike[str]


def develop(
    source: PathLike | np.ndarray,
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    cfa: str | None = None,
    encoding: Encoding | None = None,
    black: float | Sequence[float] | None = None,
    white: float | None = None,
    white_balance: Sequence[float] | None = None,
    exposure: float = 0,
    overwrite: bool = False,
    network_file: str | None = None,
) -> np.ndarray:
    """Develop a camera raw, or a mosaic (a grey picture or an HW array) whose pattern is `cfa`, to twice the size.

    Returns upright HWC sRGB and writes it to `output`, if given. Raws and linear integers give uint16, and other
    mosaics their own type; a JPEG `output` gives uint8. The keywords are the options of `jdsr develop`.
    Raises JdsrError for bad input.
    """
    stated = Stated(cfa, encoding, None if black is None else np.ravel(black).tolist(), white, white_balance)
    target = _target(source, output, overwrite)
    name = os.fspath(model or default_model(stated))
    developer = Developer(resolve_model(name, network_file), name, stated, exposure)
    if isinstance(source, np.ndarray):
        return developer.develop_array(_checked(source, unit_range=encoding != "linear"), target).pixels
    return developer.develop_file(Path(source), target).pixels


def upscale(
    source: PathLike | np.ndarray,
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    overwrite: bool = False,
    network_file: str | None = None,
) -> np.ndarray:
    """Enlarge a picture file or an array four times (or by the `model`'s scale), and write it to `output`, if given.

    Arrays, given and returned, are HW grey or HWC with alpha last: uint8, uint16, or floats from 0 to 1.
    The result has the source's channels and type; floats become float32. Raises JdsrError for bad input.
    """
    target = _target(source, output, overwrite)
    name = os.fspath(model or DEFAULT_MODEL)
    upscaler = Upscaler(resolve_model(name, network_file), name)
    if isinstance(source, np.ndarray):
        samples = upscaler.upscale_array(from_samples(_checked(source)), target).samples()
        return samples[..., 0] if source.ndim == 2 else samples
    samples = upscaler.upscale_file(Path(source), target).samples()
    return samples[..., 0] if samples.shape[2] == 1 else samples


def _target(source: PathLike | np.ndarray, output: PathLike | None, overwrite: bool) -> Path | None:
    if output is None:
        return None
    check_output(Path(output), None if isinstance(source, np.ndarray) else Path(source), overwrite)
    return Path(output)


def _checked(array: np.ndarray, unit_range: bool = True) -> np.ndarray:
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
