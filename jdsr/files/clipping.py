"""Where a sensor really clips. Many do so below the level that their files state, which turns highlights pink."""

import numpy as np

LOWEST = 0.7  # of the stated range; no camera is known to be further off
BIN = 0.002  # of that range: under the photon noise of a bright surface, which therefore fills many bins
BINS_BELOW = 8
LEAST_PILE = 16
STUCK_SHARE = 1e-5  # of the sites may lie above any level


def clipping_levels(samples: np.ndarray, channels: np.ndarray, black: float, white: float) -> np.ndarray:
    """The code at which each site of the tile clips: where its channel's samples pile up, or else `white`."""
    period, levels = len(channels), np.full(channels.shape, float(white))
    floor, width = black + LOWEST * (white - black), max(BIN * (white - black), 1)
    for channel in np.unique(channels):
        planes = [samples[row::period, column::period] for row, column in np.argwhere(channels == channel)]
        bright = np.concatenate([plane[plane > int(floor)] for plane in planes])
        stuck = 2 + STUCK_SHARE * sum(plane.size for plane in planes)
        levels[channels == channel] = _pile(np.minimum(bright, int(white)), floor, width, stuck) or white
    # Without noise, as in a drawn chart, any flat colour is a pile. Only one of all colours at one level is proof.
    if np.ptp(levels) > BINS_BELOW * width and not _is_noisy(samples, period, floor):
        levels[:] = white
    return levels


def _pile(codes: np.ndarray, floor: float, width: float, stuck: float) -> float | None:
    """The level of two bins that hold more than the several below them, with next to nothing above."""
    bins = ((codes - np.float32(floor)) / np.float32(width)).astype(np.intp)
    counts = np.bincount(bins, minlength=round(1 / BIN) + 2)
    under = np.concatenate([[0], counts.cumsum()])
    starts = np.arange(BINS_BELOW, len(counts) - 1)
    pile, above = under[starts + 2] - under[starts], len(codes) - under[starts + 2]
    below = under[starts] - under[starts - BINS_BELOW]
    fits = (pile >= LEAST_PILE) & (pile > below) & (above <= stuck + pile / 20)
    if not fits.any():
        return None
    start = starts[(pile * fits).argmax()]
    return float(np.median(codes[(bins >= start) & (bins < start + 2)]))


def _is_noisy(samples: np.ndarray, period: int, floor: float) -> bool:
    rows = samples[:: 4 * period + 1]
    left, right = rows[:, :-period], rows[:, period:]
    return bool(2 * np.count_nonzero((left != right) & (left < floor)) > np.count_nonzero(left < floor))
