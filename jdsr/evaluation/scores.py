"""What an evaluation leaves in its folder.

scores.json    everything      metrics.json   the means, for `dvc metrics`
pictures.csv   each picture's scores, for a spreadsheet      crops/   the examples
"""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np

from jdsr.base.atomic import write_bytes, write_json
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.settings import Settings
from jdsr.task import Task

RESAMPLES = 10_000


class Gain(Settings):
    mean: float
    interval: tuple[float, float] | None  # 95%; none for a single picture

    def describe(self) -> str:
        interval = " [{:+.2f}, {:+.2f}]".format(*self.interval) if self.interval else ""
        return f"{self.mean:+.2f}{interval}"


def paired_gain(scores: Sequence[float], baseline: Sequence[float]) -> Gain:
    """A percentile bootstrap over pictures. Pairing cancels what both methods share: how hard each picture is."""
    differences = np.subtract(scores, baseline)
    count = len(differences)
    if count == 1:
        return Gain(mean=differences.mean(), interval=None)
    random = np.random.default_rng(0)
    batches = 20  # bounds the memory for large sets
    means = [random.choice(differences, (RESAMPLES // batches, count)).mean(axis=1) for _ in range(batches)]
    low, high = np.quantile(means, [0.025, 0.975])
    return Gain(mean=differences.mean(), interval=(low, high))


FORMAT = 1
SCORES, METRICS, PICTURES = "scores.json", "metrics.json", "pictures.csv"
MODEL, VALID = "model", "valid"


class MethodCost(Settings):
    kind: Literal["model", "classical", "learned"]
    parameters: int
    flops_per_pixel: float  # of the input


class MethodScores(Settings):
    """Each list has one value for each picture of the set."""

    metrics: dict[str, list[float]]
    seconds: list[float]

    @property
    def psnr(self) -> list[float]:
        return self.metrics["psnr"]

    @property
    def means(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self.metrics.items()}


class Example(Settings):
    picture: str
    reasons: list[str]
    baseline: str  # the one with the highest PSNR on this picture
    file: str  # the baseline's crop, the model's and the ground truth's, side by side


class SetScores(Settings):
    fingerprint: str
    benchmark: str | None  # the standard set that these pictures are, whatever the user calls them
    pictures: list[str]
    methods: dict[str, MethodScores]
    gains: dict[str, Gain]  # the model's PSNR over each other method's
    examples: list[Example]


class Scores(Settings):
    format: int = FORMAT
    demonstration: bool
    weights_sha256: str
    task: Task
    settings: EvaluateSettings
    device: str  # on which the seconds were measured
    costs: dict[str, MethodCost]
    sets: dict[str, SetScores]

    def best_classical(self, set_name: str) -> str:
        classical = [name for name, cost in self.costs.items() if cost.kind == "classical"]
        return max(classical, key=lambda name: fmean(self.sets[set_name].methods[name].psnr))


def write_scores(folder: Path, scores: Scores) -> None:
    write_json(folder / SCORES, scores.model_dump())
    means = {
        set_name: {name: _rounded(method.means) for name, method in scored.methods.items()}
        for set_name, scored in scores.sets.items()
    }
    write_json(folder / METRICS, {"demonstration": scores.demonstration, **means})
    write_bytes(folder / PICTURES, _picture_table(scores).encode())


def read_scores(folder: Path) -> Scores:
    path = folder / SCORES
    if not path.is_file():
        raise JdsrError(f"{path}: not found; run `dvc repro` to make it, or `dvc pull` to fetch it")
    values = json.loads(path.read_bytes())
    if values["format"] != FORMAT:
        raise JdsrError(f"{path}: scores format {values['format']}, but this jdsr reads {FORMAT}; run `dvc repro`")
    return Scores(**values)


def _picture_table(scores: Scores) -> str:
    rows = []
    for set_name, scored in scores.sets.items():
        model, classical = scored.methods[MODEL], scored.methods[scores.best_classical(set_name)]
        for index, picture in enumerate(scored.pictures):
            values = {name: column[index] for name, column in model.metrics.items()}
            values |= {"classical_psnr": classical.psnr[index], "gain": model.psnr[index] - classical.psnr[index]}
            names = {"set": _as_text(set_name), "picture": _as_text(picture)}
            rows.append({**names, **_rounded(values), "demonstration": scores.demonstration})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _rounded(values: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in values.items()}
