"""The corrections that a DNG asks for: which we apply, which a DNG of ours hands on, and which are left.

Their layouts are those of the DNG specification's chapter on opcode lists, and always big-endian.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from PIL.ExifTags import Base

from jdsr.files.raw import Frame
from jdsr.files.raw_tags import RawTags

NAMES = (
    *("WarpRectilinear", "WarpFisheye", "FixVignetteRadial", "FixBadPixelsConstant", "FixBadPixelsList", "TrimBounds"),
    *("MapTable", "MapPolynomial", "GainMap", "DeltaPerRow", "DeltaPerColumn", "ScalePerRow", "ScalePerColumn"),
    "WarpRectilinear2",
)  # from number 1 on
PROFILE_GAIN_TABLES = (52525, 52544)
USER_CROP, WHOLE_FRAME = 51125, (0, 0, 1, 1)
MOST_GAIN = 1000  # lenses need under 10


@dataclass(frozen=True, eq=False)
class GainMap:
    """A coarse grid of gains, for some rows and columns of the frame."""

    rows: slice
    columns: slice
    colour: int | None  # the only one that it is for
    gains: np.ndarray
    row_places: np.ndarray  # in the frame, of the grid's rows
    column_places: np.ndarray

    def spread(self, height: int, width: int) -> np.ndarray:
        """The gain at each of its sites: bilinear within the grid, and constant beyond."""
        rows, columns = np.arange(height)[self.rows], np.arange(width)[self.columns]
        return _weights(rows, self.row_places) @ self.gains @ _weights(columns, self.column_places).T


@dataclass(frozen=True, eq=False)
class Opcodes:
    bad_sites: list[np.ndarray] = field(default_factory=list)  # each (count, 2), in the frame
    gain_maps: list[GainMap] = field(default_factory=list)
    row_black: np.ndarray | float = 0  # on top of the tile's levels
    column_black: np.ndarray | float = 0
    for_editors: dict[str, bytes] = field(default_factory=dict)  # lens corrections by name, restated for the frame
    left: list[str] = field(default_factory=list)

    @property
    def corrects_fringes(self) -> bool:
        """Whether the file has a warp for each colour."""
        return self.for_editors.get("WarpRectilinear", b"")[16:20] == struct.pack(">I", 3)


def read_opcodes(tags: RawTags, samples: np.ndarray, frame: Frame, active_corner: np.ndarray) -> Opcodes:
    """`samples` are those in the frame. The frame and `active_corner` count from LibRaw's picture."""
    if not tags.sensor:
        return Opcodes()
    stored = (*tags.numbers(Base.ImageLength), *tags.numbers(Base.ImageWidth))
    area = tags.numbers(Base.ActiveArea, 0, 0, *stored).astype(int)
    corner = np.array([frame[0].start, frame[1].start]) - active_corner  # of the frame, in the active area
    active = area[2:] - area[:2]
    opcodes = Opcodes(
        row_black=_black_offsets(tags.numbers(Base.BlackLevelDeltaV), corner[0], samples.shape[0]),
        column_black=_black_offsets(tags.numbers(Base.BlackLevelDeltaH), corner[1], samples.shape[1]),
    )
    for stage, name, header, content in _listed(tags):
        if (stage, name) == (1, "FixBadPixelsConstant"):
            opcodes.bad_sites.append(np.argwhere(samples == struct.unpack_from(">I", content)[0]))
        elif (stage, name) == (1, "FixBadPixelsList"):
            sites = _listed_sites(content, stored) - area[:2] - corner
            opcodes.bad_sites.append(sites[((sites >= 0) & (sites < samples.shape)).all(axis=1)])
        elif stage > 1 and name == "GainMap":
            opcodes.gain_maps.extend(_gain_maps(content, corner, active, by_colour=stage == 3))
        elif stage == 3 and name in ("WarpRectilinear", "FixVignetteRadial") and name not in opcodes.for_editors:
            opcodes.for_editors[name] = header + _reframed(name, content, corner, active, np.array(samples.shape))
        else:
            opcodes.left.append(name)
    if any(tag in tags.main | tags.sensor for tag in PROFILE_GAIN_TABLES):
        opcodes.left.append("ProfileGainTableMap")
    if tuple(tags.numbers(USER_CROP, *WHOLE_FRAME)) != WHOLE_FRAME:
        opcodes.left.append("DefaultUserCrop")
    if tags.numbers(Base.BlackLevelRepeatDim, 1).max() > 2 and np.ptp(tags.numbers(Base.BlackLevel, 0)) >= 1:
        opcodes.left.append("a BlackLevel pattern beyond 2x2")
    return opcodes


