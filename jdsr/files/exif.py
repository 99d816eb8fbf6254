"""What is known of a shot: which EXIF tags are kept, how they are read, and where each is written."""

import math
import struct
import warnings
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from numbers import Real
from typing import Any

from PIL import Image, TiffTags
from PIL.ExifTags import IFD, Base, Interop
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2
from PIL.TiffTags import ASCII, LONG, RATIONAL, SHORT, SIGNED_RATIONAL, UNDEFINED

from jdsr.files.picture import Picture, Shot

# Left out: what describes the stored pixels, and what could hide a position or name the owner's very camera, which
# is maker notes, comments and serial numbers.
KEPT = {
    ASCII: "Make Model LensMake LensModel Artist Copyright ImageDescription DateTime DateTimeOriginal "
    "DateTimeDigitized OffsetTime OffsetTimeOriginal OffsetTimeDigitized SubsecTime SubsecTimeOriginal "
    "SubsecTimeDigitized",
    SHORT: "ResolutionUnit ISOSpeedRatings SensitivityType ExposureProgram ExposureMode MeteringMode LightSource Flash "
    "WhiteBalance FocalLengthIn35mmFilm SceneCaptureType SensingMethod CustomRendered GainControl Contrast "
    "Saturation Sharpness SubjectDistanceRange",
    LONG: "RecommendedExposureIndex StandardOutputSensitivity ISOSpeed",
    RATIONAL: "XResolution YResolution ExposureTime FNumber ApertureValue MaxApertureValue FocalLength "
    "LensSpecification SubjectDistance DigitalZoomRatio",
    SIGNED_RATIONAL: "ExposureBiasValue ShutterSpeedValue BrightnessValue",
}
TYPES = {Base[name].value: kind for kind, names in KEPT.items() for name in names.split()}
LAST_EXIF_TAG = 0xA500  # from ExposureTime to here, tags lie in a directory of their own
INCH, CENTIMETRE = 2, 3
SRGB, SONYS_ADOBE_RGB, UNCALIBRATED = 1, 2, 0xFFFF
HEADER = b"II*\0\x08\0\0\0"
DAMAGE = (SyntaxError, ValueError, TypeError, OSError, OverflowError, struct.error)

# Pillow warns of each flaw in a file's EXIF, and names no file. The pixels are not affected.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.Tiff")


def load_exif(content: bytes | None) -> Image.Exif:
    """Viewers show a picture whose EXIF is damaged as if it had none."""
    exif = Image.Exif()
    try:
        exif.load(content or b"")
    except DAMAGE:
        return Image.Exif()
    return exif


def read_shot(exif: Image.Exif, dpi: tuple[float, float] | None = None) -> Shot:
    """The tags that are kept and make sense. `dpi` is a resolution that the file states elsewhere."""
    found = {}
    for tag in TYPES.keys() & exif.keys():
        with suppress(*DAMAGE):
            found[tag] = exif[tag]
    shot = _sound(found | _directory(exif, IFD.Exif), TYPES) | position_of(_directory(exif, IFD.GPSInfo))
    if not resolution(shot):
        shot = {tag: shot[tag] for tag in shot.keys() - {Base.XResolution, Base.YResolution, Base.ResolutionUnit}}
        if dpi and min(dpi) >= 1:
            # PNG and BMP count whole pixels a metre, which makes 299.9994 of 300.
            across, down = (float(round(each) if abs(each - round(each)) < 0.02 else each) for each in dpi)
            shot |= {Base.XResolution: across, Base.YResolution: down, Base.ResolutionUnit: INCH}
    return shot


def resolution(shot: Shot) -> tuple[float, float] | None:
    """In pixels an inch."""
    sides, unit = [shot.get(Base.XResolution), shot.get(Base.YResolution)], shot.get(Base.ResolutionUnit, INCH)
    if unit not in (INCH, CENTIMETRE) or not all(
        isinstance(side, Real) and 1 <= float(side) < 25_000 for side in sides
    ):
        return None
    factor = 2.54 if unit == CENTIMETRE else 1
    return float(shot[Base.XResolution]) * factor, float(shot[Base.YResolution]) * factor


def position_of(gps: Mapping[int, Any]) -> Shot:
    """The part of a shot that a GPS directory makes."""
    return {IFD.GPSInfo: position} if (position := _sound(gps, _gps_types())) else {}


def without_position(shot: Shot) -> Shot:
    return {tag: value for tag, value in shot.items() if tag != IFD.GPSInfo}


def says_adobe_rgb(exif: Image.Exif) -> bool:
    """Cameras embed no profile for it, but mark the file as the DCF standard says."""
    space = _directory(exif, IFD.Exif).get(Base.ColorSpace)
    index = _directory(exif, IFD.Interop).get(Interop.InteropIndex)
    return space == SONYS_ADOBE_RGB or (space != SRGB and index == "R03")


