"""Opening camera raws, and LibRaw's own development of them. rawpy is imported here alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from jdsr.errors import JdsrError
from jdsr.files.picture import Picture, check_size, from_samples

SRGB_CURVE = (2.4, 12.92)


@contextmanager
def open_raw(path: Path) -> Iterator[Any]:
    """A rawpy.RawPy. LibRaw decodes on first use, so its errors inside the block are reported too."""
    import rawpy

    try:
        # As bytes: LibRaw cannot open a name that is not valid UTF-8.
        with path.open("rb") as file, rawpy.imread(file) as raw:
            check_size(path, raw.sizes.raw_height, raw.sizes.raw_width)
            yield raw
    except rawpy.LibRawFileUnsupportedError:
        raise JdsrError(f"{path}: not a raw that LibRaw knows; convert it to DNG, or upgrade rawpy") from None
    except rawpy.LibRawError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise JdsrError(f"{path}: LibRaw cannot decode it ({cause}); copy it from the camera again") from None


def site_channels(raw: Any) -> np.ndarray:
    """LibRaw's channel for each site of the tile at the picture's top left."""
    # The pattern starts at the sensor's corner, and the picture at the margins.
    return np.roll(raw.raw_pattern, (-raw.sizes.top_margin, -raw.sizes.left_margin), (0, 1))


def black_levels(path: Path, raw: Any) -> list[int]:
    """The level of each of LibRaw's four channels.

    LibRaw 0.22 rounds a DNG's odd margins up, and moves the colour pattern with them but not the black levels.
    """
    levels = np.array(raw.black_level_per_channel)
    if np.shape(raw.raw_pattern) == (2, 2) and (stated := _dng_black(path)) is not None:
        sites = np.roll(stated, (-raw.sizes.top_margin, -raw.sizes.left_margin), (0, 1))
        # On top of LibRaw's least level, which includes the mean of the file's row and column offsets.
        levels[site_channels(raw)] = levels.min() + np.rint(sites - sites.min())
    return levels.tolist()


def _dng_black(path: Path) -> np.ndarray | None:
    """A DNG's 2x2 black levels at the sensor's corner, where it states such a pattern."""
    if path.suffix.lower() != ".dng":
        return None
    try:
        with tifffile.TiffFile(path) as file:
            pages = (page.aspage() for page in (file.pages.first, *(file.pages.first.pages or ())))
            tags = next((page.tags for page in pages if page.photometric == tifffile.PHOTOMETRIC.CFA), None)
            if tags is None or "BlackLevel" not in tags:
                return None
            shape, black = tags.valueof("BlackLevelRepeatDim"), tags["BlackLevel"]
            corner, values = tags.valueof("ActiveArea", (0, 0))[:2], np.ravel(black.value)
    except tifffile.TiffFileError:
        return None  # another kind of raw under this name
    if shape not in ((2, 2), (2, 1), (1, 2)) or black.count != np.prod(shape):
        return None
    if black.dtype == tifffile.DATATYPE.RATIONAL:
        values = values[::2] / values[1::2]
    # By the DNG specification, the pattern starts at the corner of the active area.
    return np.roll(np.broadcast_to(values.reshape(shape), (2, 2)), corner, (0, 1))


def postprocess(raw: Any, black: list[int] | None = None, **options: Any) -> np.ndarray:
    """LibRaw's 16-bit sRGB, with the camera's white balance and neither kind of automatic brightening."""
    fixed: dict[str, Any] = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "output_bps": 16}
    if black not in (None, raw.black_level_per_channel):
        fixed |= {"user_black": 0, "user_cblack": black}
    return raw.postprocess(**fixed | {"gamma": SRGB_CURVE} | options)


def read_raw(path: Path) -> Picture:
    with open_raw(path) as raw:
        return from_samples(postprocess(raw, black_levels(path, raw)))
