"""Choosing the few crops that the report shows. The choice follows the scores, so it cannot flatter."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from jdsr.base.atomic import write_bytes
from jdsr.evaluation.protocol import Protocol, at_depth
from jdsr.evaluation.scores import CROPS, Example, Scores

CELL, CELLS = 16, 6  # a crop has a side of CELLS cells, and starts at a cell's corner


@dataclass(frozen=True)
class Candidate:
    picture: str
    baseline: str
    psnr: float
    gain: float
    grey: bool
    pictures: Callable[[], tuple[np.ndarray, ...]]  # the baseline's result, the model's and the ground truth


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

    def save(self, folder: Path, protocol: Protocol) -> list[Example]:
        examples, whole_crop = [], Protocol(protocol=protocol.protocol, shave=0)
        for picture, candidate in {candidate.picture: candidate for candidate in self.chosen.values()}.items():
            strip, encoded = hardest_crop(*map(protocol.shaved, candidate.pictures())), io.BytesIO()
            Image.fromarray(at_depth(strip)).save(encoded, "PNG")
            file = _crop_name(encoded.getvalue())
            write_bytes(folder / file, encoded.getvalue())
            baseline, model, truth = np.hsplit(strip, 3)
            before, after = (whole_crop.psnr(truth, crop, candidate.grey) for crop in (baseline, model))
            examples.append(
                Example(
                    picture=picture,
                    reasons=[reason for reason, chosen in self.chosen.items() if chosen is candidate],
                    baseline=candidate.baseline,
                    file=file,
                    crop_psnr=(before, after),
                )
            )
        return examples


def crop_files(scores: Scores) -> set[str]:
    return {example.file for scored in scores.sets.values() for example in scored.examples}


def crops_are_whole(folder: Path, scores: Scores) -> bool:
    return all((folder / f).is_file() and _crop_name((folder / f).read_bytes()) == f for f in crop_files(scores))


def _crop_name(content: bytes) -> str:
    return f"{CROPS}/{hashlib.sha256(content).hexdigest()[:16]}.png"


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