def directories(shot: Shot, is_srgb: bool) -> tuple[Shot, dict[int, Shot]]:
    """The tags of the picture's own directory; and the directories that it points to, by the tag that does."""
    own = {tag: value for tag, value in shot.items() if not Base.ExposureTime <= tag <= LAST_EXIF_TAG}
    exif = {tag: value for tag, value in without_position(shot).items() if tag not in own}
    # The standard demands these.
    exif |= {Base.ExifVersion: b"0232", Base.FlashPixVersion: b"0100"}
    exif |= {Base.ColorSpace: SRGB if is_srgb else UNCALIBRATED}
    return own, {IFD.Exif: exif} | ({IFD.GPSInfo: shot[IFD.GPSInfo]} if shot.get(IFD.GPSInfo) else {})


def exif_block(shot: Shot, picture: Picture, is_srgb: bool, is_jpeg: bool) -> bytes:
    """EXIF as PNG and JPEG hold it: a TIFF file without pixels."""
    own, others = directories(shot, is_srgb)
    if is_jpeg:  # the standard demands these too
        own = {Base.XResolution: 72, Base.YResolution: 72, Base.ResolutionUnit: INCH, Base.YCbCrPositioning: 1} | own
        others[IFD.Exif] |= {
            Base.ComponentsConfiguration: bytes([1, 0, 0, 0] if picture.grey else [1, 2, 3, 0]),
            Base.ExifImageHeight: picture.pixels.shape[0],
            Base.ExifImageWidth: picture.pixels.shape[1],
        }
    own |= dict.fromkeys(others, 0)
    end, rest = len(HEADER) + len(encode_directory(own, len(HEADER))), b""
    for pointer, tags in others.items():
        own[pointer] = end + len(rest)
        rest += encode_directory(tags, own[pointer], pointer)
    return HEADER + encode_directory(own, len(HEADER)) + rest


def encode_directory(tags: Shot, offset: int, pointer: int | None = None, header: bytes = HEADER) -> bytes:
    """For this place in a file with this header. Left to itself, Pillow would guess each type from its value."""
    directory = ImageFileDirectory_v2(header, group=pointer)
    for tag, value in tags.items():
        kind = _gps_types()[tag] if pointer == IFD.GPSInfo else type_of(tag, value)
        directory.tagtype[tag] = kind
        directory[tag] = stored_form(kind, value)
    return directory.tobytes(offset)


def type_of(tag: int, value: Any) -> int:
    if tag in TYPES or tag in (IFD.Exif, IFD.GPSInfo):
        return TYPES.get(tag, LONG)
    if isinstance(value, str | bytes):
        return ASCII if isinstance(value, str) else UNDEFINED
    numbers = value if isinstance(value, tuple) else (value,)
    if min(numbers) >= 0 and all(isinstance(number, int) for number in numbers):
        return SHORT if max(numbers) < 2**16 else LONG
    return RATIONAL if min(numbers) >= 0 else SIGNED_RATIONAL


def stored_form(kind: int, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(stored_form(kind, part) for part in value)
    if kind in (RATIONAL, SIGNED_RATIONAL):
        finest = min(10**6, (2**31 - 1) // math.ceil(abs(float(value)) + 1))
        return IFDRational(*Fraction(float(value)).limit_denominator(finest).as_integer_ratio())
    return value.encode() if isinstance(value, str) else value  # Pillow would turn accents into ?


def _gps_types() -> dict[int, int]:
    return {tag: TiffTags.lookup(tag, IFD.GPSInfo).type or RATIONAL for tag in range(32)}


def _directory(exif: Image.Exif, pointer: int) -> dict[int, Any]:
    with suppress(*DAMAGE):
        return exif.get_ifd(pointer)
    return {}


def _sound(found: Mapping[int, Any], types: Mapping[int, int]) -> Shot:
    """Of the tags in `types`, those whose values fit their type."""
    plain = {tag: _plain(types[tag], value) for tag, value in found.items() if tag in types}
    return {tag: value for tag, value in plain.items() if value not in (None, "", b"", ())}


def _plain(kind: int, value: Any) -> Any:
    if kind == ASCII:
        return _text(value) if isinstance(value, str) else None
    if kind in (UNDEFINED, TiffTags.BYTE):
        return value[:256] if isinstance(value, bytes) else None
    if isinstance(value, tuple):
        parts = tuple(_plain(kind, part) for part in value)
        return None if None in parts or len(parts) > 4 else parts
    low, high = -(2**30) * (kind == SIGNED_RATIONAL), 2**16 if kind == SHORT else 2**30
    if not isinstance(value, Real) or not low <= float(value) < high:
        return None
    return int(float(value)) if kind in (SHORT, LONG) else float(value)


def _text(value: str) -> str:
    """Pillow reads Latin-1, but most programs write UTF-8. A JPEG has room for 64 KB in all."""
    with suppress(UnicodeError):
        value = value.encode("latin-1").decode()
    return value.strip("\0 ")[:1500]
