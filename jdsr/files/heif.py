"""HEIC and AVIF, which share one container. libheif reads that for both."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import AvifImagePlugin, ExifTags

from jdsr.files.exif import load_exif, read_shot
from jdsr.files.picture import Stored, stretch, without_multiplied_alpha
from jdsr.files.profiles import coded_profile, hdr_codes


def open_heif(path: Path, file: BinaryIO) -> Stored:
    """libheif turns the picture as the container says, which overrules EXIF."""
    container = _container(file)
    image = container[container.primary_index]

    def decode() -> np.ndarray:
        # A copy, since libheif frees its memory with the container, whoever still looks at it.
        samples = stretch(np.array(image), 2 ** image.info["bit_depth"] - 1)
        return without_multiplied_alpha(samples) if image.premultiplied_alpha else samples

    return _stored(path, container, decode)


def open_avif(path: Path, file: BinaryIO) -> Stored:
    image = AvifImagePlugin.AvifImageFile(file)  # it knows the frames, and gives the container's turn as EXIF
    container = _container(file)
    bits = 8 if image.is_animated else container.info["bit_depth"]  # asked for one frame, imagecodecs crashes

    def decode() -> np.ndarray:
        if bits == 8:
            return np.array(image)
        import imagecodecs  # Pillow cuts to 8 bits, and pi-heif has no decoder for AVIF

        return stretch(imagecodecs.avif_decode(path.read_bytes()), 2**bits - 1)

    stored = _stored(path, container, decode)
    orientation = load_exif(image.info.get("exif")).get(ExifTags.Base.Orientation)
    return replace(stored, bits=bits, orientation=orientation, has_more=stored.has_more or image.is_animated)


def _container(file: BinaryIO) -> Any:
    import pi_heif

    return pi_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)


def _stored(path: Path, container: Any, decode: Callable[[], np.ndarray]) -> Stored:
    (width, height), info = container.size, container.info
    icc, hdr = info.get("icc_profile"), None
    if not icc and (coded := info.get("nclx_profile")):
        codes = coded["color_primaries"], coded["transfer_characteristics"]
        icc, hdr = coded_profile(path, *codes, grey=not container.mode.startswith("RGB")), hdr_codes(*codes)
    has_more = len(container) > 1 or container.mimetype.endswith("-sequence")
    shot = read_shot(load_exif(info["exif"]))
    return Stored(height, width, decode, info["bit_depth"], icc, hdr, shot=shot, has_more=has_more)
