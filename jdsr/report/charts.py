"""The page's drawings: the geometry of its charts, which templates/parts.html draws as SVG, and its crops."""

import base64
import io
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 400, 250
LEFT, RIGHT, TOP, BOTTOM = 60, 384, 12, 208
BADGE = 19  # the least distance between two numbered markers
PREFIXES = ("", "k", "M", "G", "T")


def short_number(value: float) -> str:
    """Three digits and a prefix: 28.6M."""
    value = float(f"{value:.3g}")
    thousands = min(int(math.log10(value) // 3), len(PREFIXES) - 1) if value >= 1000 else 0
    return f"{value / 1000**thousands:g}{PREFIXES[thousands]}"


@dataclass(frozen=True)
class Series:
    name: str
    style: str
    points: Sequence[tuple[float, float]]
    badge: str = ""  # drawn as one numbered point, and not as a line


class Axis:
    """Spans the values with round ticks, from `start` to `end` on the page. `log` is for a tenfold range or more."""

    def __init__(self, title: str, values: list[float], start: int, end: int, log: bool = False) -> None:
        self.title, self.start, self.end = title, start, end
        self.log = log = log and 0 < 10 * min(values) <= max(values)
        low, high = self._scaled(min(values)), self._scaled(max(values))
        if high - low < 1e-9:
            low, high = low - 0.5, high + 0.5
        unit = 1 if log else 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * 5 >= high - low)
        marks = [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
        self.low, self.high = marks[0], marks[-1]
        values = [10**mark if log else mark for mark in marks]
        self.ticks = [(self.place(value), short_number(value) if value >= 1000 else f"{value:g}") for value in values]

    def place(self, value: float) -> float:
        return round(
            self.start + (self._scaled(value) - self.low) / (self.high - self.low) * (self.end - self.start), 1
        )

    def _scaled(self, value: float) -> float:
        return math.log10(value) if self.log else value


class Chart:
    width, height = WIDTH, HEIGHT

    def __init__(self, series: list[Series], x_title: str, y_title: str, log: Literal["x", "y"] | None) -> None:
        self.series = [each for each in series if each.points]
        points = [point for each in series for point in each.points] or [(0, 0)]
        self.x = Axis(x_title, [x for x, _ in points], LEFT, RIGHT, log == "x")
        self.y = Axis(y_title, [y for _, y in points], BOTTOM, TOP, log == "y")

    def placed(self, series: Series) -> list[tuple[float, float]]:
        return [(self.x.place(x), self.y.place(y)) for x, y in series.points]

    def badges(self) -> list[tuple[Series, tuple[float, float], tuple[float, float]]]:
        """Each numbered point, and the nearest place for its marker that hides no other marker or point."""
        points = [(series, self.placed(series)[0]) for series in self.series if series.badge]
        steps = sorted(itertools.product(range(-120, 121, 4), repeat=2), key=lambda step: math.hypot(*step))
        found: list[tuple[Series, tuple[float, float], tuple[float, float]]] = []
        for series, (x, y) in points:
            others = [point for other, point in points if other is not series]
            free = (
                place
                for place in ((round(x + right, 1), round(y + down, 1)) for right, down in steps)
                if LEFT <= place[0] <= RIGHT
                and TOP <= place[1] <= BOTTOM
                and all(math.dist(place, taken) >= BADGE for _, _, taken in found)
                and all(math.dist(place, point) >= BADGE * 0.65 for point in others)
            )
            found.append((series, (x, y), next(free, (x, y))))
        return found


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


def error_key() -> str:
    """As a picture, since a printer leaves backgrounds out."""
    errors = np.arange(ERROR_LIMIT + 1, dtype=np.uint8).reshape(1, -1, 1)
    return _address(error_map(errors, np.zeros_like(errors)))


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
