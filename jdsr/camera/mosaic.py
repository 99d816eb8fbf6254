"""A mosaic with all that is needed to develop it: its way into the networks' domain, and out again to sRGB."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jdsr.errors import JdsrError
from jdsr.files.write import Shot
from jdsr.imaging.cfa import BAYER_PHASES, NAMED, cfa_tile
from jdsr.imaging.colour import linear_to_srgb, quantise, srgb_to_linear, to_float

Encoding = Literal["srgb", "linear"]

ENCODED_STEPS = 2**16 - 1
LINEAR_STEPS = 2**20 - 1  # the curve is 13 times steeper near black, so 16 bits of light would skip codes there
STRIP_ROWS = 16  # few enough to stay in the cache, and that BLAS wakes no threads to compete with torch's


@dataclass(frozen=True, eq=False)
class Levels:
    """How a linear sensor's codes measure light. `black` and `gains` hold one value for each site of the tile."""

    black: np.ndarray
    white: float
    gains: np.ndarray
    saturation: float | None = None  # the code at which the sensor clips, if that is below `white`

    def encode(self, codes: np.ndarray, site: tuple[int, int]) -> np.ndarray:
        """One site's codes as the networks know them: white-balanced, clipped, under the sRGB curve."""
        # As in LibRaw, the least gain is 1. All colours then clip at one level, which keeps highlights neutral.
        span = self.white - self.black.min()
        light = (codes - self.black[site]) * (self.gains[site] / self.gains.min() / span)
        ceiling = 1 if self.saturation is None else (self.saturation - self.black.max()) / span
        light = np.where(codes >= self.white, ceiling, np.clip(light, 0, ceiling))
        return linear_to_srgb(light).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Mosaic:
    samples: np.ndarray  # HW, as the sensor lies
    tile: np.ndarray  # at the top left sample
    levels: Levels | None = None  # None where the samples are sRGB-encoded over their type's range
    to_srgb: np.ndarray | None = None  # from white-balanced camera colours, in linear light
    orientation: int = 1  # as in EXIF
    pixel_aspect: float = 1  # a site's width over its height
    shot: Shot = field(default_factory=dict)

    def encoded(self) -> np.ndarray:
        """Float32 HW in the networks' domain."""
        if self.levels is None:
            return np.array(to_float(self.samples))
        encoded, period = np.empty(self.samples.shape, np.float32), len(self.tile)
        for row, column in np.ndindex(period, period):
            codes = self.samples[row::period, column::period]
            if codes.dtype.kind == "f":
                encoded[row::period, column::period] = self.levels.encode(codes, (row, column))
            else:
                table = self.levels.encode(np.arange(2**16), (row, column))
                encoded[row::period, column::period] = table[codes]
        return encoded