def _listed(tags: RawTags) -> Iterator[tuple[int, str, bytes, bytes]]:
    """List 1 acts on the stored codes, list 2 on the linear mosaic and list 3 on the colour picture."""
    for stage, tag in enumerate((Base.OpcodeList1, Base.OpcodeList2, Base.OpcodeList3), 1):
        content, at = tags.sensor[tag].value if tag in tags.sensor else b"", 4
        for _ in range(int.from_bytes(content[:4])):
            number, _, _, length = struct.unpack_from(">4I", content, at)
            name = NAMES[number - 1] if 0 < number <= len(NAMES) else f"opcode {number}"
            yield stage, name, content[at : at + 16], content[at + 16 : at + 16 + length]
            at += 16 + length


def _black_offsets(deltas: np.ndarray, start: int, count: int) -> np.ndarray | float:
    """LibRaw has added their mean to the black level."""
    return (deltas - deltas.mean())[start : start + count] if 0 <= start <= len(deltas) - count else 0


def _listed_sites(content: bytes, stored: tuple[float, ...]) -> np.ndarray:
    _, points, rectangles = struct.unpack_from(">3I", content)
    sites = [np.frombuffer(content, ">i4", 2 * points, 12).reshape(-1, 2)]
    corners = np.frombuffer(content, ">i4", 4 * rectangles, 12 + 8 * points).reshape(-1, 2, 2)
    for (top, left), (bottom, right) in corners.clip(0, stored).astype(int):
        sites.append(np.mgrid[top:bottom, left:right].reshape(2, -1).T)
    return np.concatenate(sites)


def _gain_maps(content: bytes, corner: np.ndarray, active: np.ndarray, by_colour: bool) -> Iterator[GainMap]:
    whole = np.array(struct.unpack_from(">10I", content))
    start, stop, (first, count), pitch, points = whole.reshape(5, 2)
    spacing, origin = np.reshape(struct.unpack_from(">4d", content, 40), (2, 2))
    (planes,) = struct.unpack_from(">I", content, 72)
    gains = np.frombuffer(content, ">f4", points.prod() * planes, 76).reshape(*points, planes).astype(np.float32)
    if not (
        gains.size and pitch.all() and np.isfinite([*spacing, *origin]).all() and (np.abs(gains) < MOST_GAIN).all()
    ):
        raise ValueError("a GainMap holds nonsense")
    start, stop = start - corner, np.maximum((stop if stop.any() else active) - corner, 0)
    rows, columns = map(slice, np.where(start < 0, start % pitch, start), stop, pitch)
    # The grid's places are shares of the active area, in which a site's centre lies half a site in.
    places = [(origin[i] + spacing[i] * np.arange(points[i])) * active[i] - 0.5 - corner[i] for i in range(2)]
    for colour in range(first, min(first + count, 3)) if by_colour else [0]:
        yield GainMap(rows, columns, colour if by_colour else None, gains[..., min(colour, planes - 1)], *places)


def _weights(sites: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(sites, places, unit) for unit in np.eye(len(places))], axis=1, dtype=np.float32)


def _reframed(name: str, content: bytes, corner: np.ndarray, active: np.ndarray, size: np.ndarray) -> bytes:
    """Both corrections are polynomials in the distance from a centre, as a share of the farthest corner's."""
    start = 4 if name == "WarpRectilinear" else 0  # after its count of colours
    numbers = np.frombuffer(content, ">f8", offset=start)
    centre = numbers[:-3:-1] * active
    moved = centre - corner
    ratio = np.hypot(*np.maximum(moved, size - moved)) / np.hypot(*np.maximum(centre, active - centre))
    powers = np.resize([0, 2, 4, 6, 1, 1] if name == "WarpRectilinear" else [2, 4, 6, 8, 10], len(numbers) - 2)
    return content[:start] + np.append(numbers[:-2] * ratio**powers, (moved / size)[::-1]).astype(">f8").tobytes()
