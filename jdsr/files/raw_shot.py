"""When, how and by whom a raw was shot."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import IFDRational
from PIL.TiffTags import ASCII, RATIONAL, SHORT

from jdsr.files.exif import TYPES, position_of, read_shot
from jdsr.files.picture import Shot
from jdsr.files.raw_tags import RawTags, Tag

MAIN_TEXTS = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
EXIF_TEXTS = (Base.LensModel, Base.DateTimeOriginal)
FRACTIONS = (Base.ExposureTime, Base.FNumber, Base.FocalLength, Base.ExposureBiasValue)
RESOLUTION = (Base.XResolution, Base.YResolution, Base.ResolutionUnit)
LARGEST_NUMBER = 65_535


def with_libraws_findings(tags: RawTags, raw: Any) -> RawTags:
    """The file's own EXIF where it has some, and for the rest what LibRaw found in the maker's notes."""
    other = raw.other
    taken = other.timestamp.strftime("%Y:%m:%d %H:%M:%S") if other.timestamp.year > 1970 else ""
    texts = {Base.DateTime: taken, Base.DateTimeOriginal: taken, Base.LensModel: raw.lens.model}
    texts[Base.Artist] = "" if other.artist == "unknown" else other.artist  # Canon's word for none
    found = {int(tag): Tag(ASCII, text.encode().decode("latin-1")) for tag, text in texts.items() if text}
    for tag, number in zip(FRACTIONS, (other.shutter_speed, other.aperture, other.focal_length), strict=False):
        if 0 < number <= LARGEST_NUMBER:
            found[tag] = Tag(RATIONAL, IFDRational(Fraction(number).limit_denominator(50_000)))
    if other.iso_speed >= 1:
        found[Base.ISOSpeedRatings] = Tag(SHORT, round(min(other.iso_speed, LARGEST_NUMBER)))
    found |= tags.main  # TIFF/EP keeps shot data in the main directory
    main = {tag: found[tag] for tag in MAIN_TEXTS if tag in found}
    exif = {tag: found[tag] for tag in (*EXIF_TEXTS, *FRACTIONS, Base.ISOSpeedRatings) if tag in found}
    return replace(tags, main=tags.main | main, exif=exif | tags.exif)


def shot_of(tags: RawTags) -> Shot:
    """As of any other picture, but for the resolution, which in a raw is nominal."""
    exif = Image.Exif()
    exif.update({tag: entry.value for tag, entry in (tags.main | tags.exif).items() if tag in TYPES})
    shot = {tag: value for tag, value in read_shot(exif).items() if tag not in RESOLUTION}
    return shot | position_of({tag: entry.value for tag, entry in tags.gps.items()})
