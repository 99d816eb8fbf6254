"""Reading PNG, JPEG, WebP and BMP."""

import logging
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from jdsr.errors import JdsrError
from jdsr.files.picture import Picture, check_size, cmyk_to_rgb, from_samples, upright

# Not Image.open, whose size limit is a global setting and lies below some cameras' pictures.
DECODERS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"RIFF": WebPImagePlugin.WebPImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
# Pillow refuses a whole PNG for one compressed chunk above 1 MB, and editors' XMP and colour profiles get larger.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
# libpng warns of harmless things, such as every interlaced file, and names no file. Real damage raises.
logging.getLogger("imagecodecs").addFilter(lambda record: not record.getMessage().startswith("PNG warning"))


def read_bitmap(path: Path, start: bytes) -> Picture:
    """`start` is the file's first bytes."""
    decoder = next((decoder for signature, decoder in DECODERS.items() if start.startswith(signature)), None)
    if decoder is None:
        cause = "not a picture that jdsr reads" if start else "empty"
        raise JdsrError(f"{path}: {cause}; use PNG, JPEG, WebP, BMP, TIFF or a camera raw")
    with decoder(path) as image:
        check_size(path, image.height, image.width)
        icc = image.info.get("icc_profile")
        if image.format == "PNG":
            import imagecodecs  # Pillow cuts 16-bit colour to 8 bits

            samples = imagecodecs.png_decode(path.read_bytes())
        elif image.mode == "CMYK":
            samples = cmyk_to_rgb(np.array(image), icc)
        elif image.mode in ("L", "RGB", "RGBA"):
            samples = np.array(image)
        else:
            samples = np.array(image.convert("L" if image.mode == "1" else "RGB"))
        return from_samples(upright(samples, _orientation(image)), icc)


def _orientation(image: ImageFile.ImageFile) -> object:
    try:
        # The base class's method: PNG's own would decode the picture once more.
        return ImageFile.ImageFile.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError):
        return None  # viewers show a picture whose EXIF is damaged as it is stored
