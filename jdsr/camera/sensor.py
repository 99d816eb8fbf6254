"""A camera raw as a `Mosaic`: the sensor's samples, the levels and colours that LibRaw would apply, and the shot."""

import functools
import itertools
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.ExifTags import Base

from jdsr.camera.mosaic import Levels, Mosaic, Stated
from jdsr.errors import JdsrError
from jdsr.files.raw import black_levels, open_raw, postprocess, site_channels
from jdsr.files.read import reading
from jdsr.files.write import Shot
from jdsr.imaging.cfa import FILTERS

ORIENTATION_OF_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
PROBE_GREY, PROBE_STEP = 32_768, 4_096

TEXTS = (Base.Make, Base.Model, Base.LensModel, Base.DateTime, Base.DateTimeOriginal, Base.Artist, Base.Copyright)
FRACTIONS = (Base.ExposureTime, Base.FNumber, Base.FocalLength)
LARGEST_NUMBER = 65_535
TIFF_HEADER = re.compile(rb"II\*\0|MM\0\*")


def read_sensor(path: Path, stated: Stated) -> Mosaic:
    with reading(path), open_raw(path) as raw:
        if cause := _why_no_mosaic(raw):
            raise JdsrError(f"{path}: {cause}; run `jdsr upscale` on it, which lets LibRaw develop it first")
        sizes, channels, channel_black = raw.sizes, site_channels(raw), black_levels(path, raw)
        tile = np.array([FILTERS[letter] for letter in raw.color_desc.decode()], np.float32)[channels]
        samples = raw.raw_image_visible.copy()
        black = np.array(channel_black, float)[channels]
        shot = _read_shot(path, raw)
        white = raw.white_level
        saturation = _early_saturation(samples, len(tile), black.max(), white)
        visible = raw.raw_image_visible  # taken first: developing halves the sizes that rawpy reports
        own = Levels(black, white, _white_balance(raw, channel_black)[channels], saturation)
        return Mosaic(
            samples,
            tile,
            stated.levels(path, tile, own),
            _measure_matrix(raw, visible, tile),
            ORIENTATION_OF_FLIP.get(sizes.flip, 1),
            sizes.pixel_aspect,
            shot,
        )


def _why_no_mosaic(raw: Any) -> str | None:
    if raw.num_colors == 1:
        return "a monochrome raw, with no colour mosaic"
    if raw.raw_pattern is None:
        return "a linear raw, which holds full colour and no mosaic"
    if set(raw.color_desc) != set(b"RGB"):
        return f"a sensor with the four filters {raw.color_desc.decode()}, whose colours jdsr cannot convert"
    if raw.raw_image_visible.shape != (raw.sizes.height, raw.sizes.width):
        return "a sensor whose sites lie diagonally"
    return None


def _white_balance(raw: Any, black: list[int]) -> np.ndarray:
    """The gain for each of LibRaw's four channels: as shot, or LibRaw's estimate where the file has none."""
    gains = np.array(raw.camera_whitebalance)
    if not (gains[:3] > 0).all():
        postprocess(raw, black, half_size=True)
        gains = np.array(raw.auto_whitebalance)
    gains[3] = gains[3] or gains[1]  # the second green is often left at 0
    return gains


def _early_saturation(samples: np.ndarray, period: int, black: float, white: float) -> float | None:
    """Many sensors clip below their stated white level, which turns highlights pink.

    The sign is a whole tile, red, green and blue alike, at the picture's highest code.
    """
    height, width = (side // period * period for side in samples.shape)
    sites = (samples[row:height:period, column:width:period] for row, column in np.ndindex(period, period))
    level = float(functools.reduce(np.minimum, sites).max())
    at_peak = level - black >= 0.99 * (samples.max() - black)
    return level if at_peak and black + 0.75 * (white - black) < level < white else None


def _measure_matrix(raw: Any, visible: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """The colour matrix, found by having LibRaw develop four known colours painted over the sensor's samples.

    rawpy does not show the matrix in use: one of its two is zero for DNGs, and both are for some cameras.
    """
    colours = PROBE_GREY + PROBE_STEP * np.eye(4, 3, k=-1)  # grey; then more red, more green, more blue
    period, (height, width) = len(tile), visible.shape
    quarters = list(itertools.product(range(2), repeat=2))
    for colour, (down, right) in zip(colours, quarters, strict=True):
        # Each quarter paints to the far edges, and the later ones paint over it.
        top, left = down * (height // 2 // period * period), right * (width // 2 // period * period)
        rows = np.tile((tile @ colour).astype(np.uint16), (1, width // period + 1))[:, : width - left]
        for row in range(period):
            visible[top + row :: period, left:] = rows[row]
    linear = postprocess(raw, half_size=True, no_auto_scale=True, gamma=(1, 1), user_flip=0)
    height, width, _ = linear.shape
    seen = np.array(
        [linear[(1 + 2 * down) * height // 4, (1 + 2 * right) * width // 4] for down, right in quarters], float
    )
    matrix = (seen[1:] - seen[0]).T
    return matrix / matrix.sum(axis=1, keepdims=True)  # white stays exactly white


def _read_shot(path: Path, raw: Any) -> Shot:
    """The file's own EXIF where it has some, and what LibRaw found for the rest. No place or serial number."""
    other = raw.other
    taken = other.timestamp.strftime("%Y:%m:%d %H:%M:%S") if other.timestamp.year > 1970 else ""
    found = {
        Base.DateTime: taken,
        Base.DateTimeOriginal: taken,
        Base.ExposureTime: other.shutter_speed,
        Base.FNumber: other.aperture,
        Base.FocalLength: other.focal_length,
        Base.LensModel: raw.lens.model,
        Base.Artist: other.artist,
    } | _exif_tags(path)
    shot: Shot = {tag: found[tag].strip("\0 ") for tag in TEXTS if isinstance(found.get(tag), str)}
    for tag in FRACTIONS:
        if hasattr(found[tag], "__float__") and 0 < float(found[tag]) <= LARGEST_NUMBER:
            shot[tag] = float(found[tag])
    iso = other.iso_speed or found.get(Base.ISOSpeedRatings)
    if isinstance(iso, int | float) and iso > 0:
        shot[Base.ISOSpeedRatings] = round(min(iso, LARGEST_NUMBER))
    return {tag: value for tag, value in shot.items() if value}


def _exif_tags(path: Path) -> dict[Any, Any]:
    """rawpy does not name the camera. Most raws are TIFF files, and most others hold one near their start."""
    content = path.read_bytes()
    header = TIFF_HEADER.search(content, endpos=2**16)
    if header is None:
        return {}
    exif = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            exif.load(content[header.start() :])
            tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return {}  # damaged metadata is no reason to lose the picture
    return {tag: _as_written(value) if isinstance(value, str) else value for tag, value in tags.items()}


def _as_written(text: str) -> str:
    """Pillow reads EXIF's text as Latin-1, but photo software writes UTF-8."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text
