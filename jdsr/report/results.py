"""Everything that the pipeline left about each experiment, and which experiments belong together."""

import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from jdsr.base.hashing import hash_value
from jdsr.base.layout import dataset_folder, evaluate_folder, train_folder
from jdsr.datasets.store import read_index
from jdsr.evaluation.scores import VALID, Example, Gain, Scores, paired_gain, read_scores
from jdsr.training.record import Row, RunRecord, read_history, read_record

CURVE_POINTS = 200
RANDOM_START = 6  # dB: a step 0 this far below the next validation is that of random weights


@dataclass(frozen=True)
class Result:
    name: str
    dataset: str
    sources: dict[str, Any]  # of the dataset, as params.yaml has them
    summary: dict[str, Any]  # of the dataset
    record: RunRecord
    history: list[Row]
    scores: Scores
    folder: Path  # of the evaluation

    @property
    def settings(self) -> dict[str, Any]:
        """What the run was trained with, by dotted key."""
        return flatten(self.record.settings)

    def curve(self, column: str) -> list[tuple[float, float]]:
        """(step, value), with neighbours averaged where there are more than CURVE_POINTS."""
        points = [(row["step"], row[column]) for row in self.history if math.isfinite(row.get(column, math.nan))]
        if (
            column == "validation_psnr"
            and points[1:]
            and points[0][0] == 0
            and points[0][1] < points[1][1] - RANDOM_START
        ):
            del points[0]  # it would flatten the rest of the chart
        size = -(-len(points) // CURVE_POINTS) or 1
        groups = (points[start : start + size] for start in range(0, len(points), size))
        return [(group[-1][0], sum(value for _, value in group) / len(group)) for group in groups]

    def gains(self) -> list[tuple[float, float]]:
        """For each picture: the best classical method's PSNR, and the gain over it."""
        pairs: list[tuple[float, float]] = []
        for name, scored in self.scores.sets.items():
            classical, own = (scored.methods[each] for each in (self.scores.best_classical(name), self.scores.subject))
            pairs += [(base, psnr - base) for base, psnr in zip(classical.psnr, own.psnr, strict=True)]
        return pairs

    def examples(self) -> list[tuple[list[str], str, Example]]:
        """The extremes over all test sets together, as (reasons, set, example). Three keep the page small."""
        sets = {
            name: scored for name, scored in self.scores.sets.items() if not is_validation(name)
        } or self.scores.sets
        offered = [(name, example) for name, scored in sets.items() for example in scored.examples]
        baseline, own = np.transpose([self.picture_psnr(name, example) for name, example in offered])
        ranks = {"largest gain": baseline - own, "smallest gain": own - baseline, "lowest PSNR": own}
        reasons = defaultdict(list)
        for reason, rank in ranks.items():
            reasons[int(rank.argmin())].append(reason)
        return [(listed, *offered[index]) for index, listed in reasons.items()]

    def picture_psnr(self, set_name: str, example: Example) -> list[float]:
        """The baseline's and the model's, on the example's whole picture."""
        scored = self.scores.sets[set_name]
        index = scored.pictures.index(example.picture)
        return [scored.methods[method].psnr[index] for method in (example.baseline, self.scores.subject)]


def is_validation(set_name: str) -> bool:
    """A set under a named degradation is called SET+NAME."""
    return set_name.partition("+")[0] == VALID


def read_result(experiment: str, dataset: str, sources: dict[str, Any]) -> Result:
    return Result(
        name=experiment,
        dataset=dataset,
        sources=sources,
        summary=read_index(dataset_folder(dataset) / "patches/summary.json"),
        record=read_record(train_folder(experiment)),
        history=read_history(train_folder(experiment)),
        scores=read_scores(evaluate_folder(experiment)),
        folder=evaluate_folder(experiment),
    )


@dataclass(frozen=True)
class Variant:
    """One experiment, or several that differ only in `train.seed`. A `method` of None is the model itself."""

    name: str
    runs: list[Result]

    @property
    def scores(self) -> Scores:
        """The first run's, for what all runs share."""
        return self.runs[0].scores

    @property
    def label(self) -> str:
        return f"{self.name} ({len(self.runs)} seeds)" if self.runs[1:] else self.name

    @property
    def has_failed(self) -> bool:
        return any(run.record.failure for run in self.runs)

    def by_seed(self, set_name: str, method: str | None = None, metric: str = "psnr") -> dict[Any, float]:
        return {
            run.settings.get("train.seed"): run.scores.sets[set_name]
            .methods[method or run.scores.subject]
            .means[metric]
            for run in self.runs
        }

    def mean(self, set_name: str, method: str | None = None, metric: str = "psnr") -> float:
        return fmean(self.by_seed(set_name, method, metric).values())

    def spread(self, set_name: str, method: str | None = None, metric: str = "psnr") -> float | None:
        """The standard deviation over the seeds."""
        return stdev(self.by_seed(set_name, method, metric).values()) if self.runs[1:] else None

    def seconds(self, set_name: str, method: str | None = None) -> float:
        return fmean(
            fmean(run.scores.sets[set_name].methods[method or run.scores.subject].seconds) for run in self.runs
        )

    def pictures(self, set_name: str, method: str | None = None) -> list[float]:
        """Each picture's PSNR, averaged over the seeds."""
        methods = [run.scores.sets[set_name].methods[method or run.scores.subject] for run in self.runs]
        return np.mean([each.psnr for each in methods], axis=0).tolist()

    def gain(self, set_name: str, rival: str) -> Gain:
        return paired_gain(self.pictures(set_name), self.pictures(set_name, rival))

    def strongest_rival(self, set_name: str) -> str:
        return max(self.scores.sets[set_name].gains, key=lambda rival: self.mean(set_name, rival))


@dataclass(frozen=True)
class Comparison:
    """The variants that share their pictures, task and protocol, so that their scores can stand in one table."""

    variants: list[Variant]

    @property
    def dataset(self) -> str:
        """There are several if they cut the same pictures into other patches."""
        return " and ".join(dict.fromkeys(variant.runs[0].dataset for variant in self.variants))

    @property
    def scores(self) -> Scores:
        """The first run's, for what all runs share."""
        return self.variants[0].scores

    @property
    def set_names(self) -> list[str]:
        """The test sets in the order of params.yaml, then validation, which chose the checkpoint and so proves less."""
        listed = [name for name in self.variants[0].runs[0].sources if name in self.scores.sets]
        return sorted(dict.fromkeys([*listed, *self.scores.sets]), key=is_validation)

    @property
    def test_sets(self) -> list[str]:
        return [name for name in self.set_names if not is_validation(name)] or self.set_names

    @property
    def plain_test_sets(self) -> list[str]:
        """Those under no further degradation, as in the papers."""
        return [name for name in self.test_sets if not self.scores.sets[name].degradation]


def compare(results: list[Result]) -> list[Comparison]:
    groups: dict[tuple, dict[str, list[Result]]] = defaultdict(dict)
    for result in results:
        scores, seed = result.scores, result.settings.get("train.seed")
        pictures = tuple((name, scored.fingerprint, *scored.pictures) for name, scored in scores.sets.items())
        variants = groups[result.record.data["train"], scores.task, scores.settings.describe(), pictures]
        unseeded = result.settings | {"dataset": result.dataset, "train.seed": None}
        key = hash_value([unseeded, scores.settings.model_dump(), list(scores.costs)])
        is_repeat = any(run.settings.get("train.seed") == seed for run in variants.get(key, []))
        variants.setdefault(result.name if is_repeat else key, []).append(result)
    taken = {result.name for result in results}
    return [
        Comparison([Variant(_variant_name(runs, taken), runs) for runs in variants.values()])
        for variants in groups.values()
    ]


def _variant_name(runs: list[Result], taken: set[str]) -> str:
    """`wide` for wide_0 and wide_seed1, unless something else is called that."""
    names = [run.name for run in runs]
    stem, *other_stems = {re.sub(r"[_-]?(seed)?[_-]?\d+$", "", name) for name in names}
    name = stem if names[1:] and stem and not other_stems and (stem in names or stem not in taken) else ", ".join(names)
    taken.add(name)
    return name


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def as_typed(value: object) -> str:
    """A setting's value, as one would write it in params.yaml."""
    return value if isinstance(value, str) else json.dumps(value, default=str)
