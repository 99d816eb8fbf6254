"""How jdsr/datasets/probe_pictures was made: `python -m tests.datasets.probe_pictures` adds those that are missing.

They are stored, not made on use, because encoders change. Never alter one: every probe of its kind would differ.
"""

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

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
