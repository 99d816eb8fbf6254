"""Writing a linear DNG: three camera colours for each pixel, with all that a raw editor needs to finish them."""

import io
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2
from PIL.TiffTags import ASCII, BYTE, LONG, RATIONAL, SHORT, SIGNED_RATIONAL, UNDEFINED

from jdsr.base.atomic import atomic_path
from jdsr.camera.mosaic import Mosaic
from jdsr.errors import JdsrError
from jdsr.files.raw_shot import MAIN_TEXTS
from jdsr.files.raw_tags import Directory, Tag
from jdsr.files.write import DEVELOP, CheckedFile

WHITE = 2**16 - 1  # black is 0: darktable 4.2 and RawTherapee 5.9 misread any other in a linear DNG
TILE = 512
LARGEST_FILE, LONGEST_SIDE = 2**32 - 2**24, 64_000  # TIFF's offsets, and what LibRaw opens
JPEG, YCBCR, LINEAR_RAW, D65, SRGB = 7, 6, 34892, 21, 2
XYZ_TO_SRGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
# A DNG's own colour profile: its name, matrices, illuminants, analog balance, tables and tone curve.
PROFILE = (
    *(50708, *range(50721, 50725), 50727, 50778, 50779, 50931, 50932, *range(50936, 50943), 50964, 50965),
    *(50981, 50982, *range(51107, 51111)),
)
# The maker's notes and the interoperability directory point into the old file; the rest describes its pixels.
STALE_EXIF = (0x927C, 0xA005, 0x9101, 0x9102, 0xA000, 0xA001, 0xA002, 0xA003, 0xA20E, 0xA20F, 0xA210, 0xA302)
# Owner, serial numbers and the shot's unique number: no editor needs them, and they tie a file to one camera.
PRIVATE_EXIF = (Base.CameraOwnerName, Base.BodySerialNumber, Base.LensSerialNumber, Base.ImageUniqueID)


def check_fits(path: Path, height: int, width: int) -> None:
    if max(height, width) > LONGEST_SIDE or 6 * height * width > LARGEST_FILE:
        raise JdsrError(f"{path}: {width}x{height} is too large for a DNG; add --scale 1, or write tif")


def write_dng(path: Path, codes: np.ndarray, mosaic: Mosaic, stops: float, preview: np.ndarray) -> None:
    """`codes` and the 8-bit `preview` are HWC, as the sensor lies. An editor is to brighten the codes by `stops`."""
    with atomic_path(path) as partial, CheckedFile(partial) as file:
        file.write(bytes(8))
        sensor = _picture_tags(codes, LINEAR_RAW) | _write_tiles(file, codes) | _sensor_tags(codes, mosaic)
        main = _picture_tags(preview, YCBCR) | _main_tags(mosaic, stops)
        exif = {tag: entry for tag, entry in mosaic.tags.exif.items() if tag not in STALE_EXIF + PRIVATE_EXIF}
        exif = {Base.ExifVersion: Tag(UNDEFINED, b"0230")} | exif if exif else {}
        for pointer, directory in ((Base.SubIFDs, sensor), (IFD.Exif, exif), (IFD.GPSInfo, mosaic.tags.gps)):
            if directory:
                main[pointer] = Tag(LONG, _write_directory(file, directory))
        jpeg = io.BytesIO()
        Image.fromarray(preview).save(jpeg, "JPEG", quality=90, subsampling=0)
        # Pillow counts a strip's offset from the end of its directory.
        main |= _tags(LONG, StripOffsets=0, StripByteCounts=jpeg.tell(), RowsPerStrip=len(preview))
        start = _write_directory(file, main)
        file.write(jpeg.getvalue())
        file.seek(0)
        file.write(b"II*\0" + struct.pack("<I", start))


