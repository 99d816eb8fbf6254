"""Sites that are stuck or dead: finding those that no file names, and filling all in from their neighbours."""

import cv2
import numpy as np

from jdsr.camera.mosaic import site_planes

RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
OFFSETS = np.delete(np.mgrid[-2:3, -2:3].reshape(2, -1), 12, axis=1)  # of the 24 sites around one
ADJACENT = (np.abs(OFFSETS).sum(axis=0) == 1)[:, None]
STANDS_OUT = 1.5  # times the largest spread of any colour around it
SPILL = 0.1  # the share of its step by which real detail moves the adjacent sites, at least
LEAST_STEP = 0.02  # in the square root of light
DARK = 0.002  # keeps the square root from magnifying noise at black
AT_ONCE = 50_000  # sites, to bound the memory of their surroundings


def find_bad_sites(light: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(count, 2) places of sites that stand out from their colour's neighbours, and take no adjacent site along.

    A lens spreads even a star over the adjacent sites, so real detail does.
    """
    suspects = _suspects(light, len(colours))
    batches = np.split(suspects, range(AT_ONCE, len(suspects), AT_ONCE))
    return np.concatenate([sites[_are_bad(light, colours, sites)] for sites in batches])


def _are_bad(light: np.ndarray, colours: np.ndarray, sites: np.ndarray) -> np.ndarray:
    around, kinds = _surroundings(light, colours, sites)
    around, own = (np.sqrt(np.maximum(values, 0) + DARK) for values in (around, light[tuple(sites.T)]))
    step, spread, rise = np.zeros((3, len(sites)), np.float32)
    for kind in range(colours.max() + 1):
        alike = kinds == kind
        highest, lowest = np.where(alike, around, -np.inf).max(axis=0), np.where(alike, around, np.inf).min(axis=0)
        spread = np.maximum(spread, highest - lowest)
        is_own = (colours[tuple(sites.T % len(colours))] == kind) & alike.any(axis=0)
        step[is_own] = (own - own.clip(lowest, highest))[is_own]
        farther = alike & ~ADJACENT
        level = (around * farther).sum(axis=0) / farther.sum(axis=0).clip(min=1)
        rise += ((around - level) * (alike & ADJACENT)).sum(axis=0) / 4
    return (np.abs(step) > STANDS_OUT * spread + LEAST_STEP) & (rise * np.sign(step) < SPILL * np.abs(step))


def fill_in(light: np.ndarray, colours: np.ndarray, sites: np.ndarray) -> None:
    """Give each site the median of the sound neighbours of its colour."""
    before, light[tuple(sites.T)] = light[tuple(sites.T)], np.nan
    for start in range(0, len(sites), AT_ONCE):
        some = sites[start : start + AT_ONCE]
        around, kinds = _surroundings(light, colours, some)
        alike = np.ma.masked_where(np.isnan(around) | (kinds != colours[tuple(some.T % len(colours))]), around)
        light[tuple(some.T)] = np.ma.median(alike, axis=0).filled(before[start : start + AT_ONCE])


def _suspects(light: np.ndarray, period: int) -> np.ndarray:
    """A quick first test, against the same site of the eight adjacent tiles."""
    found = [np.empty((0, 2), int)]
    for site, view in site_planes(light, period).items():
        if min(view.shape) > 2:
            plane = np.ascontiguousarray(view)
            highest, lowest = cv2.dilate(plane, RING), cv2.erode(plane, RING)
            # Twice the distance from the middle of their range, against three times that range.
            odd = cv2.absdiff(plane * 2, highest + lowest) > 3 * cv2.subtract(highest, lowest)
            found.append(np.column_stack(np.divmod(np.flatnonzero(odd), plane.shape[1])) * period + site)
    return np.concatenate(found)


def _surroundings(light: np.ndarray, colours: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The light and the colours of the 24 sites around each, as (24, count). Beyond the edge, the colour is -1."""
    rows, columns = OFFSETS[:, :, None] + sites.T[:, None]
    inside = (rows >= 0) & (rows < light.shape[0]) & (columns >= 0) & (columns < light.shape[1])
    kinds = np.where(inside, colours[rows % len(colours), columns % len(colours)], -1)
    return light[rows * inside, columns * inside], kinds
