"""Writing pictures, with their depth, alpha, colour profile and shot data wherever the format can hold them."""

import struct
import zlib
from fractions import Fraction
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from jdsr.base.atomic import atomic_path
from jdsr.errors import JdsrError
from jdsr.files.picture import Picture, from_samples
from jdsr.imaging.colour import quantise, to_float, to_uint8

FORMATS = {".png": "png", ".tif": "tif", ".tiff": "tif", ".jpg": "jpg", ".jpeg": "jpg"}
LONGEST_SIDE = {"jpg": 65_500, "png": 1_000_000, "tif": 2**32 - 1}
JPEG_QUALITY = 95
STRIP_ROWS = 64
PNG_HEADER_BYTES = 33

Shot = dict[ExifTags.Base, str | int | float]


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise JdsrError(f"{path}: not a format that jdsr writes; end the name in .png, .tif or .jpg")
    return FORMATS[path.suffix.lower()]


def check_writable(path: Path, longest_side: int, alpha: bool) -> None:
    """Refuse what the format cannot hold. Callers with long work ahead ask before they start."""
    kind = format_of(path)
    if longest_side > LONGEST_SIDE[kind]:
        raise JdsrError(f"{path}: {kind} holds at most {LONGEST_SIDE[kind]} pixels a side; write tif")
    if alpha and kind == "jpg":
        raise JdsrError(f"{path}: jpg cannot hold the picture's transparency; write png or tif")


def write_picture(path: Path, picture: Picture, shot: Shot | None = None) -> None:
    """Write atomically, in the format that the suffix names. JPEG has 8 bits; elsewhere floats become 16."""
    check_writable(path, max(picture.pixels.shape[:2]), picture.alpha is not None)
    write = {"png": _write_png, "tif": _write_tiff, "jpg": _write_jpeg}[format_of(path)]
    if picture.pixels.dtype.kind == "f":
        picture = from_samples(quantise(picture.samples(), np.uint16), picture.icc)
    with atomic_path(path) as partial:
        write(partial, picture, shot or {})


def srgb_profile() -> bytes:
    profile = imagecodecs.cms_profile("srgb")
    # A fixed creation date, so that equal pictures give equal files.
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]


def _write_tiff(path: Path, picture: Picture, shot: Shot) -> None:
    import tifffile

    # Uncompressed: deflate takes seconds on 16-bit pictures and saves little.
    tifffile.imwrite(
        path,
        _flat_if_grey(picture.samples()),
        photometric="minisblack" if picture.grey else "rgb",
        extrasamples=None if picture.alpha is None else ["unassalpha"],
        rowsperstrip=STRIP_ROWS,
        iccprofile=picture.icc,
        extratags=[_tiff_tag(tag, value) for tag, value in shot.items()],
        software="jdsr",
        metadata=None,
    )


def _tiff_tag(tag: int, value: str | int | float) -> tuple[int, str, int, object, bool]:
    """Shot data goes in the picture's own directory, where TIFF/EP puts it."""
    if isinstance(value, float):
        return tag, "2I", 1, Fraction(value).limit_denominator(100_000).as_integer_ratio(), True
    return (tag, "s", 0, value.encode(), True) if isinstance(value, str) else (tag, "H", 1, value, True)


def _write_png(path: Path, picture: Picture, shot: Shot) -> None:
    samples = np.ascontiguousarray(_flat_if_grey(picture.samples()))
    # Into a buffer of our own, of which only the used part takes memory; the encoder would copy its own.
    buffer: Any = np.empty(samples.nbytes * 9 // 8 + 2 * len(samples) + 4096, np.uint8).data
    encoded = imagecodecs.png_encode(
        samples, level=1, strategy=imagecodecs.PNG.STRATEGY.RLE, filter=imagecodecs.PNG.FILTER.UP, out=buffer
    )
    with path.open("wb") as file:
        file.write(encoded[:PNG_HEADER_BYTES])
        if picture.icc:
            file.write(_png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.icc)))
        if shot:
            file.write(_png_chunk(b"eXIf", _exif(shot).removeprefix(b"Exif\0\0")))
        file.write(encoded[PNG_HEADER_BYTES:])


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _write_jpeg(path: Path, picture: Picture, shot: Shot) -> None:
    height, width, _ = picture.pixels.shape
    image = Image.new("L" if picture.grey else "RGB", (width, height))
    for top in range(0, height, STRIP_ROWS):
        strip = _flat_if_grey(picture.pixels[top : top + STRIP_ROWS])
        image.paste(Image.fromarray(strip if strip.dtype == np.uint8 else to_uint8(to_float(strip))), (0, top))
    image.save(path, quality=JPEG_QUALITY, subsampling=0, icc_profile=picture.icc, exif=_exif(shot) if shot else b"")


def _exif(shot: Shot) -> bytes:
    exif = Image.Exif()
    for tag, value in shot.items():
        # EXIF keeps the tags that it added to TIFF in a directory of their own.
        directory = exif.get_ifd(ExifTags.IFD.Exif) if tag >= ExifTags.Base.ExposureTime else exif
        directory[tag] = value.encode() if isinstance(value, str) else value  # Pillow would turn accents into ?
    return exif.tobytes()


def _flat_if_grey(samples: np.ndarray) -> np.ndarray:
    return samples[..., 0] if samples.shape[2] == 1 else samples
