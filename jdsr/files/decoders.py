"""An opener for each kind of file. Those that need little more than Pillow are here; each gives a `Stored`."""

import logging
import re
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TgaImagePlugin,
    WebPImagePlugin,
)

from jdsr.errors import JdsrError
from jdsr.files.exif import DAMAGE, load_exif, read_shot, says_adobe_rgb
from jdsr.files.heif import open_avif, open_heif
from jdsr.files.jpeg import decode_jpeg
from jdsr.files.jxl import open_jxl
from jdsr.files.picture import Stored, cmyk_to_rgb, stretch
from jdsr.files.profiles import ADOBE_GAMMA, ADOBE_RGB, SRGB, coded_profile, hdr_codes, make_profile
from jdsr.files.tiff import open_tiff

# Pillow refuses a whole PNG for one compressed chunk above 1 MB, and editors' XMP and colour profiles get larger.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
# libpng warns of harmless things, such as every interlaced file, and names no file. Real damage raises.
logging.getLogger("imagecodecs").addFilter(lambda record: not record.getMessage().startswith("PNG warning"))

PNG_GREYS = (0, 4)  # of its colour types
MP_ENTRIES, MP_FRAME = 0xB002, 2  # a tag with 16 bytes for each picture; the high byte of a frame's type

_lifting_limit = threading.Lock()


def _open_by_pillow(plugin: type[ImageFile.ImageFile], path: Path, file: BinaryIO) -> Stored:
    return _stored(_header(plugin, file))


def _header(plugin: type[ImageFile.ImageFile], file: BinaryIO) -> ImageFile.ImageFile:
    """Pillow's size limit lies below some cameras' pictures, and we have our own. It is global, so it is put back."""
    with _lifting_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return plugin(file)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _stored(image: ImageFile.ImageFile) -> Stored:
    try:
        exif = ImageFile.ImageFile.getexif(image)  # the base class's method: PNG's own would decode the picture
    except DAMAGE:
        exif = Image.Exif()
    icc = image.info.get("icc_profile")
    if not icc and image.format == "JPEG" and says_adobe_rgb(exif):
        icc = make_profile(ADOBE_RGB, gamma=ADOBE_GAMMA)
    # Where a JPEG states no resolution, Pillow makes one up.
    dpi = image.info.get("dpi") if image.format != "JPEG" or image.info.get("jfif_unit") else None
    return Stored(
        image.height,
        image.width,
        partial(_samples, image),
        icc=icc,
        orientation=exif.get(ExifTags.Base.Orientation),
        shot=read_shot(exif, dpi),
        has_more=getattr(image, "is_animated", False),
    )


def _samples(image: Image.Image) -> np.ndarray:
    if image.mode == "CMYK":
        return cmyk_to_rgb(np.array(image), image.info.get("icc_profile"))
    if image.mode in ("L", "LA", "RGB", "RGBA") and "transparency" not in image.info:
        return np.array(image)
    return np.array(image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB"))


def _open_jpeg(path: Path, file: BinaryIO) -> Stored:
    image = _header(JpegImagePlugin.JpegImageFile, file)
    return replace(
        _stored(image),
        decode=lambda: decode_jpeg(_whole(file), image.mode, partial(_samples, image)),
        has_more=_has_more_views(image.info.get("mp")),
    )


def _has_more_views(index: bytes | None) -> bool:
    """As a stereo MPO does. Ordinary JPEGs list their previews and gain maps in the same index, as other types."""
    entries = load_exif(index).get(MP_ENTRIES)
    return isinstance(entries, bytes) and MP_FRAME in entries[2 if index and index[:2] == b"II" else 1 :: 16]


def _open_png(path: Path, file: BinaryIO) -> Stored:
    import imagecodecs  # Pillow cuts 16-bit colour to 8 bits

    image = PngImagePlugin.PngImageFile(file)
    stored, chunks = _stored(image), dict(_png_chunks(file, b"IHDR", b"cICP", b"eXIf"))
    bits, grey = max(chunks[b"IHDR"][8], 8), chunks[b"IHDR"][9] in PNG_GREYS
    stored = replace(stored, decode=lambda: imagecodecs.png_decode(_whole(file)), bits=bits)
    if b"eXIf" in chunks:  # Pillow sees it only before the pixels
        stored = replace(stored, shot=read_shot(load_exif(chunks[b"eXIf"]), image.info.get("dpi")))
    # In the standard's order of precedence.
    if b"cICP" in chunks:
        primaries, curve, _, full_range = chunks[b"cICP"]
        icc = coded_profile(path, primaries, curve, grey, bool(full_range))
        return replace(stored, icc=icc, hdr=hdr_codes(primaries, curve, bool(full_range)))
    if stored.icc or "srgb" in image.info:
        return stored
    xy, gamma = image.info.get("chromaticity", SRGB), 1 / (image.info.get("gamma") or 1 / 2.2)
    xy = xy if len(xy) == len(SRGB) and min(xy[1::2]) > 0 else SRGB
    # Many programs write a gamma of 2.2 and mean sRGB.
    means_srgb = abs(gamma - 2.2) < 0.05 and (grey or np.allclose(xy, SRGB, atol=0.002))
    return stored if means_srgb else replace(stored, icc=make_profile(xy, gamma=gamma, grey=grey))


def _png_chunks(file: BinaryIO, *wanted: bytes) -> Iterator[tuple[bytes, bytes]]:
    file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:].isalpha() and header[4:] != b"IEND":
        length, kind = struct.unpack(">I4s", header)
        end = file.tell() + length + 4
        if kind in wanted:
            yield kind, file.read(length)
        file.seek(end)


