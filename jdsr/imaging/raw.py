"""Opening camera raws, and LibRaw's own development of them. rawpy is imported here alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jdsr.errors import JdsrError
from jdsr.imaging.picture import Picture, check_size, from_samples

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


def postprocess(raw: Any, **options: Any) -> np.ndarray:
    """LibRaw's 16-bit sRGB, with the camera's white balance and neither kind of automatic brightening."""
    fixed = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "output_bps": 16}
    return raw.postprocess(**fixed | {"gamma": SRGB_CURVE} | options)


def read_raw(path: Path) -> Picture:
    with open_raw(path) as raw:
        return from_samples(postprocess(raw))
