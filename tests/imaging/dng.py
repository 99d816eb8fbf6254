"""Synthetic camera raws, of a chart whose true colours are known."""

import struct

import numpy as np
import tifffile
from PIL import Image

from jdsr.imaging.cfa import cfa_tile, sample_mosaic
from jdsr.imaging.colour import srgb_to_linear

XYZ_TO_CAMERA = np.array([[6461, -1164, -857], [-3825, 11597, 2534], [-416, 1540, 6039]]) / 10_000
SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
NEUTRAL = np.array([0.45, 1, 0.7])
BLACK, WHITE = (500, 540, 580, 620), 15_000
CHART = np.array(
    [
        [(30, 30, 30), (120, 120, 120), (210, 210, 210), (255, 255, 255)],
        [(180, 60, 50), (70, 150, 80), (50, 70, 160), (220, 190, 60)],
        [(190, 145, 125), (95, 125, 160), (180, 85, 150), (60, 135, 160)],
    ]
)
GREYS, BLOWN = (0, slice(0, 3)), (0, 3)


def chart_light(height, width):
    """The chart in linear sRGB. Its last grey is far too bright for the sensor."""
    light = srgb_to_linear(CHART / 255)
    light[BLOWN] = 4
    return light[np.arange(height) * 3 // height][:, np.arange(width) * 4 // width]


def patch_colours(pixels, rows=3, columns=4):
    """The mean colour in the middle of each patch, from 0 to 255."""
    height, width = pixels.shape[0] / rows, pixels.shape[1] / columns
    means = [
        pixels[int((y + 0.4) * height) : int((y + 0.6) * height), int((x + 0.4) * width) : int((x + 0.6) * width)]
        .reshape(-1, 3)
        .mean(axis=0)
        for y, x in np.ndindex(rows, columns)
    ]
    return np.reshape(means, (rows, columns, 3)) * 255 / np.iinfo(pixels.dtype).max


def camera_light(light):
    to_camera = XYZ_TO_CAMERA @ SRGB_TO_XYZ
    return light @ (to_camera / to_camera.sum(axis=1, keepdims=True)).T * NEUTRAL


def expose(camera, cfa="RGGB", black=BLACK, clips_at=WHITE):
    seen = sample_mosaic(camera, cfa_tile(cfa))[..., 0]
    levels = np.tile(np.resize(black, (2, 2)), np.array(seen.shape) // 2 + 1)[: seen.shape[0], : seen.shape[1]]
    return np.minimum(levels + seen * (WHITE - min(black)), clips_at).round().astype(np.uint16)


def write_dng(path, codes, cfa="RGGB", black=BLACK, margins=(0, 0), orientation=1, neutral=NEUTRAL, tags=()):
    """With `cfa=None`, HW codes make a monochrome raw and HWC codes a linear one."""
    (top, left), (height, width) = margins, codes.shape[:2]
    stored = np.pad(codes, [(top, top), (left, left), (0, 0)][: codes.ndim], constant_values=WHITE // 2)
    tags = [
        *tags,
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model One"),
        (274, "H", 1, orientation),
        (33434, "2I", 1, (1, 250)),
        (33437, "2I", 1, (28, 10)),
        (34855, "H", 1, 400),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50717, "I", 1, WHITE),
        (50829, "I", 4, (top, left, top + height, left + width)),
    ]
    if cfa:
        colours = cfa_tile(cfa).argmax(axis=2)
        tags += [(33421, "H", 2, colours.shape), (33422, "B", colours.size, colours.ravel().tolist())]
        tags += [(50713, "H", 2, (2, 2) if len(black) == 4 else (1, 1)), (50714, "I", len(black), black)]
    if cfa or codes.ndim == 3:
        tags += [(50721, "2i", 9, _rationals(XYZ_TO_CAMERA)), (50778, "H", 1, 21)]
        tags += [] if neutral is None else [(50728, "2I", 3, _rationals(neutral))]
    tifffile.imwrite(
        path, stored, photometric="rgb" if codes.ndim == 3 else "minisblack", extratags=tags, subfiletype=0
    )
    with tifffile.TiffFile(path, mode="r+") as file:  # afterwards, as tifffile writes no linear raw of one channel
        kind = tifffile.PHOTOMETRIC.CFA if cfa else tifffile.PHOTOMETRIC.LINEAR_RAW
        file.pages.first.tags["PhotometricInterpretation"].overwrite(kind)
    return path


def write_chart(path, size=(145, 193), cfa="RGGB", black=BLACK, clips_at=WHITE, **options):
    return write_dng(path, expose(camera_light(chart_light(*size)), cfa, black, clips_at), cfa, black, **options)


def add_preview(path, pixels):
    """Put a JPEG first and the samples below it, as cameras do."""
    with tifffile.TiffFile(path) as file:
        codes = file.asarray()
        tags = [tag.astuple() for tag in file.pages.first.tags if tag.code in (271, 272, 274) or tag.code > 33_000]
    sensor = [tag for tag in tags if tag[0] in (33421, 33422, 50713, 50714, 50717, 50829)]
    with tifffile.TiffWriter(path) as file:
        main = [tag for tag in tags if tag not in sensor]
        file.write(pixels, subfiletype=1, subifds=1, extratags=main, compression="jpeg", rowsperstrip=len(pixels))
        file.write(codes, photometric="cfa", subfiletype=0, extratags=sensor)


def add_tags(path, tags, order="<"):
    """Write the file again with Pillow, which can add the EXIF and GPS directories."""
    codes, exif = tifffile.imread(path), Image.Exif()
    exif.load(path.read_bytes())
    exif.update(tags | {273: 0})  # Pillow counts the strip's offset from the end of the directories
    exif.endian = order
    path.write_bytes(exif.tobytes()[6:] + codes.astype(f"{order}u2").tobytes())
    return path


def opcode_list(stage, *opcodes):
    """The tag for opcodes that are each a number, a struct format and its values."""
    parts = [(number, struct.pack(f">{layout}", *values)) for number, layout, *values in opcodes]
    listed = b"".join(struct.pack(">4I", number, 0x01030000, 1, len(part)) + part for number, part in parts)
    return {1: 51008, 2: 51009, 3: 51022}[stage], 7, 4 + len(listed), struct.pack(">I", len(parts)) + listed


def _rationals(values):
    return [part for value in np.ravel(values) for part in (round(value * 10_000), 10_000)]
