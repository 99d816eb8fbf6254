"""`jdsr.develop`: the command, from Python, on files or arrays."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jdsr.api.arguments import PathLike, checked_array, checked_output
from jdsr.camera.mosaic import Encoding, Stated
from jdsr.inference.develop import Developer, default_model
from jdsr.project.resolve import resolve_model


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
    target = checked_output(source, output, overwrite)
    name = os.fspath(model or default_model(stated))
    developer = Developer(resolve_model(name, network_file), name, stated, exposure)
    if isinstance(source, np.ndarray):
        return developer.develop_array(checked_array(source, unit_range=encoding != "linear"), target).pixels
    return developer.develop_file(Path(source), target).pixels
