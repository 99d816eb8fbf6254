"""An example's pictures, as addresses that carry their own bytes."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

ERROR_LIMIT = 48  # of 255. One scale for every map, so that any two can be compared
ERROR_LEVELS = 16
ERROR_RAMP = [(0, 0, 4), (81, 18, 124), (183, 55, 121), (252, 137, 97), (252, 253, 191)]


def crop_addresses(file: Path) -> dict[str, str]:
    with Image.open(file) as strip:
        baseline, model, truth = np.hsplit(np.asarray(strip), 3)
    pictures = {
        "baseline": baseline,
        "model": model,
        "truth": truth,
        "baseline_error": error_map(baseline, truth),
        "model_error": error_map(model, truth),
    }
    return {name: _address(pixels) for name, pixels in pictures.items()}


def error_map(output: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The mean absolute error over the channels, in colour. Few levels keep the page small."""
    error = np.abs(output.astype(int) - truth).mean(axis=2)
    share = np.round(error / ERROR_LIMIT * ERROR_LEVELS) / ERROR_LEVELS
    stops = np.linspace(0, 1, len(ERROR_RAMP))
    return np.dstack([np.interp(share, stops, channel) for channel in np.transpose(ERROR_RAMP)]).astype(np.uint8)


def _address(pixels: np.ndarray) -> str:
    encoded = io.BytesIO()
    # Lossless, or the page would show the encoder's errors as the model's.
    Image.fromarray(pixels).save(encoded, "WEBP", lossless=True, method=1)
    return f"data:image/webp;base64,{base64.b64encode(encoded.getvalue()).decode()}"
