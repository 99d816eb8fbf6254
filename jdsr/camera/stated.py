"""What the user says of a mosaic, checked, and the `Mosaic` that it makes of bare samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from jdsr.camera.dumps import Layout
from jdsr.camera.mosaic import Levels, Mosaic
from jdsr.errors import JdsrError
from jdsr.imaging.cfa import cfa_tile
from jdsr.imaging.colour import quantise

Encoding = Literal["srgb", "linear"]


@dataclass(frozen=True)
class Stated:
    """Levels, white balance and the matrix also replace a raw file's own."""

    cfa: str | None = None
    encoding: Encoding | None = None
    black: Sequence[float] | None = None  # one level, or one for each site of the tile, row by row
    white: float | None = None
    white_balance: Sequence[float] | None = None  # the gains on red, green and blue
    matrix: Sequence[float] | None = None  # from white-balanced camera colours to linear sRGB, row by row
    layout: Layout | None = None  # of a headerless file

    def __post_init__(self) -> None:
        levels = {"--black": self.black, "--white": self.white, "--white-balance": self.white_balance}
        missing = [name for name, value in levels.items() if value is None]
        if self.encoding not in (None, "srgb", "linear"):
            raise JdsrError(f"--encoding: '{self.encoding}' is unknown; use srgb or linear")
        if self.layout and not (self.cfa and self.encoding):
            raise JdsrError("--size: a dump states nothing of itself; add --cfa PATTERN and --encoding linear or srgb")
        if self.cfa is None and self.encoding:
            raise JdsrError("--encoding: only a mosaic given with --cfa needs it; add --cfa, or leave it out for raws")
        if self.encoding == "linear" and missing:
            raise JdsrError(
                f"--encoding linear: levels and white balance are never guessed; add {' and '.join(missing)}"
            )
        if not self.is_linear and (len(missing) < len(levels) or self.matrix is not None):
            raise JdsrError(
                "--black, --white, --white-balance and --matrix describe linear data; add --encoding linear"
            )
        self._check_numbers()
        if self.cfa is not None:
            try:
                cfa_tile(self.cfa)
            except ValueError as error:
                raise JdsrError(f"--cfa: {error}") from None

    def _check_numbers(self) -> None:
        if self.black is not None and not all(0 <= level < np.inf for level in self.black):
            raise JdsrError("--black: levels must be numbers from 0 up")
        gains = self.white_balance
        if gains is not None and (len(gains) != 3 or not all(0 < gain < np.inf for gain in gains)):
            raise JdsrError("--white-balance: give three gains above 0, for red, green and blue, such as 2 1 1.5")
        if self.matrix is not None:
            rows = np.resize(np.array(self.matrix, float), (3, 3))
            keeps_white = len(self.matrix) == 9 and np.allclose(rows.sum(axis=1), 1, atol=0.05)
            if not keeps_white or abs(np.linalg.det(rows)) < 1e-3:
                raise JdsrError(
                    "--matrix: give nine numbers, row by row, that take white-balanced camera colours to linear sRGB; "
                    "the rows must be independent, and each must sum to 1"
                )

    @property
    def is_linear(self) -> bool:
        return self.cfa is None or self.encoding == "linear"

    def applied_to(self, name: object, mosaic: Mosaic) -> Mosaic:
        """A linear mosaic, with all that is stated in place of its own."""
        sites = mosaic.tile.shape[:2]
        parts: dict = vars(mosaic.levels).copy() if mosaic.levels else {}
        if self.black is not None:
            if len(self.black) not in (1, sites[0] * sites[1]):
                raise JdsrError(f"--black: give one level, or one for each of the {sites[0] * sites[1]} sites")
            parts["black"] = np.resize(np.array(self.black, float), sites)
        if self.white is not None:
            parts |= {"white": self.white, "clips": np.full(sites, float(self.white))}
        if self.white_balance is not None:
            parts["gains"] = np.array(self.white_balance, float) / min(self.white_balance)
        levels = Levels(**parts)
        if not levels.black.max() < levels.white < np.inf:
            raise JdsrError(
                f"{name}: the white level {levels.white:g} is not above the black level {levels.black.max():g}; "
                "give the sensor's own with --black and --white"
            )
        if self.matrix is not None:
            to_srgb = np.reshape(np.array(self.matrix, float), (3, 3))
            mosaic = replace(mosaic, to_srgb=to_srgb, has_own_matrix=False, daylight=None)
        return replace(mosaic, levels=levels)

    def mosaic(self, name: object, codes: np.ndarray, top: int | None = None) -> Mosaic:
        """The mosaic that a grey HWC picture holds. `top` is its largest possible code, if that is not its type's."""
        if self.cfa is None:
            raise JdsrError(
                f"{name}: not a camera raw; for a mosaic stored as a grey picture add --cfa PATTERN, "
                "and for an ordinary photograph run `jdsr upscale`"
            )
        if codes.shape[2] > 1 and (codes != codes[..., :1]).any():
            raise JdsrError(f"{name}: a colour picture, not a mosaic; run `jdsr upscale` on it")
        if self.encoding is None and codes.dtype != np.uint8:
            raise JdsrError(
                f"{name}: with more than 8 bits it may be a linear sensor dump; add --encoding srgb, "
                "or --encoding linear with --black, --white and --white-balance"
            )
        samples, tile = codes[..., 0], cfa_tile(self.cfa)
        if self.encoding != "linear":
            return Mosaic(quantise(samples, samples.dtype.type, top) if top else samples, tile)
        mosaic = self.applied_to(name, Mosaic(samples, tile))
        if self.white and samples.dtype.kind == "u" and np.mean(samples > 2 * self.white) > 0.25:
            raise JdsrError(
                f"{name}: its codes run to {samples.max()}, far above --white {self.white:g}; "
                "give levels in the file's own codes, and for a dump check --packing"
            )
        return mosaic
