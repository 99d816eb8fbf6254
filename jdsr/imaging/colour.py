"""Value ranges, luma and the sRGB curve. Channels come last; floats run from 0 to 1."""

import numpy as np

GREY_WEIGHTS = np.array([0.299, 0.587, 0.114])  # BT.601
LUMA_GAIN, LUMA_OFFSET = 219 / 255, 16 / 255  # its studio range


def to_float(pixels: np.ndarray) -> np.ndarray:
    """Float32 in [0, 1], from unsigned integers of any depth or from floats."""
    if pixels.dtype.kind == "u":
        return np.divide(pixels, np.iinfo(pixels.dtype).max, dtype=np.float32)
    return pixels.astype(np.float32, copy=False)


def to_uint8(values: np.ndarray, white: float = 1) -> np.ndarray:
    return quantise(values, np.uint8, white)


def quantise(values: np.ndarray, dtype: type[np.unsignedinteger], white: float = 1) -> np.ndarray:
    """Scale `white` to the type's largest value, round half up and clip."""
    top = np.iinfo(dtype).max
    scaled = values * (top / white)
    scaled += 0.5
    return np.clip(scaled, 0, top, out=scaled).astype(dtype)


def luma(rgb: np.ndarray) -> np.ndarray:
    """BT.601 studio-range luma of float RGB, unrounded, as one channel."""
    return (rgb @ (GREY_WEIGHTS * LUMA_GAIN).astype(rgb.dtype) + LUMA_OFFSET)[..., None]


def srgb_to_linear(encoded: np.ndarray) -> np.ndarray:
    size = np.abs(encoded)
    return np.where(size <= 0.04045, encoded / 12.92, np.copysign(((size + 0.055) / 1.055) ** 2.4, encoded))


def linear_to_srgb(linear: np.ndarray) -> np.ndarray:
    """Mirrored below black, where a sensor's noise reaches."""
    size = np.abs(linear)
    return np.where(size <= 0.0031308, linear * 12.92, np.copysign(1.055 * size ** (1 / 2.4) - 0.055, linear))
