"""Any file that `develop` takes, as a `Mosaic`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jdsr.camera.dumps import ARRAY_SUFFIXES, HEADERLESS_SUFFIXES, read_headerless, read_npy, read_pgm
from jdsr.camera.mosaic import Mosaic
from jdsr.camera.sensor import read_sensor
from jdsr.camera.stated import Stated
from jdsr.errors import JdsrError
from jdsr.files.picture import MORE_FRAMES
from jdsr.files.raw import open_raw
from jdsr.files.read import PICTURE_SUFFIXES, is_raw, read_picture, reading
from jdsr.imaging.colour import to_float


def is_wanted(path: Path, stated: Stated) -> bool:
    """Which of a folder's files these options are for. Cameras put a JPEG beside each raw."""
    if stated.layout:
        return path.suffix.lower() in HEADERLESS_SUFFIXES
    return path.suffix.lower() in PICTURE_SUFFIXES | ARRAY_SUFFIXES if stated.cfa else is_raw(path)


def load_mosaic(path: Path, stated: Stated) -> Mosaic:
    with reading(path):
        if is_raw(path) and not stated.cfa:
            return stated.applied_to(path, read_sensor(path))
        codes, top, notes = _read_codes(path, stated)
    return replace(stated.mosaic(path, np.atleast_3d(codes), top), notes=notes)


def _read_codes(path: Path, stated: Stated) -> tuple[np.ndarray, int | None, tuple[str, ...]]:
    """As they are stored, since levels are stated in the file's own codes; the largest that it can hold; notes."""
    suffix = path.suffix.lower()
    if stated.layout:
        return *read_headerless(path, stated.layout), ()
    if suffix == ".pgm":
        codes, top, has_more = read_pgm(path)
        return codes, top, (MORE_FRAMES,) * has_more
    if suffix == ".npy":
        codes = read_npy(path)
        if codes.dtype.kind == "f" and stated.encoding == "srgb" and not -0.5 <= codes.min() <= codes.max() <= 1.5:
            raise JdsrError(f"{path}: its values run from {codes.min():g} to {codes.max():g}; give floats from 0 to 1")
        return codes, None, ()
    if is_raw(path):
        with open_raw(path):  # which asks for the size of a dump
            raise JdsrError(f"{path}: a camera raw, which states its own pattern; leave out --cfa")
    if suffix in HEADERLESS_SUFFIXES:
        raise JdsrError(f"{path}: a dump without a header; add --size WIDTHxHEIGHT and --cfa PATTERN")
    picture = read_picture(path)
    if not picture.stored_bits:
        return picture.pixels, None, picture.notes
    top = 2**picture.stored_bits - 1
    return np.rint(to_float(picture.pixels) * top).astype(picture.pixels.dtype), top, picture.notes
