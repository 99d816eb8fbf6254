"""Decoding a JPEG only if it is whole. libjpeg paints over damage with a mere warning, which Pillow drops."""

import re
from collections.abc import Callable, Iterator

import numpy as np

COLOUR_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}  # by Pillow's mode
DAMAGE = re.compile(r"premature end|bad (Huffman|arithmetic) code|instead of RST|progression sequence", re.IGNORECASE)
SURPLUS = re.compile(r"(\d+) extraneous bytes")
SLACK = 16  # bytes that some cameras leave after the last block, and more than libjpeg reads ahead
HOLE = bytes(256)  # half a disk's smallest sector
MARKER = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")  # but for restarts, which lie inside a scan
HUFFMAN_TABLES, END, SCAN, JFIF, SEQUENTIAL = 0xC4, 0xD9, 0xDA, 0xE0, (0xC0, 0xC1)
END_MARKER = bytes([0xFF, END])


def decode_jpeg(content: bytes, mode: str, decode_leniently: Callable[[], np.ndarray]) -> np.ndarray:
    """Raises ValueError for damage. Pillow decodes what is whole but unusual, and knows the conventions for inks."""
    import simplejpeg

    try:
        samples = simplejpeg.decode_jpeg(content, COLOUR_SPACES[mode], strict=True)
    except ValueError:
        check_jpeg(content)
        return decode_leniently()
    _check_for_holes(content)
    return decode_leniently() if mode == "CMYK" else samples


def check_jpeg(content: bytes) -> None:
    """Raise ValueError if the compressed data ends before the picture does, or the picture long before the data."""
    import simplejpeg

    _check_for_holes(content)
    content = _with_plain_header(content)  # only the first warning is told, and one about the header is harmless
    try:
        inks = simplejpeg.decode_jpeg_header(content)[2] in ("CMYK", "YCCK")
        simplejpeg.decode_jpeg(content, "CMYK" if inks else "GRAY", min_height=1, min_width=1, strict=True)
    except KeyError:
        return  # a subsampling that simplejpeg has no name for
    except ValueError as warning:
        if DAMAGE.search(str(warning)):
            raise
        if surplus := SURPLUS.search(str(warning)):
            _check_surplus(content, int(surplus[1]), warning)


def _check_surplus(content: bytes, count: int, warning: ValueError) -> None:
    """Some cameras leave a few bytes, or pad with zeros. Zeros that the decoder has eaten into stand for lost data."""
    segments, padding = list(_segments(content)), bytes(count) + END_MARKER
    if count <= SLACK and not any(HOLE in scanned for _, _, scanned in segments):
        return
    is_sequential = any(marker in SEQUENTIAL for marker, _, _ in segments)
    if not (is_sequential and content.endswith(padding)) or content.endswith(bytes(SLACK) + padding):
        raise warning
    check_jpeg(content.removesuffix(padding) + END_MARKER)


def _check_for_holes(content: bytes) -> None:
    """libjpeg often decodes its way through a zeroed sector, and ends in step, with the colours after it shifted.

    Zeros repeat a table's first code. That is a flat area if the code ends a block, and otherwise no picture at all.
    """
    first_codes: dict[int, int] = {}
    for marker, segment, scanned in _segments(content) if HOLE in content else ():
        tables = segment[4:] if marker == HUFFMAN_TABLES else b""
        while len(tables) > 17:
            first_codes[tables[0]], tables = tables[17], tables[17 + sum(tables[1:17]) :]
        # In a progressive scan of very few frequencies, a gradient can repeat one code too.
        if marker == SCAN and segment[-2] - segment[-3] >= 4 and HOLE in scanned.rstrip(b"\0"):
            ac_tables = [0x10 | selector & 0xF for selector in segment[6:-3:2]]
            if any(first_codes.get(table, 0) & 0xF for table in ac_tables):
                raise ValueError("a part of it is zeroed")


def _with_plain_header(content: bytes) -> bytes:
    """Without JFIF's segment or bytes between segments, and with the values that a sequential scan should state."""
    parts, sequential, in_header = [content[:2]], False, True
    for marker, segment, scanned in _segments(content):
        sequential |= marker in SEQUENTIAL
        in_header &= marker != SCAN
        if marker == SCAN and sequential:
            segment = segment[:-3] + b"\0\x3f\0"
        parts += [segment * (marker != JFIF), scanned * (not in_header and marker != END)]
    return b"".join(parts)


def _segments(content: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each marker of the file's first picture, its segment, and what follows up to the next."""
    found = MARKER.search(content)
    while found:
        marker, start = found[1][0], found.start()
        end = start + 2 + (0 if marker == END else int.from_bytes(content[start + 2 : start + 4]))
        found = None if marker == END else MARKER.search(content, end)
        yield marker, content[start:end], content[end : found.start() if found else None]
