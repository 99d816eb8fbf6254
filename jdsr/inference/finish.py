"""Light into the networks' domain, and their output back to light and on to a file's codes."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jdsr.imaging.colour import linear_to_srgb, quantise, srgb_to_linear

Pieces = Iterator[tuple[int, int, Tensor]]

ENCODED_STEPS = 2**16
LINEAR_STEPS = 2**20 - 1  # the curve is 13 times steeper near black, so 16 bits of light would skip codes there
OVERSHOOT = 0.5  # how far a network's output may pass 0 and 1
STRIP_ROWS = 16  # few enough to stay in the cache
DARKEST_WHITE = 1 / 16  # at which a network is shown a picture; it was not trained on much darker ones
NOISE_LEVELS = 16


@dataclass(frozen=True)
class Window:
    """The light that a network sees as 0 and as 1."""

    low: float = 0
    high: float = 1

    def encode(self, light: np.ndarray) -> Tensor:
        """In place, from float32 HW."""
        for top in range(0, len(light), STRIP_ROWS):
            strip = light[top : top + STRIP_ROWS]
            strip[...] = linear_to_srgb(np.minimum((strip - self.low) / (self.high - self.low), 1))
        return torch.from_numpy(light)


def choose_window(light: np.ndarray, sees_below_black: bool, shown_white: float) -> Window:
    """One that holds the highlights, but for those far above the light that the result shows as white."""
    peak, dip = float(light.max()), max(-float(np.quantile(light[::7, ::7], 0.001)), 0)
    # A very dark picture is lifted, unless that would make its noise stronger than any sensor's.
    least = max(min(peak, shown_white), dip, 1e-6) / DARKEST_WHITE
    # A model that knows only clipped noise gets all of it above its black, since clipping would lighten the shadows.
    return Window(0 if sees_below_black else -dip, min(max(peak, 1), least))


class Finish:
    """Makes HWC pixels of a network's output: back to light, shrunk, through the matrix, and only then clipped.

    `codes` is a table over light from 0 to 1. Tables stand in for the sRGB curve, whose powers are slow.
    """

    def __init__(self, window: Window, shrink: int, matrix: np.ndarray, codes: np.ndarray) -> None:
        shares = srgb_to_linear(np.linspace(-OVERSHOOT, 1 + OVERSHOOT, round((1 + 2 * OVERSHOOT) * ENCODED_STEPS) + 1))
        self.light = (window.low + shares * (window.high - window.low)).astype(np.float32)
        self.shrink, self.codes = shrink, codes
        self.matrix = np.column_stack([matrix * (len(codes) - 1), np.full(3, 0.5)])  # the last column rounds

    def __call__(self, piece: Tensor) -> np.ndarray:
        planes, shrink = piece[0].numpy(), self.shrink
        _, height, width = planes.shape
        pixels = np.empty((height // shrink, width // shrink, 3), self.codes.dtype)
        for top in range(0, len(pixels), STRIP_ROWS):
            strip = pixels[top : top + STRIP_ROWS]
            steps = planes[:, top * shrink : (top + STRIP_ROWS) * shrink] * ENCODED_STEPS
            steps += OVERSHOOT * ENCODED_STEPS + 0.5
            light = cv2.merge(list(self.light.take(steps.astype(np.intp), mode="clip")))
            if shrink > 1:
                light = cv2.resize(light, strip.shape[1::-1], interpolation=cv2.INTER_AREA)
            self.codes.take(cv2.transform(light, self.matrix).astype(np.intp), mode="clip", out=strip)
        return pixels


def srgb_codes(dtype: np.dtype, tone: np.ndarray | None) -> np.ndarray:
    """A table for `Finish`. `tone` is one over sRGB values from 0 to 1."""
    curve = linear_to_srgb(np.linspace(0, 1, LINEAR_STEPS + 1, dtype=np.float32))
    if tone is not None:
        curve = np.interp(curve, np.linspace(0, 1, len(tone)), tone).astype(np.float32)
    return curve if dtype.kind == "f" else quantise(curve, dtype.type)


def placed(pieces: Pieces, origin: tuple[int, int], shrink: int) -> Pieces:
    """What lies from `origin` on, at its place in a result that is `shrink` times smaller."""
    for top, left, piece in pieces:
        top, left = top - origin[0], left - origin[1]
        yield max(top, 0) // shrink, max(left, 0) // shrink, piece[..., max(-top, 0) :, max(-left, 0) :]


def with_grain(pieces: Pieces, observed: Tensor, tile: np.ndarray, scale: int, share: float) -> Pieces:
    """Give back a share of what the network took from the mosaic, as grain without colour."""
    period, limits = len(tile), 3 * _noise_by_level(observed[0, 0].numpy(), len(tile))
    for top, left, piece in pieces:
        small = functional.avg_pool2d(piece, scale)[0]
        _, height, width = small.shape
        mixes = np.tile(tile, (height // period + 1, width // period + 1, 1))[:height, :width]
        kept = (small * torch.from_numpy(mixes).permute(2, 0, 1)).sum(0)
        taken = observed[0, 0, top // scale :, left // scale :][:height, :width] - kept
        # At edges the network also took the lens's blur, which is larger than noise and should stay away.
        limit = torch.from_numpy(np.interp(kept.numpy(), np.linspace(0, 1, NOISE_LEVELS), limits)).float()
        grain = torch.clamp(taken, -limit, limit)[None, None] * share
        yield top, left, piece + functional.interpolate(grain, scale_factor=scale, mode="bicubic")


def _noise_by_level(encoded: np.ndarray, period: int) -> np.ndarray:
    """The noise's deviation at even levels from 0 to 1, from the finest detail of four like sites, robustly."""
    height, width = (side - period for side in encoded.shape)
    a, b, c, d = (encoded[y : y + height : 5, x : x + width : 5] for y in (0, period) for x in (0, period))
    levels, detail = np.rint((a + b + c + d).clip(0, 4) / 4 * (NOISE_LEVELS - 1)), np.abs(a - b - c + d) / 2
    found = np.unique(levels)
    deviations = [np.median(detail[levels == level]) / 0.6745 for level in found]
    return np.interp(np.arange(NOISE_LEVELS), found, deviations) if deviations else np.zeros(NOISE_LEVELS)
