"""Choosing the few crops that the report shows. The choice follows the scores, so it cannot flatter."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from jdsr.base.atomic import atomic_path
from jdsr.base.hashing import hash_value
from jdsr.evaluation.scores import Example

CELL, CELLS = 16, 6  # a crop has a side of CELLS cells, and starts at a cell's corner


@dataclass(frozen=True)
class Candidate:
    picture: str
    baseline: str
    psnr: float
    gain: float
    strip: np.ndarray


REASONS: dict[str, Callable[[Candidate], float]] = {
    "largest gain": lambda candidate: -candidate.gain,
    "smallest gain": lambda candidate: candidate.gain,
    "lowest PSNR": lambda candidate: candidate.psnr,
}


class ExampleChooser:
    """Keeps one candidate for each reason, however many pictures a set has."""

    def __init__(self) -> None:
        self.chosen: dict[str, Candidate] = {}

    def offer(self, candidate: Candidate) -> None:
        for reason, rank in REASONS.items():
            self.chosen[reason] = min(self.chosen.get(reason, candidate), candidate, key=rank)

    def save(self, folder: Path, set_name: str) -> list[Example]:
        examples = []
        for picture, candidate in {candidate.picture: candidate for candidate in self.chosen.values()}.items():
            file = f"crops/{hash_value([set_name, picture])}.png"
            with atomic_path(folder / file) as partial:
                Image.fromarray(candidate.strip).save(partial)
            reasons = [reason for reason, chosen in self.chosen.items() if chosen is candidate]
            examples.append(Example(picture=picture, reasons=reasons, baseline=candidate.baseline, file=file))
        return examples


def hardest_crop(baseline: np.ndarray, model: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The three pictures side by side, cut where the two methods together err most."""
    height, width = truth.shape[:2]
    tops, lefts = range(0, height, CELL), range(0, width, CELL)
    errors = np.zeros((len(tops), len(lefts)))
    for row, top in enumerate(tops):
        for output in (baseline, model):
            difference = np.subtract(output[top : top + CELL], truth[top : top + CELL], dtype=np.float32)
            errors[row] += np.add.reduceat(np.square(difference).sum(axis=0), lefts).sum(axis=1)
    window = min(CELLS, len(tops)), min(CELLS, len(lefts))
    sums = np.lib.stride_tricks.sliding_window_view(errors, window).sum(axis=(2, 3))
    side = CELL * CELLS
    corner = np.unravel_index(sums.argmax(), sums.shape)
    top, left = (max(min(int(cell) * CELL, end - side), 0) for cell, end in zip(corner, (height, width), strict=True))
    return np.hstack([picture[top : top + side, left : left + side] for picture in (baseline, model, truth)])
