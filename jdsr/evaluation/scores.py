"""What an evaluation leaves in its folder.

scores.json    everything      metrics.json   the means, for `dvc metrics`
pictures.csv   each picture's scores, for a spreadsheet      crops/   the examples
"""

import csv
import io
import json
from collections.abc import Sequence
from operator import not_
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
from pydantic import Field

from jdsr.base.atomic import read_json, write_bytes
from jdsr.base.probe import Proof
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import LOWER_IS_BETTER, OTHER_COLUMNS, PSNR, EvaluateSettings
from jdsr.settings import Settings
from jdsr.task import Task

FORMAT = 2
SCORES, METRICS, PICTURES, CROPS = "scores.json", "metrics.json", "pictures.csv", "crops"
MODEL, ENSEMBLE, START = "model", "model, self-ensemble", "start"  # methods
VALID = "valid"  # the set of validation pictures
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


class Origin(Settings):
    """What a weights file says of itself."""

    sha256: str
    network: dict[str, Any]  # its file and architecture
    task: Task


class MethodCost(Settings):
    kind: Literal["model", "ensemble", "classical", "learned"]
    parameters: int
    flops_per_pixel: float  # of the input
    steps: list[str] = Field(default_factory=list)  # the names of its networks, in the order in which they run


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
    crop_psnr: tuple[float, float] | None = None  # the baseline's and the model's, on the crop alone


class SetScores(Settings):
    fingerprint: str
    benchmark: str | None  # the standard set that these pictures are, whatever the user calls them
    pictures: list[str]
    methods: dict[str, MethodScores]
    gains: dict[str, Gain]  # the model's PSNR over each rival's
    examples: list[Example]
    notes: list[str] = Field(default_factory=list)
    degradation: str | None = Field(None, exclude_if=not_)  # its name in `evaluate.degradations`, for a set SET+NAME


class Scores(Settings):
    format: int = FORMAT
    demonstration: bool
    weights_sha256: str
    task: Task
    settings: EvaluateSettings
    timing: str  # how the seconds were measured
    costs: dict[str, MethodCost]
    sets: dict[str, SetScores]
    notes: list[str] = Field(default_factory=list)
    # Format 1 has none of these.
    origins: dict[str, Origin] = Field(default_factory=dict)  # of each step that has a weights file
    inputs: dict[str, str] = Field(default_factory=dict)  # from `Plan.inputs`
    proof: Proof | None = None  # of our code
    further_metrics: dict[str, Literal["lower", "higher"]] = Field(default_factory=dict, exclude_if=not_)  # is better
    chosen_by: str = Field(PSNR, exclude_if=lambda metric: metric == PSNR)  # the metric that chooses champions

    @property
    def lower_is_better(self) -> dict[str, bool]:
        """Of every metric, in the order of the columns."""
        return LOWER_IS_BETTER | {metric: better == "lower" for metric, better in self.further_metrics.items()}

    def metric_key(self, metric: str) -> str | None:
        """A further metric's fingerprint. The usual metrics have none, and nor has one that was not measured."""
        return self.inputs.get(f"metric {metric}")

    def best(self, set_name: str, methods: Sequence[str], metric: str) -> str:
        choose = min if self.lower_is_better[metric] else max
        return choose(methods, key=lambda name: fmean(self.sets[set_name].methods[name].metrics[metric]))

    @property
    def subject(self) -> str:
        """The experiment's own row: the plain model, unless these are format 1's scores of a self-ensemble."""
        return MODEL if MODEL in self.costs else ENSEMBLE

    def best_classical(self, set_name: str) -> str:
        classical = [name for name, cost in self.costs.items() if cost.kind == "classical"]
        return self.best(set_name, classical, PSNR)


def figure(metric: str, value: float, decimals: int = 2) -> str:
    """A score with its unit, or else with its metric's name."""
    return f"{value:.{decimals}f} dB" if metric == PSNR else f"{metric} {value:.{decimals + 2}g}"


def write_scores(folder: Path, scores: Scores) -> None:
    """A file that is right already is left untouched."""
    means = {
        set_name: {name: rounded(method.means) for name, method in scored.methods.items()}
        for set_name, scored in scores.sets.items()
    }
    texts = {
        METRICS: json.dumps({"demonstration": scores.demonstration, **means}, indent=1) + "\n",
        PICTURES: _picture_table(scores),
        SCORES: json.dumps(scores.model_dump(), indent=1, allow_nan=False) + "\n",
    }
    for name, text in texts.items():
        if not (folder / name).is_file() or (folder / name).read_bytes() != text.encode():
            write_bytes(folder / name, text.encode())


def read_scores(folder: Path) -> Scores:
    fix = "run `dvc repro` to make it, or `dvc pull` to fetch it"
    values = read_json(folder / SCORES, FORMAT, fix)
    try:
        return Scores(**(_from_format_1(values) if values["format"] == 1 else values))
    except (ValueError, KeyError, TypeError):
        raise JdsrError(f"{folder / SCORES}: damaged; {fix}") from None


def _from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """It timed first calls by the clock, and with `self_ensemble` it scored the ensemble alone, as `model`."""
    values["timing"] = f"the wall time of a first call ({values.pop('device')})"
    if values["settings"]["self_ensemble"]:
        values["costs"][ENSEMBLE] = values["costs"].pop(MODEL) | {"kind": "ensemble"}
        for scored in values["sets"].values():
            scored["methods"][ENSEMBLE] = scored["methods"].pop(MODEL)
    return values | {"format": FORMAT}


def describe_scores(scores: Scores) -> str:
    """For the terminal: each set's PSNR with the gain over every rival, and the metrics that were asked for."""
    lines = [scores.settings.describe(), *(f"  note: {note}" for note in scores.notes)]
    for name, scored in scores.sets.items():
        ensemble = scored.methods.get(ENSEMBLE)
        also = f" ({ensemble.means['psnr']:.2f} dB with self-ensemble)" if ensemble else ""
        lines.append(f"  {name}: {scored.methods[MODEL].means['psnr']:.2f} dB{also}")
        for rival, gain in scored.gains.items():
            lines.append(f"    {gain.describe()} over {rival}{': the model LOSES to it' if gain.mean < 0 else ''}")
        rivals = list(scored.gains)
        for metric in dict.fromkeys(each for each in (*scores.further_metrics, scores.chosen_by) if each != PSNR):
            best, better = scores.best(name, rivals, metric), "lower" if scores.lower_is_better[metric] else "higher"
            ours, theirs = (scored.methods[method].means[metric] for method in (MODEL, best))
            lines.append(f"    {figure(metric, ours)} ({better} is better); the best other is {best}, {theirs:.4g}")
        lines += [f"    note: {note}" for note in scored.notes]
    return "\n".join(lines)


def _picture_table(scores: Scores) -> str:
    rows = []
    for set_name, scored in scores.sets.items():
        model, classical = scored.methods[MODEL], scored.methods[scores.best_classical(set_name)]
        for index, picture in enumerate(scored.pictures):
            values = {name: column[index] for name, column in model.metrics.items()}
            values |= {"classical_psnr": classical.psnr[index], "gain": model.psnr[index] - classical.psnr[index]}
            names = {"set": as_text(set_name), "picture": as_text(picture)}
            rows.append({**names, **rounded(values), "demonstration": scores.demonstration})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def rounded(values: dict[str, float]) -> dict[str, float]:
    """To four decimals. A further metric may be tiny, so it keeps six digits instead."""
    fixed = (*LOWER_IS_BETTER, *OTHER_COLUMNS)
    return {name: round(value, 4) if name in fixed else float(f"{value:.6g}") for name, value in values.items()}
