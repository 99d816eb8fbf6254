"""What holds over seeds: each row's mean and spread, and differences between rows, paired by seed."""

import math
from statistics import fmean, stdev
from typing import Any

from jdsr.evaluation.scores import Gain
from jdsr.report.results import Comparison, Result, Variant, as_typed
from jdsr.report.tables import Cell, Column, Grid, Sheet, budget, columns, describe_budget, set_title

SPREAD_NOTE = "± is the standard deviation over seeds. Training is steps x batch, and a run's mean time."
PAIRING_NOTE = "A difference pairs equal seeds. Its brackets hold a 95% interval over them, by Student's t."


def seed_sheet(comparison: Comparison, results: list[Result]) -> Sheet | None:
    """The experiments of params.yaml that come in several seeds, and the first one's lead over each other."""
    variants = [variant for variant in comparison.variants if variant.runs[1:]]
    if not variants:
        return None
    first, notes, scores = variants[0], [SPREAD_NOTE], comparison.scores
    for other in variants[1:]:
        ours, theirs = (variant.runs[0].settings for variant in (first, other))
        differences = [
            f"{key} ({as_typed(ours.get(key))} and {as_typed(theirs.get(key))})"
            for key in ours | theirs
            if key != "train.seed" and ours.get(key) != theirs.get(key)
        ]
        notes.append(f"{first.name} and {other.name} differ in {', '.join(differences) or 'their evaluation alone'}.")
    grids, data = seed_grids(variants, [(first, other) for other in variants[1:]], comparison.test_sets, results)
    return Sheet(
        key="seeds",
        title=f"Over seeds, on {comparison.dataset}" + " (a demonstration)" * scores.demonstration,
        intro=f"{scores.task.describe()}; scored on {scores.settings.describe()}.",
        grids=grids,
        data=data,
        notes=notes + [PAIRING_NOTE] * bool(variants[1:]),
    )


def seed_grids(
    variants: list[Variant], pairs: list[tuple[Variant, Variant]], sets: list[str], results: list[Result]
) -> tuple[list[Grid], list[dict[str, Any]]]:
    """A grid for each metric, and all their rows unrounded. A row that lacks a set or a metric has a gap there."""
    grids: list[Grid] = []
    data: list[dict[str, Any]] = []
    for column in columns(variants):
        rows, shows_training = [], not grids
        for variant in variants:
            figures = {name: _figures(seeds) for name in sets if (seeds := _seeds(variant, name, column))}
            spent, runs = budget(variant.runs, results), [run.name for run in variant.runs]
            cells = [column.cell(figures[n]["mean"], figures[n]["spread"]) if n in figures else Cell() for n in sets]
            label = Cell(variant.label, "training FAILED" * variant.has_failed)
            rows.append([label, *cells, *[Cell("", describe_budget(spent))] * shows_training])
            about = {"experiments": runs, "training": spent, "failed": variant.has_failed}
            data.append({"row": variant.name, "metric": column.metric, **about, "sets": figures})
        for one, other in pairs:
            both = {name: (_seeds(one, name, column), _seeds(other, name, column)) for name in sets}
            gains = {name: seed_difference(*seeds) for name, seeds in both.items() if all(seeds)}
            label = Cell(f"{one.name} minus {other.name}")
            cells = [column.gain_cell(gains[name]) if name in gains else Cell() for name in sets]
            rows.append([label, *cells, *[Cell()] * shows_training])
            figures = {name: gain.model_dump() for name, gain in gains.items()}
            data.append({"row": label.text, "metric": column.metric, "sets": figures})
        grids.append(Grid([column.heading, *map(set_title, sets), *["Training"] * shows_training], rows))
    return grids, data


def _seeds(variant: Variant, set_name: str, column: Column) -> dict[Any, float]:
    is_scored = set_name in variant.scores.sets and column.is_in(variant)
    return variant.by_seed(set_name, metric=column.metric) if is_scored else {}


def _figures(seeds: dict[Any, float]) -> dict[str, Any]:
    return {"mean": fmean(seeds.values()), "spread": stdev(seeds.values()) if len(seeds) > 1 else None, "seeds": seeds}


def seed_difference(ours: dict[Any, float], theirs: dict[Any, float]) -> Gain:
    """Paired by seed. With fewer than two seeds in common, it is the difference of the means and has no interval."""
    from scipy.special import stdtrit  # on use: SciPy is slow to import

    differences = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
    if len(differences) < 2:
        return Gain(mean=fmean(ours.values()) - fmean(theirs.values()), interval=None)
    mean, count = fmean(differences), len(differences)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(differences) / math.sqrt(count)
    return Gain(mean=mean, interval=(mean - reach, mean + reach))
