"""`jdsr.upscale`: the command, from Python, on files or arrays."""

import os
from pathlib import Path

import numpy as np

from jdsr.api.arguments import PathLike, checked_array, checked_output
from jdsr.files.picture import from_samples
from jdsr.inference.upscale import DEFAULT_MODEL, Upscaler
from jdsr.project.resolve import resolve_model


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
    target = checked_output(source, output, overwrite)
    name = os.fspath(model or DEFAULT_MODEL)
    upscaler = Upscaler(resolve_model(name, network_file), name)
    if isinstance(source, np.ndarray):
        samples = upscaler.upscale_array(from_samples(checked_array(source)), target).samples()
        return samples[..., 0] if source.ndim == 2 else samples
    samples = upscaler.upscale_file(Path(source), target).samples()
    return samples[..., 0] if samples.shape[2] == 1 else samples
