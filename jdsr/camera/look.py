"""A small linear picture of a mosaic, and the tone curve that makes it look like the camera's JPEG."""

import io

import cv2
import numpy as np
from PIL import Image

from jdsr.camera.mosaic import Mosaic, site_planes
from jdsr.imaging.colour import GREY_WEIGHTS, linear_to_srgb

SMALL_SIDE = 1024
CURVE_STEPS = 2**16
SHARES = np.array([0.5, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99.5]) / 100
LEAST_GAP = 0.03  # between the curve's knots, so that a flat scene's noise does not bend it
SLOPES = 0.2, 4  # the least and the most between knots
BLACK_BAR = 0.03


def small_picture(light: np.ndarray, mosaic: Mosaic) -> np.ndarray:
    """Float HWC under the sRGB curve, as the sensor lies: the plain look with whole tiles as pixels."""
    period = len(mosaic.tile)
    down, across = (side // period for side in light.shape)
    shrink = max(max(down, across) / SMALL_SIDE, 1)
    size = (max(round(across / shrink), 1), max(round(down / shrink), 1))
    planes = site_planes(light[: down * period, : across * period], period).values()
    sites = np.dstack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])
    matrix = 2**mosaic.baseline * mosaic.to_srgb @ np.linalg.pinv(mosaic.tile.reshape(-1, 3))
    return linear_to_srgb((sites @ matrix.T.astype(np.float32)).clip(0, 1))


def camera_curve(plain: np.ndarray, embedded: bytes | np.ndarray | None) -> np.ndarray | None:
    """A table from plain sRGB values to the camera's, which matches their histograms. None without its picture."""
    from scipy.interpolate import PchipInterpolator  # on use: slow to import

    theirs = _decoded(embedded)
    if theirs is None:
        return None
    ours, theirs = _same_view(plain @ GREY_WEIGHTS, theirs)
    knots = [(0.0, 0.0)]
    for x, y in zip(np.quantile(ours, SHARES), np.quantile(theirs, SHARES), strict=True):
        (last_x, last_y), (least, most) = knots[-1], SLOPES
        if last_x + LEAST_GAP <= x <= 1 - LEAST_GAP:
            y = np.clip(y, last_y + least * (x - last_x), last_y + most * (x - last_x))
            knots.append((x, min(y, 1 - (1 - x) / 50)))  # still rising, so that no highlight is lost
    return PchipInterpolator(*np.transpose([*knots, (1, 1)]))(np.linspace(0, 1, CURVE_STEPS)).astype(np.float32)


def _decoded(embedded: bytes | np.ndarray | None) -> np.ndarray | None:
    """Its grey values from 0 to 1, without the black bars that fit a picture into a thumbnail of another shape."""
    if embedded is None:
        return None
    try:
        image = Image.open(io.BytesIO(embedded)) if isinstance(embedded, bytes) else Image.fromarray(embedded)
        image.thumbnail((SMALL_SIDE, SMALL_SIDE), Image.Resampling.BOX, reducing_gap=1)
        grey = np.asarray(image.convert("L")) / 255
    except (OSError, ValueError, TypeError):
        return None  # a damaged preview is no reason to lose the picture
    grey = grey if grey.shape[0] <= grey.shape[1] else grey.T
    lit = grey.max(axis=1) > BLACK_BAR
    bar = min(lit.argmax(), lit[::-1].argmax())
    return grey[bar : len(grey) - bar] if lit.any() and bar < len(grey) / 6 else grey


def _same_view(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A camera that is set to 16:9 or 1:1 shows only the middle of the frame."""
    ours = ours if ours.shape[0] <= ours.shape[1] else ours.T
    zoom = min(np.divide(ours.shape, theirs.shape))
    top, left = ((np.array(ours.shape) - zoom * np.array(theirs.shape)) / 2).astype(int)
    ours = ours[top : ours.shape[0] - top, left : ours.shape[1] - left]
    # At one size, since shrinking narrows a histogram.
    size = min(ours.shape, theirs.shape)[::-1]
    return cv2.resize(ours, size, interpolation=cv2.INTER_AREA), cv2.resize(theirs, size, interpolation=cv2.INTER_AREA)
