"""A mosaic with all that is needed to develop it."""

from dataclasses import dataclass, field

import numpy as np

from jdsr.camera.opcodes import Opcodes
from jdsr.files.raw_tags import RawTags
from jdsr.imaging.cfa import BAYER_PHASES, NAMED, cfa_tile


@dataclass(frozen=True, eq=False)
class Levels:
    """How a linear sensor's codes measure light. The arrays hold one value for each site of the tile."""

    black: np.ndarray
    white: float  # the code of full exposure
    clips: np.ndarray  # the codes from which on a site tells only that the light was at least so bright
    gains: np.ndarray  # of red, green and blue; as in LibRaw, the least is 1


@dataclass(frozen=True, eq=False)
class Mosaic:
    samples: np.ndarray  # HW, as the sensor lies, within the camera's frame
    tile: np.ndarray  # at the top left sample
    levels: Levels | None = None  # None where the samples are sRGB-encoded over their type's range
    to_srgb: np.ndarray = field(default_factory=lambda: np.eye(3))  # from white-balanced camera colours
    has_own_matrix: bool = True  # and not the user's
    daylight: np.ndarray | None = None  # the gains under which `to_srgb` was measured, if not those of the shot
    baseline: float = 0  # stops of brightening that the file asks for
    orientation: int = 1  # as in EXIF
    pixel_aspect: float = 1  # a site's width over its height
    tags: RawTags = field(default_factory=RawTags)
    opcodes: Opcodes = field(default_factory=Opcodes)
    embedded: bytes | np.ndarray | None = None  # the camera's JPEG
    notes: tuple[str, ...] = ()  # what the user should hear of, such as frames that were not read


def site_planes(mosaic: np.ndarray, period: int) -> dict[tuple[int, int], np.ndarray]:
    """For each site of the tile, a view of all its samples."""
    return {(row, column): mosaic[row::period, column::period] for row in range(period) for column in range(period)}


def find_shift(tile: np.ndarray, wanted: np.ndarray) -> tuple[int, int] | None:
    """How many rows and columns to add above and before a mosaic of `tile` to make it one of `wanted`."""
    size = len(tile) * len(wanted)
    have, want = (np.tile(each, (size // len(each), size // len(each), 1)) for each in (tile, wanted))
    shifts = np.ndindex(len(wanted), len(wanted))
    return next(
        ((down, right) for down, right in shifts if np.allclose(np.roll(have, (down, right), (0, 1)), want)), None
    )


def pattern_name(tile: np.ndarray) -> str:
    name = next((name for name in NAMED if find_shift(tile, cfa_tile(name)) is not None), None)
    if name is None:
        return f"custom {len(tile)}x{len(tile)}"
    return "Bayer" if name in BAYER_PHASES else {"XTRANS": "X-Trans", "QUAD_BAYER": "Quad Bayer"}.get(name, name)
