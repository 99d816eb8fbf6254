"""How jdsr/datasets/probe_pictures was made: `python -m tests.datasets.probe_pictures` adds those that are missing.

HEIF needs pillow-heif for that, and JPEG XL cjxl. They are stored, not made on use, because encoders change.
Never alter one: every probe of its kind would differ.
"""

import subprocess

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from jdsr.datasets.probes import PICTURES
from tests.imaging.dng import camera_light, expose, write_dng


def writers():
    random = np.random.RandomState(0)
    deep = random.randint(0, 65536, (5, 6, 4)).repeat(3, axis=0).repeat(3, axis=1)[:14, :17]
    deep = (deep * 0.8 + random.randint(0, 13000, deep.shape)).astype(np.uint16)
    rgba = Image.fromarray((deep >> 8).astype(np.uint8))
    rgb, grey = rgba.convert("RGB"), rgba.convert("L")
    turned = Image.Exif()
    turned[274] = 6
    primaries = [0.64, 0.33, 1, 0.21, 0.71, 1, 0.15, 0.06, 1]
    wide = imagecodecs.cms_profile("rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=1.0)
    # The right half is too bright for the sensor.
    light = camera_light(random.rand(8, 10, 3).repeat(4, axis=0).repeat(4, axis=1) * np.repeat([0.6, 4], 20)[:, None])

    def pillow(image, **options):
        return lambda path: image.save(path, **options)

    tagged = {"turned": pillow(rgb, exif=turned), "profile": pillow(rgb, icc_profile=wide)}
    files = {f"{kind}_colour.{kind}": pillow(rgb) for kind in ("png", "jpeg", "tiff", "webp", "bmp")}
    files |= {f"{kind}_grey.{kind}": pillow(grey) for kind in ("png", "jpeg", "tiff", "bmp")}
    files |= {f"{kind}_alpha.{kind}": pillow(rgba) for kind in ("png", "tiff", "webp")}
    files |= {f"{kind}_palette.{kind}": pillow(rgb.quantize(16)) for kind in ("png", "tiff", "bmp")}
    files |= {f"{kind}_cmyk.{kind}": pillow(rgb.convert("CMYK")) for kind in ("jpeg", "tiff")}
    files |= {f"{kind}_{what}.{kind}": tagged[what] for kind in ("png", "jpeg", "tiff", "webp") for what in tagged}
    gamma, coded, adobe = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo(), Image.Exif()
    gamma.add(b"gAMA", (100_000).to_bytes(4))
    coded.add(b"cICP", bytes([9, 16, 0, 1]))
    adobe.get_ifd(0x8769).update({0xA001: 0xFFFF, 0xA005: {1: "R03"}})
    ten_bits = np.ascontiguousarray(deep[..., :3] >> 6)

    def heif(image, **options):
        def write(path):
            import pillow_heif

            held = image if isinstance(image, Image.Image) else None
            file = (
                pillow_heif.from_pillow(held) if held else pillow_heif.from_bytes("RGB;16", (17, 14), image.tobytes())
            )
            file.save(path, quality=-1, chroma=444, matrix_coefficients=0, **options)

        return write

    def jxl(source, *options):
        return lambda path: subprocess.run(["cjxl", PICTURES / source, path, *options], check=True)

    def thumbnail_first(path):
        rgb.reduce(4).save(path, save_all=True, append_images=[rgb])

    files |= {f"{kind}_colour.{kind}": pillow(rgb) for kind in ("avif", "jp2", "gif", "tga")}
    files |= {f"{kind}_alpha.{kind}": pillow(rgba) for kind in ("avif", "jp2", "tga")}
    files |= {
        "avif_turned.avif": tagged["turned"],
        "avif_10_bits.avif": lambda path: path.write_bytes(imagecodecs.avif_encode(ten_bits, bitspersample=10)),
        "jp2_10_bits.jp2": lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(ten_bits, bitspersample=10)),
        "pnm_colour.ppm": pillow(rgb),
        "pnm_10_bits.ppm": lambda path: path.write_bytes(b"P6 17 14 1023\n" + ten_bits.astype(">u2").tobytes()),
        "heif_colour.heic": heif(rgb),
        "heif_alpha.heic": heif(rgba),
        "heif_grey.heic": heif(grey),
        "heif_turned.heic": heif(rgb, exif=turned.tobytes()),
        "heif_10_bits.heic": heif(np.ascontiguousarray(deep[..., :3])),
        "jxl_colour.jxl": jxl("png_colour.png", "-d", "0"),
        "jxl_alpha.jxl": jxl("png_alpha.png", "-d", "0"),
        "jxl_10_bits.jxl": lambda path: path.write_bytes(imagecodecs.jpegxl_encode(ten_bits, bitspersample=10)),
        "jxl_turned.jxl": jxl("jpeg_turned.jpeg"),
        "bits_9.png": lambda path: path.write_bytes(imagecodecs.png_encode(deep[..., 0] >> 7)),
        "pages_thumbnail.tiff": thumbnail_first,
        "png-colours_profile.png": tagged["profile"],
        "tiff-colours_16_bits.tiff": lambda path: tifffile.imwrite(path, deep[..., :3], iccprofile=wide),
        "jpeg-colours_profile.jpeg": tagged["profile"],
        "webp-colours_profile.webp": tagged["profile"],
        "avif-colours_profile.avif": tagged["profile"],
        "png-colours_gamma.png": pillow(grey, pnginfo=gamma),
        "png-colours_hdr.png": pillow(rgb, pnginfo=coded),
        "jpeg-colours_marked.jpeg": pillow(rgb, exif=adobe),
        "heif-colours_coded.heic": heif(rgb, color_primaries=12, transfer_characteristics=13),
        "jxl-colours_chromaticities.jxl": jxl("pnm_colour.ppm", "-d", "0", "-x", "color_space=RGB_D65_202_Rel_Lin"),
        "jxl-colours_lossy.jxl": jxl("png_profile.png", "-d", "0.3"),
    }
    return files | {
        "png_16_bits.png": lambda path: path.write_bytes(imagecodecs.png_encode(deep[..., :3].copy())),
        "png_12_in_16_bits.png": lambda path: path.write_bytes(imagecodecs.png_encode(deep[..., 0] >> 4)),
        "tiff_16_bits.tiff": lambda path: tifffile.imwrite(path, deep[..., :3], compression="lzw", predictor=True),
        "tiff_12_bits.tiff": lambda path: tifffile.imwrite(path, deep[..., 0] >> 4, bitspersample=12),
        "raw_bayer.dng": lambda path: write_dng(path, expose(light)),
        "raw_clips_early.dng": lambda path: write_dng(path, expose(light, clips_at=12_500)),
        "raw_turned.dng": lambda path: write_dng(path, expose(light), margins=(1, 3), orientation=6),
    }


if __name__ == "__main__":
    for name, write in writers().items():
        if not (PICTURES / name).exists():
            write(PICTURES / name)
