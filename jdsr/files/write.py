"""Writing pictures with their depth, alpha, colour profile and shot data, and knowing our own files again."""

import io
import struct
import warnings
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags, Image, JpegImagePlugin

from jdsr.base.atomic import atomic_path
from jdsr.errors import JdsrError
from jdsr.files.exif import exif_block, resolution
from jdsr.files.picture import Picture, from_samples
from jdsr.files.picture import Shot as Shot
from jdsr.files.profiles import PROFILE_DATE, is_srgb
from jdsr.files.profiles import srgb_profile as srgb_profile
from jdsr.files.tiff import TIFF_STARTS, write_tiff
from jdsr.imaging.colour import quantise, to_float, to_uint8

FORMATS = {".png": "png", ".tif": "tif", ".tiff": "tif", ".jpg": "jpg", ".jpeg": "jpg"}
LONGEST_SIDE = {"jpg": 65_500, "png": 1_000_000, "tif": 2**32 - 1}
JPEG_QUALITY = 95
STRIP_ROWS = 64
PNG_HEADER_BYTES = 33
PNG_FILTER_UP = b"\2"

# A result names its maker in the Software tag. Results of 0.2.0 do not say which command made them.
DEVELOP, UPSCALE, EITHER_COMMAND = "jdsr develop", "jdsr upscale", "jdsr"
SOFTWARE = ExifTags.Base.Software


class CheckedFile(io.BufferedRandom):
    """Hides its descriptor. Given one, Pillow and NumPy write to it directly, and miss a disk that fills at the end."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path), "w+"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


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
    """Write atomically, in the format that the suffix names. JPEG has 8 bits; elsewhere floats become 16.

    Only `shot` is written as EXIF, and not the picture's own, which may hold a position.
    """
    check_writable(path, max(picture.pixels.shape[:2]), picture.alpha is not None)
    write = {"png": _write_png, "tif": write_tiff, "jpg": _write_jpeg}[format_of(path)]
    if picture.pixels.dtype.kind == "f":
        picture = replace(from_samples(quantise(picture.samples(), np.uint16), picture.icc), hdr=picture.hdr)
    with atomic_path(path) as partial, CheckedFile(partial) as file:
        write(file, picture, shot or {})


def made_by(path: Path) -> str | None:
    """The command that wrote this picture. None for anyone else's file, and wherever there is doubt."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            software: str | None
            start = file.read(4)
            file.seek(0)
            if start in TIFF_STARTS:
                with tifffile.TiffFile(file) as tiff:
                    software = tiff.pages.first.software
            else:
                software = _png_software(file) if start == b"\x89PNG" else _jpeg_software(file)
    except Exception:  # decoders meet damage and other formats with errors of every type
        return None
    return software if software in (DEVELOP, UPSCALE, EITHER_COMMAND) else None


def _png_software(file: BinaryIO) -> str | None:
    """0.2.0 left no mark in a PNG, but its encoder's rare settings give the very same bytes again."""
    import imagecodecs

    file.seek(PNG_HEADER_BYTES)
    exif = Image.Exif()
    while True:
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind not in (b"cICP", b"iCCP", b"pHYs", b"eXIf"):
            break
        content = file.read(length + 4)[:-4]
        if kind == b"eXIf":
            exif.load(content)
    if SOFTWARE in exif or kind != b"IDAT":
        return exif.get(SOFTWARE)
    pixels_at = file.tell() - 8
    # The first row's filter rules out nearly every other PNG without decoding it.
    if zlib.decompressobj().decompress(file.read(min(length, 1024)), 1) != PNG_FILTER_UP:
        return None
    file.seek(0)
    whole = file.read()
    again = _encode_png(imagecodecs.png_decode(whole))
    return EITHER_COMMAND if memoryview(whole)[pixels_at:] == again[PNG_HEADER_BYTES:] else None


def _jpeg_software(file: BinaryIO) -> str | None:
    """0.2.0 left no mark in a JPEG. Those that it developed have both our dated profile and our quality."""
    image = JpegImagePlugin.JpegImageFile(file)
    if software := image.getexif().get(SOFTWARE):
        return software
    if (image.info.get("icc_profile") or b"")[24:36] != PROFILE_DATE or JpegImagePlugin.get_sampling(image) != 0:
        return None
    sample = io.BytesIO()
    Image.new("RGB", (1, 1)).save(sample, "JPEG", quality=JPEG_QUALITY)
    sample.seek(0)
    return EITHER_COMMAND if image.quantization == JpegImagePlugin.JpegImageFile(sample).quantization else None


def _write_png(file: BinaryIO, picture: Picture, shot: Shot) -> None:
    encoded = _encode_png(_flat_if_grey(picture.samples()))
    file.write(encoded[:PNG_HEADER_BYTES])
    if picture.hdr:
        file.write(_png_chunk(b"cICP", picture.hdr))
    if picture.icc:
        file.write(_png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.icc)))
    if dpi := resolution(shot):
        file.write(_png_chunk(b"pHYs", struct.pack(">IIB", *(round(each / 0.0254) for each in dpi), 1)))
    if shot:
        file.write(_png_chunk(b"eXIf", exif_block(shot, picture, is_srgb(picture.icc), is_jpeg=False)))
    file.write(encoded[PNG_HEADER_BYTES:])


def _encode_png(samples: np.ndarray) -> Any:
    import imagecodecs

    samples = np.ascontiguousarray(samples)
    # Into a buffer of our own, of which only the used part takes memory; the encoder would copy its own.
    buffer: Any = np.empty(samples.nbytes * 9 // 8 + 2 * len(samples) + 4096, np.uint8).data
    return imagecodecs.png_encode(
        samples, level=1, strategy=imagecodecs.PNG.STRATEGY.RLE, filter=imagecodecs.PNG.FILTER.UP, out=buffer
    )


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _write_jpeg(file: BinaryIO, picture: Picture, shot: Shot) -> None:
    height, width, _ = picture.pixels.shape
    image = Image.new("L" if picture.grey else "RGB", (width, height))
    for top in range(0, height, STRIP_ROWS):
        strip = _flat_if_grey(picture.pixels[top : top + STRIP_ROWS])
        image.paste(Image.fromarray(strip if strip.dtype == np.uint8 else to_uint8(to_float(strip))), (0, top))
    exif = b"Exif\0\0" + exif_block(shot, picture, is_srgb(picture.icc), is_jpeg=True) if shot else b""
    dpi = resolution(shot) or (0, 0)
    image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0, icc_profile=picture.icc, exif=exif, dpi=dpi)


def _flat_if_grey(samples: np.ndarray) -> np.ndarray:
    return samples[..., 0] if samples.shape[2] == 1 else samples
