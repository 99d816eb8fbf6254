"""A camera raw as a `Mosaic`: the sensor's samples, their true levels, and the colours that LibRaw would apply."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL.ExifTags import Base

from jdsr.camera.mosaic import Levels, Mosaic
from jdsr.camera.opcodes import read_opcodes
from jdsr.errors import JdsrError
from jdsr.files.clipping import clipping_levels
from jdsr.files.raw import (
    ORIENTATION_OF_FLIP,
    active_corner,
    baseline_exposure,
    black_levels,
    camera_frame,
    embedded_picture,
    framed_channels,
    has_mosaic,
    open_raw,
    postprocess,
    site_channels,
)
from jdsr.files.raw_shot import with_libraws_findings
from jdsr.files.raw_tags import RawTags
from jdsr.imaging.cfa import FILTERS

PROBE_GREY, PROBE_STEP = 32_768, 4_096
FLOATS = 3  # TIFF's SampleFormat


def read_sensor(path: Path) -> Mosaic:
    with open_raw(path) as (raw, tags):
        if cause := _why_no_mosaic(raw):
            raise JdsrError(f"{path}: {cause}; run `jdsr upscale` on it, which lets LibRaw develop it first")
        sizes, frame, channel_black = raw.sizes, camera_frame(raw, tags), black_levels(raw, tags)
        channels, daylight = framed_channels(raw, frame), np.array(raw.daylight_whitebalance[:3])
        filters = np.array([FILTERS[letter] for letter in raw.color_desc.decode()], np.float32)
        samples, black = raw.raw_image_visible[frame].copy(), np.array(channel_black, float)[channels]
        if tags.numbers(Base.SampleFormat, 1)[0] == FLOATS:
            samples, white = _float_samples(path, sizes)[frame], tags.numbers(Base.WhiteLevel, 1)[0]
            black = np.full_like(black, tags.numbers(Base.BlackLevel, 0).mean())
            clips = np.full_like(black, np.inf)  # merged exposures reach far above white
        else:
            clips = clipping_levels(samples, channels, black.max(), raw.white_level)
            white = clips.min()
        mosaic = Mosaic(
            samples,
            filters[channels],
            daylight=daylight,
            baseline=baseline_exposure(tags),
            orientation=ORIENTATION_OF_FLIP.get(sizes.flip, 1),
            pixel_aspect=sizes.pixel_aspect,
            tags=with_libraws_findings(tags, raw),
            opcodes=read_opcodes(tags, samples, frame, active_corner(raw, tags)),
            embedded=embedded_picture(raw) if _has_own_rendering(tags) else None,
        )
        gains, to_srgb = _measure_colours(raw, channel_black, filters[site_channels(raw)])  # last: it paints over them
        return replace(mosaic, levels=Levels(black, white, clips, gains), to_srgb=to_srgb)


def _why_no_mosaic(raw: Any) -> str | None:
    if raw.num_colors == 1:
        return "a monochrome raw, with no colour mosaic"
    if raw.raw_image_visible.ndim == 3:
        return "a linear raw, which holds full colour and no mosaic"
    if set(raw.color_desc) != set(b"RGB"):
        return f"a sensor with the four filters {raw.color_desc.decode()}, whose colours jdsr cannot convert"
    return None if has_mosaic(raw) else "a sensor whose sites lie diagonally"


def _has_own_rendering(tags: RawTags) -> bool:
    """Of a DNG that holds its samples alone, LibRaw would offer those as the preview."""
    return tags.sensor != tags.main or not tags.sensor or Base.SubIFDs in tags.main


def _float_samples(path: Path, sizes: Any) -> np.ndarray:
    """LibRaw would cut them to 14 bits, and with them the deep shadows that floats are for."""
    with tifffile.TiffFile(path) as file:
        pages = (page.aspage() for page in (file.pages.first, *(file.pages.first.pages or ())))
        stored = next(page for page in pages if page.photometric == tifffile.PHOTOMETRIC.CFA).asarray()
    visible = stored[sizes.top_margin :, sizes.left_margin :][: sizes.height, : sizes.width]
    return np.nan_to_num(visible.astype(np.float32), posinf=0, neginf=0)


def _measure_colours(raw: Any, black: list[int], tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The white balance and the matrix that LibRaw applies. Only developing shows them."""
    visible = raw.raw_image_visible  # taken first: developing halves the sizes that rawpy reports
    gains = np.array(raw.camera_whitebalance[:3])
    if not (gains > 0).all():  # LibRaw then estimates them from the picture
        postprocess(raw, black, half_size=True)
        gains = np.array(raw.auto_whitebalance[:3])
    matrix = _measure_matrix(raw, visible, tile, gains / gains.min())
    applied = np.array(raw.auto_whitebalance[:3])
    if not np.allclose(applied / applied.min(), gains / gains.min(), rtol=1e-3):
        # Not those that the file states: a multiple exposure, for one, was balanced in the camera.
        gains, matrix = applied, _measure_matrix(raw, visible, tile, applied / applied.min())
    return gains / gains.min(), matrix


def _measure_matrix(raw: Any, visible: np.ndarray, tile: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Have LibRaw develop four known colours, painted over the sensor's samples.

    rawpy does not show the matrix in use: one of its two is zero for DNGs, and both are for some cameras.
    """
    # Grey; then more red, more green, more blue.
    codes = np.rint((PROBE_GREY + PROBE_STEP * np.eye(4, 3, k=-1)) / gains)
    period, (height, width) = len(tile), visible.shape
    quarters = list(itertools.product(range(2), repeat=2))
    for colour, (down, right) in zip(codes, quarters, strict=True):
        # Each quarter paints to the far edges, and the later ones paint over it.
        top, left = down * (height // 2 // period * period), right * (width // 2 // period * period)
        rows = np.tile((tile @ colour).astype(np.uint16), (1, width // period + 1))[:, : width - left]
        for row in range(period):
            visible[top + row :: period, left:] = rows[row]
    options = {"user_wb": [*gains, gains[1]], "use_camera_wb": min(raw.camera_whitebalance[:3]) > 0}
    linear = postprocess(raw, [0] * 4, half_size=True, user_sat=2**16 - 1, gamma=(1, 1), user_flip=0, **options)
    height, width, _ = linear.shape
    seen = np.array(
        [linear[(1 + 2 * down) * height // 4, (1 + 2 * right) * width // 4] for down, right in quarters], float
    )
    matrix = (seen[1:] - seen[0]).T / ((codes[1:] - codes[0]).diagonal() * gains)
    if not np.isfinite(matrix).all() or not matrix.sum(axis=1).all():
        raise ValueError("its colour matrix is nonsense")
    return matrix / matrix.sum(axis=1, keepdims=True)  # white stays exactly white
