"""JPEG XL. imagecodecs gives only the samples, so the header (ISO/IEC 18181-1) is read here for what they mean."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jdsr.errors import JdsrError
from jdsr.files.exif import load_exif, read_shot
from jdsr.files.picture import Stored, stretch, without_multiplied_alpha
from jdsr.files.profiles import D65, LINEAR, PRIMARIES, SRGB, SRGB_CURVE, hdr_codes, make_profile

HEADER_BYTES = 2048  # more than all that is read of it
# A number is stored in one of four ways, each an offset and a count of bits.
SIDE = (1, 9), (1, 13), (1, 18), (1, 30)
CHOICE = (0, 0), (1, 0), (2, 4), (18, 6)
DEPTH = (8, 0), (10, 0), (12, 0), (1, 6)
RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)
WHITES = {1: D65, 10: (1 / 3, 1 / 3), 11: PRIMARIES[11][:2]}
GREY, CUSTOM, ALPHA = 1, 2, 0


class Bits:
    def __init__(self, content: bytes) -> None:
        self.value, self.place = int.from_bytes(content, "little"), 0

    def take(self, count: int = 1) -> int:
        self.place += count
        return self.value >> self.place - count & (1 << count) - 1

    def number(self, *ways: tuple[int, int]) -> int:
        offset, count = ways[self.take(2)]
        return offset + self.take(count)


@dataclass
class Header:
    height: int
    width: int
    bits: int = 8
    depth_at: int = 0  # the bit at which `bits` is stated
    animated: bool = False
    multiplied: bool = False
    lossy: bool = True
    grey: bool = False
    embeds_profile: bool = False
    icc: bytes | None = None
    hdr: bytes | None = None


def open_jxl(open_jpeg: Callable[[Path, BinaryIO], Stored], path: Path, file: BinaryIO) -> Stored:
    import imagecodecs

    content = file.read()
    boxes, start = _boxes(content)
    if b"jbrd" in boxes:  # a repacked JPEG, which comes back byte for byte
        return open_jpeg(path, io.BytesIO(imagecodecs.jpegxl_decode_jpeg(content, numthreads=1)))
    try:
        header = _read_header(Bits(content[start : start + HEADER_BYTES]))
    except NotImplementedError as what:
        raise JdsrError(f"{path}: a JPEG XL with {what}; convert it to PNG, as with djxl") from None
    if header.embeds_profile:
        # libjxl gives such a picture as linear sRGB, for which 8 bits are too few. The stated depth is a mere hint.
        header.icc = make_profile(SRGB, LINEAR, grey=header.grey)
        if header.bits == 8:
            byte, bit = divmod(8 * start + header.depth_at + 1, 8)
            content, header.bits = content[:byte] + bytes([content[byte] | 1 << bit]) + content[byte + 1 :], 12

    def decode() -> np.ndarray:  # libjxl turns the picture upright
        samples = stretch(imagecodecs.jpegxl_decode(content, 0), 2**header.bits - 1)
        return without_multiplied_alpha(samples) if header.multiplied else samples

    exif = boxes.get(b"Exif", b"")
    shot = read_shot(load_exif(exif[4 + int.from_bytes(exif[:4]) :]))
    return Stored(
        header.height, header.width, decode, header.bits, header.icc, header.hdr, shot=shot, has_more=header.animated
    )


def _boxes(content: bytes) -> tuple[dict[bytes, bytes], int]:
    """The boxes of metadata, and where the picture's own data starts. A file may be that data alone."""
    import imagecodecs

    boxes: dict[bytes, bytes] = {}
    place, starts = 0, []
    while place + 8 <= len(content) and not content.startswith(b"\xff\x0a"):
        (size, kind), inside = struct.unpack_from(">I4s", content, place), place + 8
        if size == 1:
            size, inside = int.from_bytes(content[inside : inside + 8]), inside + 8
        place = place + size if size else len(content)
        if kind in (b"jxlc", b"jxlp"):
            starts.append(inside + 4 * (kind == b"jxlp"))
        elif kind == b"brob" and content.startswith(b"Exif", inside):
            boxes[b"Exif"] = bytes(imagecodecs.brotli_decode(content[inside + 4 : place]))
        else:
            boxes[kind] = content[inside:place]
    return boxes, min(starts, default=0)


