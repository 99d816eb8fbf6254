"""Everything that the pipeline left about one experiment."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jdsr.base.atomic import write_bytes
from jdsr.base.layout import dataset_folder, evaluate_folder, train_folder
from jdsr.datasets.store import read_index
from jdsr.evaluation.scores import MODEL, VALID, Scores, read_scores
from jdsr.training.record import Row, RunRecord, read_history, read_record

CURVE_POINTS = 200


@dataclass(frozen=True)
class Result:
    name: str
    dataset: str
    summary: dict[str, Any]  # of the dataset
    record: RunRecord
    history: list[Row]
    scores: Scores
    folder: Path  # of the evaluation

    @property
    def label(self) -> str:
        return f"{self.name}, self-ensemble" if self.scores.settings.self_ensemble else self.name

    @property
    def set_names(self) -> list[str]:
        """The test sets, and then validation, which chose the checkpoint and so proves less."""
        return sorted(self.scores.sets, key=lambda name: name == VALID)

    def curve(self, column: str) -> list[tuple[float, float]]:
        """(step, value), with neighbours averaged where there are more than CURVE_POINTS."""
        points = [(row["step"], row[column]) for row in self.history if math.isfinite(row.get(column, math.nan))]
        size = -(-len(points) // CURVE_POINTS) or 1
        groups = (points[start : start + size] for start in range(0, len(points), size))
        return [(group[-1][0], sum(value for _, value in group) / len(group)) for group in groups]


def read_result(experiment: str, dataset: str) -> Result:
    return Result(
        name=experiment,
        dataset=dataset,
        summary=read_index(dataset_folder(dataset) / "patches/summary.json"),
        record=read_record(train_folder(experiment)),
        history=read_history(train_folder(experiment)),
        scores=read_scores(evaluate_folder(experiment)),
        folder=evaluate_folder(experiment),
    )


def write_plots(folder: Path, result: Result) -> None:
    for column in ("loss", "validation_psnr"):
        _write(folder / column / f"{result.name}.csv", f"step,{column}", result.curve(column))
    gains = []
    for name, scored in result.scores.sets.items():
        classical = scored.methods[result.scores.best_classical(name)].psnr
        gains += [(base, psnr - base) for base, psnr in zip(classical, scored.methods[MODEL].psnr, strict=True)]
    _write(folder / "gain" / f"{result.name}.csv", "classical_psnr,gain", gains)


def _write(path: Path, header: str, points: Iterable[tuple[float, float]]) -> None:
    write_bytes(path, "".join([f"{header}\n", *(f"{x:.7g},{y:.7g}\n" for x, y in points)]).encode())
