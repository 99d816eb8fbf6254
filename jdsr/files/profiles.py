"""Colour spaces. Whatever a file says of its colours becomes an ICC profile, and Little CMS converts by that."""

import struct
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from jdsr.errors import JdsrError
from jdsr.files.picture import Picture
from jdsr.imaging.colour import quantise, srgb_to_linear, to_float

PROFILE_DATE = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)  # fixed, so that equal pictures give equal files
SAME_WITHIN = 2  # levels of 255: profiles that call themselves sRGB differ by this much

# The x and y of white, red, green and blue, by the codes of ITU-T H.273, which PNG, HEIF and AVIF use.
Chromaticities = tuple[float, ...]
D65, ILLUMINANT_C = (0.3127, 0.329), (0.31, 0.316)
SRGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
ADOBE_RGB, ADOBE_GAMMA = (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256
PRIMARIES: dict[int, Chromaticities] = {
    **dict.fromkeys((1, 2), SRGB),  # 2 is "unspecified"
    4: (*ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
SRGB_CURVE, LINEAR, PQ, HLG = 13, 8, 16, 18
LIKE_SRGB = (1, 2, 6, 7, SRGB_CURVE, 14, 15)  # with the curves of video, which browsers show as sRGB's
HDR_WHITE = {PQ: 203 / 10_000, HLG: 0.265}  # paper white, as a share of each curve's peak (ITU-R BT.2408)
KNEE = 0.6  # of paper white; the light above it is squeezed into the rest of the range


def srgb_profile() -> bytes:
    import imagecodecs

    return _dated(imagecodecs.cms_profile("srgb"))


@lru_cache(maxsize=16)
def make_profile(
    xy: Chromaticities, curve: int = SRGB_CURVE, gamma: float | None = None, grey: bool = False, full_range: bool = True
) -> bytes | None:
    """Of a `gamma`, or else of a `curve` of H.273. None for sRGB, which needs no profile."""
    gamma = gamma or GAMMAS.get(curve)
    if not gamma and curve in LIKE_SRGB and full_range and (grey or np.allclose(xy, SRGB, atol=0.002)):
        return None
    import imagecodecs

    codes = np.linspace(0, 1, 4096)
    codes = codes if full_range else ((codes * 255 - 16) / 219).clip(0, 1)
    table = None if gamma and full_range else quantise(codes**gamma if gamma else _light(codes, curve), np.uint16)
    primaries = None if grey else [value for x, y in zip(xy[2::2], xy[3::2], strict=True) for value in (x, y, 1)]
    profile = imagecodecs.cms_profile(
        "gray" if grey else "rgb",
        whitepoint=[*xy[:2], 1],
        primaries=primaries,
        transferfunction=table,
        gamma=gamma if table is None else None,
    )
    return _dated(profile)


def coded_profile(path: Path, primaries: int, curve: int, grey: bool, full_range: bool = True) -> bytes | None:
    if primaries not in PRIMARIES or curve not in (*LIKE_SRGB, *GAMMAS, *HDR_WHITE):
        raise JdsrError(f"{path}: in a colour space that jdsr lacks (H.273 {primaries}/{curve}); export it as sRGB")
    return make_profile(PRIMARIES[primaries], curve, None, grey, full_range)


def hdr_codes(primaries: int, curve: int, full_range: bool = True) -> bytes | None:
    """As PNG's cICP chunk holds them."""
    return bytes([primaries, curve, 0, full_range]) if curve in HDR_WHITE else None


@lru_cache(maxsize=16)
def is_srgb(icc: bytes | None) -> bool:
    """Whether samples with this profile look as they would without. Viewers ignore one that they cannot use."""
    if not icc or icc[16:20] not in (b"RGB ", b"GRAY"):
        return True
    import imagecodecs

    samples = np.arange(256, dtype=np.uint8)[None, :, None]
    if icc[16:20] == b"RGB ":
        # No pure colours, whose empty channels swing widely with a profile's rounding.
        colours = 64 + 32 * np.indices((6, 6, 6), np.uint8).reshape(3, 1, -1).transpose(1, 2, 0)
        samples = np.hstack([samples.repeat(3, axis=2), colours])
    try:
        return bool(np.abs(_converted(samples, icc).astype(int) - samples).max() <= SAME_WITHIN)
    except imagecodecs.CmsError:
        return True


def is_linear(picture: Picture) -> bool:
    """Whether its values are about proportional to light: a tenth then shows as 0.35, and under gamma 1.8 as 0.13."""
    if picture.icc is None or is_srgb(picture.icc):
        return False
    tenth = np.full((1, 1, picture.pixels.shape[2]), 26, np.uint8)
    return bool(to_float(_converted(tenth, picture.icc)).mean() > 0.25)


def in_srgb(picture: Picture) -> Picture:
    """At its own depth, with colours outside sRGB clipped. A picture that is sRGB already is returned itself."""
    if picture.icc is None or is_srgb(picture.icc):
        return picture
    return replace(picture, pixels=_converted(picture.pixels, picture.icc), icc=None, hdr=None)


def _converted(pixels: np.ndarray, icc: bytes) -> np.ndarray:
    import imagecodecs

    grey = pixels.shape[2] == 1
    exact = grey or pixels.dtype == np.uint16  # it would speed these up by a coarse table, which spoils steep curves
    rgb = imagecodecs.cms_transform(
        np.ascontiguousarray(pixels[..., 0] if grey else pixels),
        icc,
        srgb_profile(),
        colorspace="gray" if grey else "rgb",
        planar=False,
        outcolorspace="rgb",
        outplanar=False,
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION | imagecodecs.CMS.FLAGS.NOOPTIMIZE * exact,
    )
    return np.ascontiguousarray(rgb[..., 1:2]) if grey else rgb


def _light(codes: np.ndarray, curve: int) -> np.ndarray:
    """From 0 to 1. The HDR curves are those of ITU-R BT.2100."""
    if curve == PQ:
        root = codes ** (32 / 2523)
        light = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    elif curve == HLG:
        light = np.where(codes <= 0.5, codes**2 / 3, (np.exp((codes - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        return srgb_to_linear(codes)
    light = light / HDR_WHITE[curve]
    return np.where(light < KNEE, light, KNEE + (1 - KNEE) * np.tanh((light - KNEE) / (1 - KNEE)))


def _dated(profile: bytes) -> bytes:
    return profile[:24] + PROFILE_DATE + profile[36:]
