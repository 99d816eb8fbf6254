"""TIFF: reading the picture in any layout and at any depth up to 16 bits, and writing one with its EXIF."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffTags import ASCII, RATIONAL, SIGNED_RATIONAL
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from jdsr.errors import JdsrError
from jdsr.files.exif import (
    DAMAGE,
    directories,
    encode_directory,
    read_shot,
    resolution,
    says_adobe_rgb,
    stored_form,
    type_of,
)
from jdsr.files.picture import Picture, Shot, Stored, cmyk_to_rgb, stretch, without_multiplied_alpha
from jdsr.files.profiles import ADOBE_GAMMA, ADOBE_RGB, is_srgb, make_profile

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
COLOUR_SAMPLES: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
MOST_PAGES = 64  # that are looked at; a stack may have thousands
CLASSIC_BYTES = 2**32 * 2 // 3  # LZW can make noise half as large again. Past this it is a BigTIFF, which fewer read
WRITTEN_BY_TIFFFILE = (Base.Software, Base.XResolution, Base.YResolution, Base.ResolutionUnit)


def open_tiff(path: Path, file: BinaryIO) -> Stored:
    exif = _exif(file)
    file.seek(0)
    tiff = tifffile.TiffFile(file)
    first, (page, *others) = tiff.pages.first, _pictures(tiff)
    _check_kind(path, first, page)
    shot = read_shot(exif)
    if first.is_shaped or first.is_imagej or first.is_ome:  # there it describes the array
        shot.pop(Base.ImageDescription, None)
    icc = page.iccprofile or first.iccprofile
    return Stored(
        page.imagelength,
        page.imagewidth,
        lambda: _samples(page),
        8 if page.photometric == PHOTOMETRIC.PALETTE else page.bitspersample,
        icc or (make_profile(ADOBE_RGB, gamma=ADOBE_GAMMA) if says_adobe_rgb(exif) else None),
        orientation=page.tags.valueof("Orientation", first.tags.valueof("Orientation")),
        shot=shot,
        has_more=bool(others),
        follows_thumbnail=page.offset != first.offset,
    )


def _exif(file: BinaryIO) -> Image.Exif:
    exif, header = Image.Exif(), file.read(16)
    exif.endian, exif.bigtiff = "<" if header.startswith(b"II") else ">", b"+" in header[2:4]
    offset = header[8:] if exif.bigtiff else header[4:8]
    try:
        exif.load_from_fp(file, int.from_bytes(offset, "little" if exif.endian == "<" else "big"))
    except DAMAGE:
        return Image.Exif()
    return exif


def _pictures(tiff: tifffile.TiffFile) -> list[TiffPage]:
    """The pages that are no mask, nor a small copy of another. Not every program marks its thumbnails."""
    pages = [tiff.pages.first]
    try:
        pages = [page.aspage() for page in tiff.pages[:MOST_PAGES]]
        pages += [page.aspage() for page in pages[0].pages or ()]
    except (*DAMAGE, IndexError, tifffile.TiffFileError):
        pass  # the first may still be whole
    largest = max(pages, key=lambda page: (not page.is_mask, page.imagelength * page.imagewidth))

    def is_thumbnail(page: TiffPage) -> bool:
        share = page.imagewidth / largest.imagewidth
        return page.is_reduced or (share <= 0.5 and abs(largest.imagelength * share - page.imagelength) <= 2)

    return [page for page in pages if page is largest or not (page.is_mask or is_thumbnail(page))]


def _check_kind(path: Path, first: TiffPage, page: TiffPage) -> None:
    if first.is_dng or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise JdsrError(f"{path}: a camera raw under another name; rename it to end in .dng")
    # Only the JPEG codec turns YCbCr into RGB.
    is_jpeg = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
    if page.photometric not in COLOUR_SAMPLES or (page.photometric == PHOTOMETRIC.YCBCR and not is_jpeg):
        space = getattr(page.photometric, "name", page.photometric)
        raise JdsrError(f"{path}: a TIFF in the colour space {space}; export it as RGB")
    if page.dtype not in (bool, np.uint8, np.uint16) or not isinstance(page.bitspersample, int):
        raise JdsrError(f"{path}: a TIFF of {page.dtype} samples; export it with 8 or 16 bits, unsigned")
    if page.imagedepth > 1 or page.samplesperpixel > 8:
        raise JdsrError(f"{path}: a stack of many layers or bands; export one picture from it")


def _samples(page: TiffPage) -> np.ndarray:
    planes = page.asarray(squeeze=False)[:, 0]  # planes, rows, columns, samples
    stored: np.ndarray = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    colours = _colours(page, stored[..., : COLOUR_SAMPLES[page.photometric]])
    for place, kind in enumerate(page.extrasamples, COLOUR_SAMPLES[page.photometric]):
        if kind != EXTRASAMPLE.UNSPECIFIED:
            samples = np.dstack([colours, stretch(stored[..., place], 2**page.bitspersample - 1, colours.dtype)])
            return without_multiplied_alpha(samples) if kind == EXTRASAMPLE.ASSOCALPHA else samples
    return colours


def _colours(page: TiffPage, stored: np.ndarray) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE:
        assert page.colormap is not None, "the palette is missing"
        palette = page.colormap.T
        # Palettes always have 16 bits, which mostly hold 8-bit colours: shifted, or repeated in both bytes.
        if not (palette % 256).any() or not (palette % 257).any():
            palette = (palette >> 8).astype(np.uint8)
        return palette[stored[..., 0].astype(np.uint16)]
    colours = stretch(stored, 2**page.bitspersample - 1)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return cmyk_to_rgb(colours, page.iccprofile)
    return ~colours if page.photometric == PHOTOMETRIC.MINISWHITE else colours


def write_tiff(file: BinaryIO, picture: Picture, shot: Shot) -> None:
    """`file` must be open for reading too."""
    samples, dpi = picture.samples(), resolution(shot)
    own, others = directories(shot, is_srgb(picture.icc))
    big = samples.nbytes > CLASSIC_BYTES
    # tifffile writes no tag that points to a directory, so the unused number below each keeps its place.
    placeholders = [(pointer - 1, "Q" if big else "I", 1, 0, True) for pointer in others]
    tifffile.imwrite(
        file,
        samples[..., 0] if samples.shape[2] == 1 else samples,
        bigtiff=big,
        byteorder="<",
        photometric="minisblack" if picture.grey else "rgb",
        planarconfig="contig" if samples.shape[2] > 1 else None,
        extrasamples=None if picture.alpha is None else ["unassalpha"],
        # Deflate packs a little better, but lies outside TIFF 6.0, and validators refuse it.
        compression="lzw",
        predictor=True,
        maxworkers=os.cpu_count(),
        buffersize=2**25,
        iccprofile=picture.icc,
        resolution=dpi or (72, 72),
        resolutionunit="inch",
        software=own.get(Base.Software, False),
        extratags=[*(_extra_tag(tag, own[tag]) for tag in own if tag not in WRITTEN_BY_TIFFFILE), *placeholders],
        metadata=None,
    )
    _append_directories(file, others, big)


def _append_directories(file: BinaryIO, others: dict[int, Shot], big: bool) -> None:
    file.seek(0)
    header = file.read(16 if big else 8)
    file.seek(0)
    entries = tifffile.TiffFile(file).pages.first.tags
    for pointer, tags in others.items():
        file.write(bytes(file.seek(0, os.SEEK_END) % 2))
        offset, entry = file.tell(), entries[pointer - 1]
        file.write(encode_directory(tags, offset, pointer, header))
        file.seek(entry.offset)
        file.write(pointer.to_bytes(2, "little"))
        file.seek(entry.valueoffset)
        file.write(offset.to_bytes(entry.valuebytecount, "little"))


def _extra_tag(tag: int, value: Any) -> tuple[int, int, int, Any, bool]:
    kind = type_of(tag, value)
    stored = stored_form(kind, value)
    if isinstance(stored, bytes):
        return tag, kind, 0 if kind == ASCII else len(stored), stored, True
    numbers = stored if isinstance(stored, tuple) else (stored,)
    if kind in (RATIONAL, SIGNED_RATIONAL):
        return tag, kind, len(numbers), [part for each in numbers for part in (each.numerator, each.denominator)], True
    return tag, kind, len(numbers), numbers, True
