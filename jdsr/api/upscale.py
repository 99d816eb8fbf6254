"""`jdsr.upscale`: the command, from Python, on files or arrays."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from jdsr.api.arguments import PathLike, checked_array, checked_output, warn_of
from jdsr.base.device import on_device
from jdsr.files.picture import from_samples
from jdsr.inference.sizes import Size
from jdsr.inference.upscale import Upscaler
from jdsr.project.resolve import resolve_model


def upscale(
    source: PathLike | np.ndarray,
    output: PathLike | None = None,
    *,
    scale: int | None = None,
    width: int | None = None,
    model: PathLike | None = None,
    keep_position: bool = False,
    overwrite: bool = False,
    network_file: str | None = None,
    device: str | None = None,
) -> np.ndarray:
    """Enlarge a picture file or an array, and write it to `output`, if given.

    The keywords are the options of `jdsr upscale`: by default it enlarges four times, or by the `model`'s scale.
    Arrays, given and returned, are HW grey or HWC with alpha last: uint8, uint16, or floats from 0 to 1.
    The result has the source's channels, type and colour space; floats become float32.
    Raises JdsrError for bad input, and warns of what the command would note.
    """
    size, target = Size(scale, width), checked_output(source, output, overwrite)
    name = os.fspath(model) if model else None
    with on_device(device):
        upscaler = Upscaler(partial(resolve_model, network_file=network_file), name, size, keep_position)
        if isinstance(source, np.ndarray):
            result = upscaler.upscale_array(from_samples(checked_array(source)), target)
        else:
            result = upscaler.upscale_file(Path(source), target)
    warn_of(source, result.notes)
    samples = result.samples()
    is_flat = source.ndim == 2 if isinstance(source, np.ndarray) else samples.shape[2] == 1
    return samples[..., 0] if is_flat else samples
