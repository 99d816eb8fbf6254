"""Opening camera raws, their true levels and frame, and LibRaw's own development. rawpy is imported here alone."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL.ExifTags import Base

from jdsr.errors import JdsrError
from jdsr.files.clipping import clipping_levels
from jdsr.files.picture import Picture, check_size, from_samples, upright
from jdsr.files.raw_shot import shot_of, with_libraws_findings
from jdsr.files.raw_tags import RawTags, read_tags

SRGB_CURVE = (2.4, 12.92)
MOST_STOPS = 32  # of BaselineExposure; any more is damage
ORIENTATION_OF_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
UNREAD_COMPRESSIONS = {
    9: "a GoPro raw, whose VC-5 compression LibRaw cannot decode; unpack it with `gpr_tools -i IN.GPR -o OUT.DNG`",
    52546: "a DNG compressed as JPEG XL, which LibRaw cannot decode; save it again as DNG 1.4, which has lossless JPEG",
}

Frame = tuple[slice, slice]


@contextmanager
def open_raw(path: Path) -> Iterator[tuple[Any, RawTags]]:
    """A rawpy.RawPy and the file's tags. LibRaw decodes on first use, so its errors in the block are reported too."""
    import rawpy

    content = path.read_bytes()  # LibRaw cannot open a name that is not valid UTF-8
    tags = read_tags(content)
    if cause := UNREAD_COMPRESSIONS.get(int(tags.numbers(Base.Compression, 1)[0])):
        raise JdsrError(f"{path}: {cause}")
    try:
        # Where no header names a camera, LibRaw guesses one from the file's size. A byte more defeats that.
        rawpy.imread(io.BytesIO(content + b"\0")).close()
        # rawpy lets go of these very bytes after decoding, though LibRaw still reads the preview from them.
        file: Any = SimpleNamespace(read=lambda: content)
        with rawpy.imread(file) as raw:
            check_size(path, raw.sizes.raw_height, raw.sizes.raw_width)
            yield raw, tags
    except rawpy.LibRawFileUnsupportedError:
        if Base.DNGVersion in tags.main:
            raise JdsrError(f"{path}: a kind of DNG that LibRaw cannot decode; use the camera's own raw") from None
        raise JdsrError(
            f"{path}: no header that LibRaw knows; for a sensor dump run `jdsr develop` with --size WIDTHxHEIGHT "
            "and --cfa, and for a new camera's raw upgrade rawpy or convert it to DNG"
        ) from None
    except rawpy.LibRawError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise JdsrError(f"{path}: LibRaw cannot decode it ({cause}); copy it from the camera again") from None


def has_mosaic(raw: Any) -> bool:
    """Of colour filters, in rows and columns."""
    return raw.num_colors > 1 and raw.raw_image_visible.shape == (raw.sizes.height, raw.sizes.width)


def site_channels(raw: Any) -> np.ndarray:
    """LibRaw's channel for each site of the tile at the picture's top left."""
    # Not `raw_pattern`, which starts in the margins and there reads outside LibRaw's table for X-Trans.
    top, left, side = raw.sizes.top_margin, raw.sizes.left_margin, 48
    sites = np.array([[raw.raw_color(top + row, left + column) for column in range(side)] for row in range(side)])
    periods = (period for period in (2, 4, 6, 8, 16) if (sites == np.roll(sites, period, 0)).all())
    period = next(period for period in periods if (sites == np.roll(sites, period, 1)).all())
    return sites[:period, :period]


def active_corner(raw: Any, tags: RawTags) -> np.ndarray:
    """Where a DNG's active area starts, counted from LibRaw's picture. LibRaw 0.22 rounds odd margins up."""
    return tags.numbers(Base.ActiveArea, 0, 0)[:2].astype(int) - (raw.sizes.top_margin, raw.sizes.left_margin)


