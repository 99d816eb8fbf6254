"""`jdsr.develop`: the command, from Python, on files or arrays."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jdsr.api.arguments import PathLike, checked_array, checked_output, warn_of
from jdsr.base.device import on_device
from jdsr.camera.dumps import parse_layout
from jdsr.camera.load import load_mosaic
from jdsr.camera.prepared import Look, Options, prepare
from jdsr.camera.stated import Encoding, Stated
from jdsr.errors import JdsrError
from jdsr.inference.develop import Developer
from jdsr.inference.outputs import output_kind
from jdsr.project.resolve import resolve_model


def develop(
    source: PathLike | np.ndarray,
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    scale: int | None = None,
    look: Look | None = None,
    denoise: float = 1,
    exposure: float = 0,
    cfa: str | None = None,
    encoding: Encoding | None = None,
    black: float | Sequence[float] | None = None,
    white: float | None = None,
    white_balance: Sequence[float] | None = None,
    matrix: Sequence[float] | Sequence[Sequence[float]] | np.ndarray | None = None,
    size: str | tuple[int, int] | None = None,
    packing: str | None = None,
    stride: int | None = None,
    overwrite: bool = False,
    network_file: str | None = None,
    device: str | None = None,
) -> np.ndarray:
    """Develop a camera raw, or a mosaic (a grey picture, a dump or an HW array) whose pattern is `cfa`.

    Returns upright HWC sRGB, by default of twice the size, and writes it to `output`, if given. Raws and linear
    integers give uint16, and other mosaics their own type. A JPEG `output` gives uint8, and a DNG its linear codes.
    The keywords are the options of `jdsr develop`; `size` is (width, height).
    Raises JdsrError for bad input, and warns of what the command would note.
    """
    layout = parse_layout(size, packing, stride)
    stated = Stated(cfa, encoding, _flat(black), white, white_balance, _flat(matrix), layout)
    options, target = Options(exposure, look, scale, denoise), checked_output(source, output, overwrite)
    with on_device(device):
        developer = Developer(
            lambda name: resolve_model(name, network_file), os.fspath(model) if model else None, options
        )
        if not isinstance(source, np.ndarray):
            name, mosaic = os.fspath(source), load_mosaic(Path(source), stated)
        elif layout:
            raise JdsrError("size: describes a headerless file; leave it out for an array")
        else:
            name, mosaic = (
                "the array",
                stated.mosaic("the array", checked_array(source, unit_range=encoding != "linear")),
            )
        developed = developer.develop(prepare(name, mosaic, output_kind(target) if target else None, options), target)
    if target:
        developed.write(target)
    warn_of(source, developed.notes)
    return developed.pixels


def _flat(numbers: object) -> list[float] | None:
    return None if numbers is None else np.ravel(np.array(numbers, float)).tolist()