@dataclass(frozen=True)
class Stated:
    """What the user says of a mosaic. Levels and white balance also replace a raw file's own."""

    cfa: str | None = None
    encoding: Encoding | None = None
    black: Sequence[float] | None = None  # one level, or one for each site of the tile, row by row
    white: float | None = None
    white_balance: Sequence[float] | None = None  # the gains on red, green and blue

    def __post_init__(self) -> None:
        levels = {"--black": self.black, "--white": self.white, "--white-balance": self.white_balance}
        missing = [name for name, value in levels.items() if value is None]
        if self.encoding not in (None, "srgb", "linear"):
            raise JdsrError(f"--encoding: '{self.encoding}' is unknown; use srgb or linear")
        if self.cfa is None and self.encoding:
            raise JdsrError("--encoding: only a mosaic given with --cfa needs it; add --cfa, or leave it out for raws")
        if self.encoding == "linear" and missing:
            raise JdsrError(
                f"--encoding linear: levels and white balance are never guessed; add {' and '.join(missing)}"
            )
        if self.cfa is not None and self.encoding != "linear" and len(missing) < len(levels):
            raise JdsrError("--black, --white and --white-balance describe linear data; add --encoding linear")
        if self.black is not None and not all(0 <= level < np.inf for level in self.black):
            raise JdsrError("--black: levels must be numbers from 0 up")
        gains = self.white_balance
        if gains is not None and (len(gains) != 3 or not all(0 < gain < np.inf for gain in gains)):
            raise JdsrError("--white-balance: give three gains above 0, for red, green and blue, such as 2 1 1.5")
        if self.cfa is not None:
            try:
                cfa_tile(self.cfa)
            except ValueError as error:
                raise JdsrError(f"--cfa: {error}") from None

    def levels(self, name: object, tile: np.ndarray, own: Levels | None = None) -> Levels:
        """The stated levels, with the file's `own` for those that are not stated."""
        sites = tile.shape[:2]
        parts: dict = vars(own).copy() if own else {}
        if self.black is not None:
            if len(self.black) not in (1, sites[0] * sites[1]):
                raise JdsrError(f"--black: give one level, or one for each of the {sites[0] * sites[1]} sites")
            parts["black"] = np.resize(np.array(self.black, float), sites)
        if self.white is not None:
            parts |= {"white": self.white, "saturation": None}
        if self.white_balance is not None:
            parts["gains"] = 1 / (tile @ (1 / np.array(self.white_balance, float)))
        levels = Levels(**parts)
        if not levels.black.max() < levels.white < np.inf:
            raise JdsrError(
                f"{name}: the white level {levels.white:g} is not above the black level {levels.black.max():g}; "
                "give the sensor's own with --black and --white"
            )
        return levels

    def mosaic(self, name: object, pixels: np.ndarray, stored_bits: int | None = None) -> Mosaic:
        """The mosaic that a grey HWC picture holds."""
        if self.cfa is None:
            raise JdsrError(
                f"{name}: not a camera raw; for a mosaic stored as a grey picture add --cfa PATTERN, "
                "and for an ordinary photograph run `jdsr upscale`"
            )
        if pixels.shape[2] > 1 and (pixels != pixels[..., :1]).any():
            raise JdsrError(f"{name}: a colour picture, not a mosaic; run `jdsr upscale` on it")
        if self.encoding is None and pixels.dtype != np.uint8:
            raise JdsrError(
                f"{name}: with more than 8 bits it may be a linear sensor dump; add --encoding srgb, "
                "or --encoding linear with --black, --white and --white-balance"
            )
        samples, tile = pixels[..., 0], cfa_tile(self.cfa)
        if self.encoding != "linear":
            return Mosaic(samples, tile)
        if stored_bits:  # levels are stated in the file's own codes
            samples = np.rint(to_float(samples) * (2**stored_bits - 1)).astype(samples.dtype)
        return Mosaic(samples, tile, self.levels(name, tile))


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


class ToSrgb:
    """Undoes the sRGB curve, mixes the colours and applies the curve again, with tables in place of powers."""

    def __init__(self, matrix: np.ndarray, dtype: np.dtype) -> None:
        self.light = srgb_to_linear(np.linspace(0, 1, ENCODED_STEPS + 1)).astype(np.float32)
        self.matrix = (matrix.T * LINEAR_STEPS).astype(np.float32)
        curve = linear_to_srgb(np.linspace(0, 1, LINEAR_STEPS + 1, dtype=np.float32))
        self.codes = curve if dtype.kind == "f" else quantise(curve, dtype.type)

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        """Float CHW, unclipped, to HWC."""
        _, height, width = planes.shape
        pixels = np.empty((height, width, 3), self.codes.dtype)
        for top in range(0, height, STRIP_ROWS):
            steps = planes[:, top : top + STRIP_ROWS] * ENCODED_STEPS + 0.5
            # Clipped before the matrix, where a blown highlight is still equal in all three colours.
            light = self.light.take(steps.astype(np.intp), mode="clip").reshape(3, -1)
            mixed = (light.T @ self.matrix).astype(np.intp)
            self.codes.take(mixed, mode="clip", out=pixels[top : top + STRIP_ROWS].reshape(-1, 3))
        return pixels
