"""Colour filter arrays: periodic tiles in which each site sees one mix of red, green and blue."""

import math
from functools import cache

import numpy as np

# Each mix sums to 1, so that white reads 1 at every site. E is emerald and W is clear.
FILTERS = {
    "R": (1, 0, 0),
    "G": (0, 1, 0),
    "B": (0, 0, 1),
    "C": (0, 1 / 2, 1 / 2),
    "M": (1 / 2, 0, 1 / 2),
    "Y": (1 / 2, 1 / 2, 0),
    "E": (0, 3 / 4, 1 / 4),
    "W": (1 / 3, 1 / 3, 1 / 3),
}
BAYER_PHASES = ("RGGB", "GRBG", "GBRG", "BGGR")
NAMED = {
    **{name: f"{name[:2]}/{name[2:]}" for name in (*BAYER_PHASES, "CYGM", "RGBE")},
    "QUAD_BAYER": "RRGG/RRGG/GGBB/GGBB",
    "XTRANS": "GGRGGB/GGBGGR/BRGRBG/GGBGGR/GGRGGB/RBGBRG",
}
MAX_PERIOD = 16

# A name, rows of letters such as "RG/GB", or rows of RGB mixes.
Pattern = str | tuple[tuple[tuple[float, float, float], ...], ...]


@cache
def cfa_tile(pattern: Pattern) -> np.ndarray:
    """The pattern as a square (period, period, 3) array of mixes. It is shared: copy it before changing it."""
    rows = _spelled(pattern) if isinstance(pattern, str) else pattern
    if len({len(row) for row in rows}) != 1 or not rows[0]:
        raise ValueError("the rows of the pattern must all have one length")
    tile = np.array(rows, np.float32)
    if np.linalg.matrix_rank(tile.reshape(-1, 3)) < 3:
        raise ValueError("the pattern cannot tell red, green and blue apart; give it three independent filters")
    period = math.lcm(*tile.shape[:2])
    if period > MAX_PERIOD:
        raise ValueError(f"the pattern repeats every {period} pixels; use one that repeats within {MAX_PERIOD}")
    return np.tile(tile, (period // tile.shape[0], period // tile.shape[1], 1))


def is_bayer(tile: np.ndarray) -> bool:
    return any(np.array_equal(tile, cfa_tile(name)) for name in BAYER_PHASES)


def sample_mosaic(rgb: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """What a sensor with this tile at its top left sees of float (..., H, W, 3), as (..., H, W, 1)."""
    height, width = rgb.shape[-3:-1]
    mixes = np.tile(tile, (-(-height // len(tile)), -(-width // len(tile)), 1))[:height, :width]
    return np.einsum("...hwc,hwc->...hw", rgb, mixes)[..., None]


def _spelled(pattern: str) -> list[list[tuple[float, float, float]]]:
    rows = NAMED.get(pattern.upper(), pattern.upper()).split("/")
    if len(rows) < 2 or not set("".join(rows)) <= set(FILTERS):
        raise ValueError(
            f"'{pattern}' is not a colour filter array; use one of {', '.join(NAMED)}, "
            f"or rows of the letters {''.join(FILTERS)} such as RG/GB"
        )
    return [[FILTERS[letter] for letter in row] for row in rows]
