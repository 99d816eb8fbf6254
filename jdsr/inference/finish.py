"""Light into the networks' domain, and their output back to light and on to a file's codes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Pieces = Iterator[tuple[int, int, Tensor]]

KNEE, LINEAR_KNEE, SLOPE = 0.04045, 0.0031308, 12.92  # of the sRGB curve
STRIP_VALUES = 2**17  # few enough to stay in the cache
DARKEST_WHITE = 1 / 16  # at which a network is shown a picture; it was not trained on much darker ones
NOISE_LEVELS = 16


@dataclass(frozen=True)
class Window:
    """The light that a network sees as 0 and as 1."""

    low: float = 0
    high: float = 1

    def encode(self, light: np.ndarray) -> Tensor:
        """In place, from float32 HW."""
        values = torch.from_numpy(light)
        for strip in values.split(max(STRIP_VALUES // light.shape[1], 1)):
            shares = strip.sub_(self.low).div_(self.high - self.low).clamp_(max=1)
            torch.copysign(_curve(shares.abs()), shares, out=strip)
        return values


def choose_window(light: np.ndarray, sees_below_black: bool, shown_white: float) -> Window:
    """One that holds the highlights, but for those far above the light that the result shows as white."""
    peak, dip = float(light.max()), max(-float(np.quantile(light[::7, ::7], 0.001)), 0)
    # A very dark picture is lifted, unless that would make its noise stronger than any sensor's.
    least = max(min(peak, shown_white), dip, 1e-6) / DARKEST_WHITE
    # A model that knows only clipped noise gets all of it above its black, since clipping would lighten the shadows.
    return Window(0 if sees_below_black else -dip, min(max(peak, 1), least))


@dataclass(frozen=True, eq=False)
class Finish:
    """Makes HWC codes of a network's output: back to light, through the matrix, and only then clipped."""

    window: Window
    matrix: np.ndarray
    dtype: np.dtype
    black: float | None = None  # as a share of the type's range, for codes that stay linear
    tone: np.ndarray | None = None  # a table over sRGB values from 0 to 1

    def __call__(self, light: Tensor) -> np.ndarray:
        """From 1CHW shares of the window."""
        _, _, height, width = light.shape
        pixels = np.empty((height, width, 3), self.dtype)
        black, top = self.black or 0, 1 if self.dtype.kind == "f" else np.iinfo(self.dtype).max
        matrix = torch.tensor(self.matrix * (self.window.high - self.window.low) * (1 - black), dtype=torch.float32)
        offset = torch.tensor(self.matrix.sum(axis=1) * self.window.low * (1 - black) + black, dtype=torch.float32)
        mixed = torch.addmm(offset, light[0].reshape(3, -1).T, matrix.T).clamp_(0, 1)
        values = mixed if self.black is not None else _curve(mixed)
        if self.tone is not None:
            values = torch.from_numpy(self.tone).index_select(0, values.mul_(len(self.tone) - 1).int().view(-1))
        if top > 1:
            values.mul_(top).add_(0.5)
        pixels[...] = values.view(height, width, 3).numpy()
        return pixels


def as_light(pieces: Pieces, shrink: int, origin: tuple[int, int]) -> Pieces:
    """A network's pieces from `origin` on, as strips of linear light, each pixel the mean of `shrink` squared."""
    for top, left, piece in pieces:
        piece = piece[..., max(origin[0] - top, 0) :, max(origin[1] - left, 0) :]
        top, left = max(top - origin[0], 0), max(left - origin[1], 0)
        rows = max(STRIP_VALUES // (3 * piece.shape[3] * shrink), 1) * shrink
        for start in range(0, piece.shape[2], rows):
            strip = piece[:, :, start : start + rows].contiguous()
            light = _inverse_curve(strip.abs()).copysign_(strip)
            yield (top + start) // shrink, left // shrink, functional.avg_pool2d(light, shrink) if shrink > 1 else light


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


# The sRGB curve for values from 0 up, which these overwrite. `jdsr.imaging.colour` is many times slower.
def _curve(light: Tensor) -> Tensor:
    power = light.clamp(min=LINEAR_KNEE).log_().div_(2.4).exp_()
    return light.clamp_(max=LINEAR_KNEE).mul_(SLOPE).add_(power, alpha=1.055).sub_(0.055 + SLOPE * LINEAR_KNEE)


def _inverse_curve(encoded: Tensor) -> Tensor:
    power = encoded.clamp(min=KNEE).add_(0.055).div_(1.055).log_().mul_(2.4).exp_()
    return power.add_(encoded.clamp_(max=KNEE).sub_(KNEE), alpha=1 / SLOPE)
