"""One picture in many colour spaces, worked out from the standards' numbers and not by jdsr."""

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

D65, D50 = (0.3127, 0.329), (0.3457, 0.3585)
SRGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
P3 = (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
ADOBE = (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
PROPHOTO = (*D50, 0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001)
BT2020 = (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046)
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])

# Flat blocks, which lossy formats keep.
LOOK = np.random.default_rng(0).integers(60, 190, (4, 5, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1)


def to_cones(space):
    """From linear RGB to Bradford's cone responses, in which the space's own white is 1."""
    x, y = np.reshape(space, (4, 2)).T
    xyz = np.array([x / y, np.ones(4), (1 - x - y) / y])
    white, primaries = xyz[:, 0], xyz[:, 1:]
    return BRADFORD @ (primaries * np.linalg.solve(primaries, white)) / (BRADFORD @ white)[:, None]


def light(space):
    return ((LOOK / 255 + 0.055) / 1.055) ** 2.4 @ np.linalg.solve(to_cones(space), to_cones(SRGB)).T


def codes(space, gamma=None, white=255):
    encoded = light(space) ** (1 / gamma) if gamma else 1.055 * light(space) ** (1 / 2.4) - 0.055
    return (encoded * white).round().astype(np.min_scalar_type(white))


def profile(space, gamma):
    primaries = [value for x, y in np.reshape(space[2:], (3, 2)) for value in (x, y, 1)]
    return imagecodecs.cms_profile("rgb", whitepoint=[*space[:2], 1], primaries=primaries, gamma=gamma)


def save_png(path, samples, **chunks):
    info = PngImagePlugin.PngInfo()
    for kind, content in chunks.items():
        info.add(kind.encode(), content if isinstance(content, bytes) else np.rint([content]).astype(">u4").tobytes())
    Image.fromarray(samples).save(path, pnginfo=info)


def _marked(path):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0xA001: 0xFFFF, 0xA005: {1: "R03"}})
    Image.fromarray(codes(ADOBE, 2.2)).save(path, exif=exif, quality=100, subsampling=0)


def _pq(path):
    power = (light(BT2020) * 203 / 10_000) ** 0.1593017578125
    encoded = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    deep = np.rint(encoded * 4095).astype(np.uint16)
    path.write_bytes(imagecodecs.avif_encode(deep, bitspersample=12, primaries=9, transfer=16, speed=10))


WRITERS = {
    "p3.webp": lambda path: Image.fromarray(codes(P3, 2.2)).save(path, lossless=True, icc_profile=profile(P3, 2.2)),
    "prophoto.tif": lambda path: tifffile.imwrite(path, codes(PROPHOTO, 1.8, 65535), iccprofile=profile(PROPHOTO, 1.8)),
    "linear.tif": lambda path: tifffile.imwrite(path, codes(SRGB, 1, 65535), iccprofile=profile(SRGB, 1.0)),
    "gamma.png": lambda path: save_png(path, codes(SRGB, 1.5), gAMA=1e5 / 1.5),
    "chromaticities.png": lambda path: save_png(path, codes(ADOBE, 2.2), gAMA=45455, cHRM=np.multiply(ADOBE, 1e5)),
    "coded.png": lambda path: save_png(path, codes(P3), cICP=bytes([12, 13, 0, 1]), gAMA=1e5),
    "marked.jpg": _marked,
    "coded.avif": lambda path: path.write_bytes(
        imagecodecs.avif_encode(codes(P3), primaries=12, transfer=13, speed=10)
    ),
    "hdr.avif": _pq,
    "linear.jxl": lambda path: path.write_bytes(
        imagecodecs.jpegxl_encode(codes(SRGB, 1, 65535), effort=1, transfer="linear")
    ),
}


def write_all(folder):
    folder.mkdir(exist_ok=True)
    for name, write in WRITERS.items():
        write(folder / name)