def _read_header(bits: Bits) -> Header:
    """A set bit before a group of fields says that all have their defaults."""
    if bits.take(16) != 0x0AFF:
        raise ValueError("it holds no picture")
    header = Header(*_size(bits))
    if bits.take():
        return header
    if bits.take():
        bits.take(3)  # the orientation
        if bits.take():
            _size(bits)  # at which to show it
        if bits.take():
            _skip_preview(bits)
        if bits.take():
            header.animated = True
            bits.number((100, 0), (1000, 0), (1, 10), (1, 30))
            bits.number((1, 0), (1001, 0), (1, 8), (1, 10))
            bits.number((0, 0), (0, 3), (0, 16), (0, 32))
            bits.take()
    header.depth_at, header.bits = bits.place + 1, _depth(bits)
    bits.take()
    if (extra_channels := bits.number((0, 0), (1, 0), (2, 4), (1, 12))) > 1:
        raise NotImplementedError("further channels")
    if extra_channels and not bits.take():
        if bits.number(*CHOICE) != ALPHA:
            raise NotImplementedError("further channels")
        _depth(bits)
        bits.number((0, 0), (3, 0), (4, 0), (1, 3))
        bits.take(8 * bits.number((0, 0), (0, 4), (16, 5), (48, 10)))  # its name
        header.multiplied = bool(bits.take())
    header.lossy = bool(bits.take())
    if not bits.take():
        _read_colours(bits, header)
    return header


def _read_colours(bits: Bits, header: Header) -> None:
    header.embeds_profile, space = bool(bits.take()), bits.number(*CHOICE)
    header.grey = space == GREY
    if space > GREY or (header.embeds_profile and not header.lossy):
        raise NotImplementedError("a colour profile that jdsr cannot unpack")
    if header.embeds_profile:
        return
    white = _chromaticities(bits, 2) if (code := bits.number(*CHOICE)) == CUSTOM else WHITES[code]
    code = 1 if header.grey else bits.number(*CHOICE)
    xy = (*white, *(_chromaticities(bits, 6) if code == CUSTOM else PRIMARIES[code][2:]))
    gamma, curve = (1e7 / bits.take(24), SRGB_CURVE) if bits.take() else (None, bits.number(*CHOICE))
    header.icc = make_profile(xy, curve, gamma, header.grey)
    header.hdr = next((hdr_codes(code, curve) for code, known in PRIMARIES.items() if known == xy), None)


def _chromaticities(bits: Bits, count: int) -> tuple[float, ...]:
    packed = [bits.number((0, 19), (2**19, 19), (2**20, 20), (2**21, 21)) for _ in range(count)]
    return tuple((-(value + 1) if value % 2 else value) / 2e6 for value in packed)


def _size(bits: Bits) -> tuple[int, int]:
    small = bits.take()

    def side() -> int:
        return 8 * (bits.take(5) + 1) if small else bits.number(*SIDE)

    height, ratio = side(), bits.take(3)
    return height, height * RATIOS[ratio - 1][0] // RATIOS[ratio - 1][1] if ratio else side()


def _skip_preview(bits: Bits) -> None:
    side = ((16, 0), (32, 0), (1, 5), (33, 9)) if bits.take() else ((1, 6), (65, 8), (321, 10), (1345, 12))
    bits.number(*side)
    if not bits.take(3):
        bits.number(*side)


def _depth(bits: Bits) -> int:
    if bits.take() or (depth := bits.number(*DEPTH)) > 16:
        raise NotImplementedError("floating-point or very deep samples")
    return depth
