"""From a sensor's codes to white-balanced linear light, one named step after another. Nothing is clipped here.

Full exposure of the least amplified colour is 1. Noise stays below 0, and the other colours reach above 1.
"""

import cv2
import numpy as np

from jdsr.camera.bad_sites import fill_in, find_bad_sites
from jdsr.camera.fringes import undo_fringes
from jdsr.camera.mosaic import Levels, Mosaic, site_planes
from jdsr.imaging.cfa import is_bayer

NEARLY_CLIPPED = 0.997  # some sensors clip a little unevenly from column to column
GREEN_BLOCK = 32  # tiles
LARGEST_GREEN_SPLIT = 0.05  # of each green, from their mean
STRIP_ROWS = 96


def calibrate(mosaic: Mosaic) -> np.ndarray:
    """Float32 HW light."""
    assert mosaic.levels
    colours = np.unique(mosaic.tile.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(mosaic.tile.shape[:2])
    light, clipped = _to_light(mosaic, mosaic.levels)
    if mosaic.opcodes.bad_sites:
        _mend(light, clipped, colours, np.concatenate(mosaic.opcodes.bad_sites))
    _mend(light, clipped, colours, find_bad_sites(light, colours))
    _undo_shading(light, mosaic)
    if is_bayer(mosaic.tile):
        _equalise_greens(light, mosaic.tile)
    if colours.max() == 2:  # with more than three filters, no rule tells one from the others
        _rebuild_highlights(light, clipped, colours)
    if is_bayer(mosaic.tile) and not mosaic.opcodes.corrects_fringes:
        undo_fringes(light, mosaic.tile)
    return light


def site_gains(tile: np.ndarray, levels: Levels) -> np.ndarray:
    return 1 / (tile @ (1 / levels.gains))


def _to_light(mosaic: Mosaic, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """The light, and which sites were clipped."""
    height, width = mosaic.samples.shape
    light, clipped, period = np.empty((height, width), np.float32), np.empty((height, width), bool), len(mosaic.tile)
    scales = site_gains(mosaic.tile, levels) / (levels.white - levels.black.min())
    sites = np.arange(width) % period
    for row in range(period):
        black, scale, clips = np.array([levels.black, scales, levels.clips], np.float32)[:, row, sites]
        codes, rows = mosaic.samples[row::period], light[row::period]
        np.greater_equal(codes, black + NEARLY_CLIPPED * (clips - black), out=clipped[row::period])
        np.minimum(codes, clips, out=rows)
        rows -= (black + mosaic.opcodes.column_black).astype(np.float32)
        if isinstance(mosaic.opcodes.row_black, np.ndarray):
            rows -= mosaic.opcodes.row_black[row::period, None]
        rows *= scale
        # A site with a higher black level has less range, but must still reach white.
        np.maximum(rows, scale * np.float32(levels.white - levels.black.min()), out=rows, where=clipped[row::period])
    return light, clipped


def _mend(light: np.ndarray, clipped: np.ndarray, colours: np.ndarray, sites: np.ndarray) -> None:
    fill_in(light, colours, sites)
    # A site amid clipped ones counts as clipped too: ask the same site of the next tile.
    rows, columns = sites.T
    clipped[rows, columns] = False  # first, since that site may be a bad one too
    clipped[rows, columns] = clipped[rows, np.abs(columns - len(colours)) % light.shape[1]]


def _undo_shading(light: np.ndarray, mosaic: Mosaic) -> None:
    period = len(mosaic.tile)
    for gain_map in mosaic.opcodes.gain_maps:
        gains = gain_map.spread(*light.shape)
        if gain_map.colour is not None:
            rows, columns = np.arange(light.shape[0])[gain_map.rows], np.arange(light.shape[1])[gain_map.columns]
            gains[mosaic.tile[..., gain_map.colour][np.ix_(rows % period, columns % period)] == 0] = 1
        light[gain_map.rows, gain_map.columns] *= gains


def _equalise_greens(light: np.ndarray, tile: np.ndarray) -> None:
    """Light that leaks from red and blue makes the two greens differ, by a share that changes slowly over the frame."""
    first, second = (plane for site, plane in site_planes(light, 2).items() if tile[site][1])
    down, across = (side // 2 // GREEN_BLOCK for side in light.shape)
    if min(down, across) < 1:
        return
    one, other = (
        cv2.resize(plane[: down * GREEN_BLOCK, : across * GREEN_BLOCK], (across, down), interpolation=cv2.INTER_AREA)
        for plane in (first, second)
    )
    # Their difference over their sum, fading out at black. Edges and stripes differ too, which the median ignores.
    split: np.ndarray = (one - other) * (one + other) / ((one + other) ** 2 + 0.004**2)
    split = cv2.medianBlur(cv2.copyMakeBorder(split, 2, 2, 2, 2, cv2.BORDER_REFLECT_101), 5)[2:-2, 2:-2]
    split = cv2.blur(split, (3, 3)).clip(-LARGEST_GREEN_SPLIT, LARGEST_GREEN_SPLIT)
    first *= cv2.resize(1 / (1 + split), first.shape[::-1])
    second *= cv2.resize(1 / (1 - split), second.shape[::-1])


def _rebuild_highlights(light: np.ndarray, clipped: np.ndarray, colours: np.ndarray) -> None:
    """Raise each clipped site to what the other colours around it suggest, so that a highlight does not turn pink."""
    reach = 1 if len(colours) == 2 else 2  # so far that even a corner has all three colours
    around = np.ones((2 * reach + 1,) * 2, np.uint8)
    for top in range(0, len(light), STRIP_ROWS):
        columns = np.flatnonzero(clipped[top : top + STRIP_ROWS].any(axis=0))
        if not len(columns):
            continue
        rows = slice(max(top - reach, 0), top + STRIP_ROWS + reach)
        window = rows, slice(max(columns[0] - reach, 0), columns[-1] + reach + 1)
        values, lost = light[window], clipped[window]
        places = (
            (np.arange(side) + part.start) % len(colours) for side, part in zip(values.shape, window, strict=True)
        )
        kinds = colours.astype(np.uint8)[np.ix_(*places)]
        sites = lost.copy()
        sites[: top - rows.start] = sites[top - rows.start + STRIP_ROWS :] = False
        # The brightest of each colour among the adjacent sites, and whether any of them is clipped.
        near = np.stack([cv2.dilate(values * (kinds == kind), around)[sites] for kind in range(3)]).clip(min=0)
        near_lost = sum(cv2.dilate((lost & (kinds == kind)).view(np.uint8), around)[sites] for kind in range(3))
        others = np.where(np.arange(3)[:, None] == kinds[sites], 1, near)
        # From warm light to cold, one colour stays near the geometric mean of the others. With two lost, take grey.
        guess = np.where(near_lost == 1, np.sqrt(others.prod(axis=0)), near.max(axis=0))
        values[sites] = np.maximum(values[sites], guess)
