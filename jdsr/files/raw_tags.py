"""The TIFF directories in a raw, which hold what rawpy does not show: the camera's name, EXIF and a DNG's tags."""

import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from jdsr.files.exif import DAMAGE

TIFF_HEADER = re.compile(rb"II(\*\0|RO|RS|U\0)|MM(\0\*|OR)")  # Olympus and Panasonic have their own numbers
HEADER_WITHIN = 2**16
RAW_PHOTOMETRICS = (32803, 34892)  # a mosaic, and linear colour


class Tag(NamedTuple):
    type: int
    value: Any


Directory = dict[int, Tag]


@dataclass(frozen=True)
class RawTags:
    main: Directory = field(default_factory=dict)
    exif: Directory = field(default_factory=dict)
    gps: Directory = field(default_factory=dict)
    sensor: Directory = field(default_factory=dict)  # of a DNG's samples; empty for any other raw

    def numbers(self, tag: int, *default: float) -> np.ndarray:
        """A DNG's numbers, which stand beside its samples or in its main directory."""
        found = (self.main | self.sensor).get(tag) if self.sensor else None
        return np.array(default if found is None else found.value, float).ravel()


def read_tags(content: bytes) -> RawTags:
    """Most raws are TIFF files, and most others hold one near their start. Canon's CR3 has one for each directory."""
    if content[4:11] == b"ftypcrx":
        boxes = (content.find(name, 0, HEADER_WITHIN) for name in (b"CMT1", b"CMT2", b"CMT4"))
        return RawTags(*(_directory(content[at + 4 : at + HEADER_WITHIN]) if at > 0 else {} for at in boxes))
    header = TIFF_HEADER.search(content, endpos=HEADER_WITHIN)
    tiff = content[header.start() :] if header else b""
    main = _directory(tiff)

    def below(pointer: int) -> list[Directory]:
        return [_directory(tiff, offset) for offset in np.ravel(main[pointer].value)] if pointer in main else [{}]

    pictures = [main, *below(Base.SubIFDs)] if Base.DNGVersion in main else []
    return RawTags(main, below(IFD.Exif)[0], below(IFD.GPSInfo)[0], next(filter(_holds_samples, pictures), {}))


def _holds_samples(directory: Directory) -> bool:
    values = {tag: entry.value for tag, entry in directory.items()}
    return values.get(Base.PhotometricInterpretation) in RAW_PHOTOMETRICS and not values.get(Base.NewSubfileType)


def _directory(tiff: bytes, offset: int | None = None) -> Directory:
    """The first directory, or that at `offset`. A damaged tag is no reason to lose the others, or the picture."""
    directory = {}
    with suppress(*DAMAGE), warnings.catch_warnings(action="ignore"):
        entries = ImageFileDirectory_v2((b"II*\0" if tiff.startswith(b"II") else b"MM\0*") + tiff[4:8])
        file = io.BytesIO(tiff)
        file.seek(entries.next if offset is None else offset)
        entries.load(file)
        for tag in entries:
            with suppress(*DAMAGE, IndexError):
                if (value := entries[tag]) not in ((), "", b""):  # as which Pillow gives a tag that it cannot read
                    directory[tag] = Tag(entries.tagtype[tag], value)
    return directory
