"""Lateral colour: a lens draws red and blue a little larger or smaller than green, most of all in the corners.

The networks remove narrow fringes. Wider ones are measured from the picture, and undone in the Bayer mosaic.
"""

import cv2
import numpy as np

from jdsr.camera.mosaic import site_planes

PATCH, MARGIN = 96, 12  # sites
PATCHES_A_SIDE, LEAST_PATCHES = 14, 30
SMOOTHING = 2.0  # sigma in sites: it hides the pattern, and makes shifts of a few sites look like slopes
NARROW, WIDEST = 0.6, 8  # sites
DARK = 0.005  # keeps the logarithm from magnifying noise at black


def undo_fringes(light: np.ndarray, tile: np.ndarray) -> None:
    centre = (np.array(light.shape) - 1) / 2
    reach = float(np.hypot(*centre))
    for site, plane in site_planes(light, 2).items():
        if tile[site][1] or (fringe := measure_fringe(light, tile, int(tile[site].argmax()))) is None:
            continue
        ys, xs = (np.arange(plane.shape[axis], dtype=np.float32) for axis in range(2))
        down, across = (((2 * at + site[axis] - centre[axis]) / reach).astype("f4") for axis, at in enumerate((ys, xs)))
        outward = (fringe[0] + fringe[1] * (down[:, None] ** 2 + across**2)) / 2  # in this plane's pixels
        source = xs + outward * across, ys[:, None] + outward * down[:, None]
        moved = cv2.remap(plane, *source, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
        # In linear light, the kernel's ringing beside a highlight would be a dark line.
        floor = cv2.remap(
            cv2.erode(plane, np.ones((3, 3), np.uint8)), *source, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
        )
        plane[...] = np.maximum(moved, floor)


def measure_fringe(light: np.ndarray, tile: np.ndarray, colour: int) -> tuple[float, float] | None:
    """(a, b): at a share r of the way to a corner, the colour lies a r + b r^3 sites further out than green.

    None if that is narrow, or if the picture does not show it beyond doubt.
    """
    counts = [min(side // PATCH, PATCHES_A_SIDE) for side in light.shape]
    if counts[0] * counts[1] < LEAST_PATCHES:
        return None
    tops, lefts = (
        np.linspace(0, side - PATCH, n, dtype=int) // 2 * 2 for side, n in zip(light.shape, counts, strict=True)
    )
    mixes = np.tile(tile[..., [colour, 1]] / tile[..., [colour, 1]].mean((0, 1)), (PATCH // 2, PATCH // 2, 1))
    centre, found = np.array(light.shape) / 2, []
    for top in tops:
        for left in lefts:
            place = (np.array([top, left]) + PATCH / 2 - centre) / np.hypot(*centre)
            radius = np.hypot(*place) + 1e-9
            patch = light[top : top + PATCH, left : left + PATCH, None] * mixes
            found.append((radius, *_shift_in(patch, (place / radius).astype(np.float32))))
    radii, shifts, certainty = np.transpose(found)
    return _fit(radii, shifts, certainty)


def _shift_in(patch: np.ndarray, outward: np.ndarray) -> tuple[float, float]:
    """How far the first of two colours lies outward of the second, and the inverse of that figure's variance."""
    smooth = np.log(cv2.GaussianBlur(patch, (0, 0), SMOOTHING).clip(min=0) + np.float32(DARK))
    detail = smooth - cv2.blur(smooth, (13, 13))
    inner = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    sizes = np.sqrt(np.mean(detail[inner] ** 2, axis=(0, 1))) + np.float32(1e-6)
    first, second = detail[..., 0] / sizes[0], detail[..., 1] / sizes[1]
    down, across = np.gradient((first + second) / 2)
    slope, difference = (down * outward[0] + across * outward[1])[inner], (second - first)[inner]
    energy = np.mean(slope**2) + 1e-9
    shift = np.mean(slope * difference) / energy
    return shift, energy / (np.mean((difference - shift * slope) ** 2) + 1e-2)


def _fit(radii: np.ndarray, shifts: np.ndarray, certainty: np.ndarray) -> tuple[float, float] | None:
    """Coloured edges mislead single patches, so those that disagree lose their weight."""
    powers, weights = np.column_stack([radii, radii**3]), certainty
    for _ in range(5):
        inverse = np.linalg.pinv(powers.T * weights @ powers)
        fringe = inverse @ (powers.T * weights) @ shifts
        errors = shifts - powers @ fringe
        weights = certainty / (1 + (errors / 0.2) ** 2)
    widest = np.abs(powers @ fringe).max()
    # The standard error in a corner, which is large where only the middle of the picture has edges.
    doubt = np.sqrt(np.mean(weights * errors**2) * inverse.sum())
    explains = np.sum(weights * errors**2) < 0.5 * np.sum(weights * shifts**2)
    return (float(fringe[0]), float(fringe[1])) if explains and max(NARROW, 4 * doubt) < widest < WIDEST else None
