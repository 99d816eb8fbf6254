"""Decoding PNG, JPEG, WebP and BMP, and the first picture of a TIFF in any layout and at any depth up to 16 bits."""

import logging
from pathlib import Path

import numpy as np
import tifffile
from PIL import BmpImagePlugin, ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from tifffile import EXTRASAMPLE, PHOTOMETRIC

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

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
COLOUR_SAMPLES: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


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


def read_tiff(path: Path) -> Picture:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        check_size(path, page.imagelength, page.imagewidth)
        _check_kind(path, page)
        planes = page.asarray(squeeze=False)[:, 0]  # planes, rows, columns, samples
        stored: np.ndarray = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        colours = _colours(page, stored[..., : COLOUR_SAMPLES[page.photometric]])
        for place, kind in enumerate(page.extrasamples, COLOUR_SAMPLES[page.photometric]):
            if kind != EXTRASAMPLE.UNSPECIFIED:
                alpha = _stretch(stored[..., place : place + 1], page.bitspersample, colours.dtype)
                colours = np.dstack([_divide(colours, alpha) if kind == EXTRASAMPLE.ASSOCALPHA else colours, alpha])
                break
        stretched = page.bitspersample not in (8, 16) and page.photometric != PHOTOMETRIC.PALETTE
        colours = upright(colours, page.tags.valueof("Orientation"))
        return from_samples(colours, page.iccprofile, page.bitspersample if stretched else None)


def _check_kind(path: Path, page: tifffile.TiffPage) -> None:
    if page.is_dng or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise JdsrError(f"{path}: a camera raw under another name; rename it to end in .dng")
    # Only the JPEG codec turns YCbCr into RGB.
    if page.photometric not in COLOUR_SAMPLES or (page.photometric == PHOTOMETRIC.YCBCR and not _is_jpeg(page)):
        space = getattr(page.photometric, "name", page.photometric)
        raise JdsrError(f"{path}: a TIFF in the colour space {space}; export it as RGB")
    if page.dtype not in (bool, np.uint8, np.uint16) or not isinstance(page.bitspersample, int):
        raise JdsrError(f"{path}: a TIFF of {page.dtype} samples; export it with 8 or 16 bits, unsigned")
    if page.imagedepth > 1 or page.samplesperpixel > 8:
        raise JdsrError(f"{path}: a stack of many layers or bands; export one picture from it")


def _is_jpeg(page: tifffile.TiffPage) -> bool:
    return page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)


def _colours(page: tifffile.TiffPage, stored: np.ndarray) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE:
        assert page.colormap is not None, "the palette is missing"
        palette = page.colormap.T
        # Palettes always have 16 bits, which mostly hold 8-bit colours: shifted, or repeated in both bytes.
        if not (palette % 256).any() or not (palette % 257).any():
            palette = (palette >> 8).astype(np.uint8)
        return palette[stored[..., 0].astype(np.uint16)]
    colours = _stretch(stored, page.bitspersample, np.dtype(np.uint8 if page.bitspersample <= 8 else np.uint16))
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return cmyk_to_rgb(colours, page.iccprofile)
    return ~colours if page.photometric == PHOTOMETRIC.MINISWHITE else colours


def _stretch(stored: np.ndarray, bits: int, dtype: np.dtype) -> np.ndarray:
    """Samples of `bits` bits over the whole range of `dtype`."""
    if bits == 8 * dtype.itemsize:
        return stored
    return np.linspace(0, np.iinfo(dtype).max, 2**bits).round().astype(dtype)[stored.astype(np.uint16)]


def _divide(multiplied: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    top = np.iinfo(multiplied.dtype).max
    straight = (multiplied.astype(np.uint32) * top + alpha // 2) // np.maximum(alpha, 1)
    return np.minimum(straight, top).astype(multiplied.dtype)