def black_levels(raw: Any, tags: RawTags) -> list[int]:
    """The level of each of LibRaw's four channels. It moves the colour pattern with an odd margin, but not these."""
    levels = np.array(raw.black_level_per_channel)
    shape, stated = tuple(tags.numbers(Base.BlackLevelRepeatDim).astype(int)), tags.numbers(Base.BlackLevel)
    in_pattern = shape in ((2, 2), (2, 1), (1, 2)) and stated.size == np.prod(shape)
    if in_pattern and has_mosaic(raw) and len(channels := site_channels(raw)) == 2:
        # By the DNG specification, the pattern starts at the corner of the active area.
        sites = np.roll(np.broadcast_to(stated.reshape(shape), (2, 2)), active_corner(raw, tags), (0, 1))
        # On top of LibRaw's least level, which includes the mean of the file's row and column offsets.
        levels[channels] = levels.min() + np.rint(sites - sites.min())
    return levels.tolist()


def camera_frame(raw: Any, tags: RawTags) -> Frame:
    """The rows and columns of LibRaw's picture that the camera means to be seen."""
    sizes = raw.sizes
    if tags.sensor:
        corner = active_corner(raw, tags) + tags.numbers(Base.DefaultCropOrigin, 0, 0)[::-1]
        size = tags.numbers(Base.DefaultCropSize, 0, 0)[::-1]
    else:
        size = np.array([sizes.crop_height, sizes.crop_width])
        corner = np.array([sizes.crop_top_margin - sizes.top_margin, sizes.crop_left_margin - sizes.left_margin])
        corner, size = corner - size % 2, size + size % 2  # LibRaw gave up a row or column for an even corner
    whole = (sizes.height, sizes.width)
    start, stop = np.maximum(corner, 0), np.minimum(corner + size, whole)
    if not (stop - start > 0.9 * size).all():  # none is stated, or it is that of another shooting mode
        start, stop = np.zeros(2), np.array(whole)
    return slice(round(start[0]), round(stop[0])), slice(round(start[1]), round(stop[1]))


def framed_channels(raw: Any, frame: Frame) -> np.ndarray:
    return np.roll(site_channels(raw), (-frame[0].start, -frame[1].start), (0, 1))


def baseline_exposure(tags: RawTags) -> float:
    """The stops by which a DNG asks to be brightened."""
    stops = float(tags.numbers(Base.BaselineExposure, 0)[0])
    return stops if abs(stops) <= MOST_STOPS else 0


def postprocess(raw: Any, black: list[int] | None = None, **options: Any) -> np.ndarray:
    """LibRaw's 16-bit sRGB, with the camera's white balance and neither kind of automatic brightening."""
    fixed: dict[str, Any] = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "output_bps": 16}
    if black not in (None, raw.black_level_per_channel):
        fixed |= {"user_black": 0, "user_cblack": black}
    return raw.postprocess(**fixed | {"gamma": SRGB_CURVE} | options)


def embedded_picture(raw: Any) -> bytes | np.ndarray | None:
    """The camera's own rendering: a JPEG file, or pixels."""
    import rawpy

    try:
        return raw.extract_thumb().data
    except (rawpy.LibRawError, NotImplementedError):
        return None


def read_raw(path: Path) -> Picture:
    with open_raw(path) as (raw, tags):
        black, sizes, frame = black_levels(raw, tags), raw.sizes, camera_frame(raw, tags)
        # Never darker: LibRaw clips first, so blown highlights would turn grey.
        options: dict[str, Any] = {"user_flip": 0, "bright": 2 ** max(baseline_exposure(tags), 0)}
        if has_mosaic(raw):
            samples, channels = raw.raw_image_visible[frame], framed_channels(raw, frame)
            white = clipping_levels(samples, channels, max(black), raw.white_level).min()
            if white < raw.white_level:
                options["user_sat"] = int(white) - max(black)  # LibRaw counts it from black
        is_diagonal = raw.num_colors > 1 and raw.raw_image_visible.ndim == 2 and not has_mosaic(raw)
        shot, pixels = shot_of(with_libraws_findings(tags, raw)), postprocess(raw, black, **options)
    if not is_diagonal:
        stretches = pixels.shape[0] / sizes.height, pixels.shape[1] / sizes.width  # of oblong sites
        rows, columns = (slice(round(s.start * by), round(s.stop * by)) for s, by in zip(frame, stretches, strict=True))
        pixels = pixels[rows, columns]
    return replace(from_samples(upright(pixels, ORIENTATION_OF_FLIP.get(sizes.flip, 1))), shot=shot)