def _open_pnm(path: Path, file: BinaryIO) -> Stored:
    image = PpmImagePlugin.PpmImageFile(file)
    file.seek(0)
    header = re.sub(rb"#[^\r\n]*", b"", file.read(image.tile[0].offset)).split()
    white = 255 if image.mode == "1" else int(header[3])
    file.seek(image.tile[0].offset + image.height * image.width * len(image.getbands()) * (1 if white <= 255 else 2))
    has_more = header[0] in (b"P5", b"P6") and file.read(2) == header[0]  # video tools write one after another
    stored = replace(_stored(image), has_more=has_more)
    if white <= 255:
        return stored

    def decode() -> np.ndarray:
        import cv2  # Pillow cuts deep colour to 8 bits

        samples = cv2.imdecode(np.frombuffer(_whole(file), np.uint8), cv2.IMREAD_UNCHANGED)
        if samples is None:
            raise ValueError("it holds too few samples")
        return stretch(np.atleast_3d(samples)[..., ::-1], white)

    return replace(stored, decode=decode, bits=white.bit_length())


def _open_jp2(path: Path, file: BinaryIO) -> Stored:
    import imagecodecs  # Pillow cuts deep colour to 8 bits

    image, content = Jpeg2KImagePlugin.Jpeg2KImageFile(file), _whole(file)
    # The first component's depth, less one, follows the markers SOC and SIZ. Its top bit marks signed samples.
    bits = content[content.index(b"\xff\x4f\xff\x51") + 42] + 1
    if bits > 16 or image.mode == "CMYK":
        raise JdsrError(f"{path}: signed, CMYK or deeper than 16 bits; export it as RGB with 8 or 16 bits")
    bits = 8 if image.mode.startswith("P") else bits
    # The decoder applies a profile itself, and gives sRGB.
    return replace(
        _stored(image), decode=lambda: stretch(imagecodecs.jpeg2k_decode(content), 2**bits - 1), bits=bits, icc=None
    )


def _whole(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


OPENERS: dict[str, Callable[[Path, BinaryIO], Stored]] = {
    "png": _open_png,
    "jpeg": _open_jpeg,
    "tiff": open_tiff,
    "webp": partial(_open_by_pillow, WebPImagePlugin.WebPImageFile),
    "bmp": partial(_open_by_pillow, BmpImagePlugin.BmpImageFile),
    "gif": partial(_open_by_pillow, GifImagePlugin.GifImageFile),
    "tga": partial(_open_by_pillow, TgaImagePlugin.TgaImageFile),
    "pnm": _open_pnm,
    "jp2": _open_jp2,
    "heif": open_heif,
    "avif": open_avif,
    "jxl": partial(open_jxl, _open_jpeg),
}