def _write_tiles(file: BinaryIO, codes: np.ndarray) -> Directory:
    """As lossless JPEG, the one compression of integers that every reader of DNGs knows."""
    # Sides are multiples of 16. LibRaw misreads a single tile, and one that is wider than the picture.
    down, across = (int(np.clip(side // 16 * 16, 16, TILE)) for side in (codes.shape[0] // 2, codes.shape[1]))

    def encode(corner: tuple[int, int]) -> bytes | bytearray:
        tile = codes[corner[0] : corner[0] + down, corner[1] : corner[1] + across]
        whole = np.pad(tile, [(0, down - tile.shape[0]), (0, across - tile.shape[1]), (0, 0)], "edge")
        options: dict = {"lossless": True, "predictor": 1, "bitspersample": 16}
        return imagecodecs.jpeg8_encode(whole, colorspace="rgb", outcolorspace="rgb", **options)

    corners = [(top, left) for top in range(0, codes.shape[0], down) for left in range(0, codes.shape[1], across)]
    offsets, lengths = [], []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for encoded in pool.map(encode, corners):
            offsets.append(file.tell())
            lengths.append(file.write(encoded))
    return _tags(LONG, TileWidth=across, TileLength=down, TileOffsets=tuple(offsets), TileByteCounts=tuple(lengths))


def _picture_tags(pixels: np.ndarray, photometric: int) -> Directory:
    height, width, _ = pixels.shape
    tags = _tags(LONG, NewSubfileType=int(photometric != LINEAR_RAW), ImageWidth=width, ImageLength=height)
    tags |= _tags(SHORT, BitsPerSample=(8 * pixels.itemsize,) * 3, SamplesPerPixel=3, PlanarConfiguration=1)
    return tags | _tags(SHORT, Compression=JPEG, PhotometricInterpretation=photometric)


def _sensor_tags(codes: np.ndarray, mosaic: Mosaic) -> Directory:
    height, width, _ = codes.shape
    tags = _tags(SHORT, WhiteLevel=(WHITE,) * 3)
    tags |= _tags(LONG, DefaultCropOrigin=(0, 0), DefaultCropSize=(width, height))
    tags |= _tags(RATIONAL, DefaultScale=_fractions([max(mosaic.pixel_aspect, 1), max(1 / mosaic.pixel_aspect, 1)]))
    if opcodes := mosaic.opcodes.for_editors:
        tags |= _tags(UNDEFINED, OpcodeList3=struct.pack(">I", len(opcodes)) + b"".join(opcodes.values()))
    return tags


def _main_tags(mosaic: Mosaic, stops: float) -> Directory:
    assert mosaic.levels
    own, gains = mosaic.tags.main, mosaic.levels.gains
    texts = {tag: own[tag] for tag in MAIN_TEXTS if tag in own and own[tag].type == ASCII}
    make, model = (texts[tag].value.strip("\0 ") if tag in texts else "Unknown" for tag in (Base.Make, Base.Model))
    camera = model if model.startswith(make) else f"{make} {model}"
    tags = _tags(ASCII, Make=make, Model=model, UniqueCameraModel=camera, Software=DEVELOP) | texts
    tags |= _tags(BYTE, DNGVersion=bytes([1, 4, 0, 0]), DNGBackwardVersion=bytes([1, 3, 0, 0]))
    tags |= _tags(SHORT, Orientation=mosaic.orientation, YCbCrSubSampling=(1, 1), YCbCrPositioning=1)
    tags |= _tags(LONG, PreviewColorSpace=SRGB) | _tags(RATIONAL, AsShotNeutral=_fractions(1 / gains))
    tags |= _tags(SIGNED_RATIONAL, BaselineExposure=_fractions(stops))
    if mosaic.has_own_matrix and Base.ColorMatrix1 in own:
        return tags | {tag: own[tag] for tag in PROFILE if tag in own}
    # From XYZ to the sensor's colours, under the light for which the matrix holds.
    daylight = gains if mosaic.daylight is None or not mosaic.daylight.all() else mosaic.daylight
    matrix = np.linalg.solve(mosaic.to_srgb, XYZ_TO_SRGB) / daylight[:, None]
    return tags | _tags(SIGNED_RATIONAL, ColorMatrix1=_fractions(matrix)) | _tags(SHORT, CalibrationIlluminant1=D65)


def _tags(kind: int, **values: object) -> Directory:
    return {Base[name]: Tag(kind, value) for name, value in values.items()}


def _fractions(values: object) -> tuple[IFDRational, ...]:
    return tuple(IFDRational(Fraction(value).limit_denominator(100_000)) for value in np.ravel(np.array(values, float)))


def _write_directory(file: BinaryIO, directory: Directory) -> int:
    """Returns where it starts."""
    entries = ImageFileDirectory_v2()
    for tag, (kind, value) in directory.items():
        entries.tagtype[int(tag)] = kind
        entries[int(tag)] = value.encode("latin-1") if isinstance(value, str) else value  # as Pillow read it
    file.write(bytes(file.tell() % 2))
    start = file.tell()
    file.write(entries.tobytes(start))
    return start
