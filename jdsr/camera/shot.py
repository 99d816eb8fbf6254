"""The main facts of a raw's shot, as EXIF tags. Places and serial numbers are left behind."""

import re
import struct
import warnings
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image
from PIL.ExifTags import Base

from jdsr.files.write import Shot

TEXTS = (Base.Make, Base.Model, Base.LensModel, Base.DateTime, Base.DateTimeOriginal, Base.Artist, Base.Copyright)
FRACTIONS = (Base.ExposureTime, Base.FNumber, Base.FocalLength)
LARGEST_NUMBER = 65_535
TIFF_HEADER = re.compile(rb"II\*\0|MM\0\*")


def read_shot(path: Path, raw: Any) -> Shot:
    """The file's own EXIF where it has some, and what LibRaw found for the rest."""
    other = raw.other
    taken = other.timestamp.strftime("%Y:%m:%d %H:%M:%S") if other.timestamp.year > 1970 else ""
    found = {
        Base.DateTime: taken,
        Base.DateTimeOriginal: taken,
        Base.ExposureTime: other.shutter_speed,
        Base.FNumber: other.aperture,
        Base.FocalLength: other.focal_length,
        Base.LensModel: raw.lens.model,
        Base.Artist: other.artist,
    } | _exif_tags(path)
    shot: Shot = {tag: found[tag].strip("\0 ") for tag in TEXTS if isinstance(found.get(tag), str)}
    for tag in FRACTIONS:
        if hasattr(found[tag], "__float__") and 0 < float(found[tag]) <= LARGEST_NUMBER:
            shot[tag] = float(found[tag])
    iso = other.iso_speed or found.get(Base.ISOSpeedRatings)
    if isinstance(iso, int | float) and iso > 0:
        shot[Base.ISOSpeedRatings] = round(min(iso, LARGEST_NUMBER))
    return {tag: value for tag, value in shot.items() if value}


def _exif_tags(path: Path) -> dict[Any, Any]:
    """rawpy does not name the camera. Most raws are TIFF files, and most others hold one near their start."""
    content = path.read_bytes()
    header = TIFF_HEADER.search(content, endpos=2**16)
    if header is None:
        return {}
    exif = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            exif.load(content[header.start() :])
            tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return {}  # damaged metadata is no reason to lose the picture
    return {tag: _as_written(value) if isinstance(value, str) else value for tag, value in tags.items()}


def _as_written(text: str) -> str:
    """Pillow reads EXIF's text as Latin-1, but photo software writes UTF-8."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text
