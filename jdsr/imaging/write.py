"""Writing pictures, with their depth, alpha and colour profile where the format can hold them."""

from pathlib import Path

import numpy as np
from PIL import Image

from jdsr.atomic import atomic_path
from jdsr.imaging.picture import Picture

JPEG_QUALITY = 95


def write_picture(path: Path, picture: Picture) -> None:
    """Write atomically, in the format that the suffix names."""
    with atomic_path(path) as partial:
        if path.suffix.lower() in (".tif", ".tiff"):
            import tifffile

            tifffile.imwrite(partial, picture.samples(), photometric="minisblack" if picture.grey else "rgb")
        elif path.suffix.lower() == ".png":
            import imagecodecs

            partial.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(picture.samples()), level=1))
        else:
            Image.fromarray(picture.rgb()).save(partial, quality=JPEG_QUALITY)
