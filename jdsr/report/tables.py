"""The tables that any profile gets: each set's scores, and what holds over seeds."""

import math
import re
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from jdsr.evaluation.scores import ENSEMBLE, START, VALID, Gain, MethodCost, paired_gain
from jdsr.report.results import Comparison, Result, Study, as_typed

FEW_PICTURES = 5  # with fewer, a bootstrap's interval is far too narrow


@dataclass(frozen=True)
class Cell:
    text: str = ""
    aside: str = ""  # smaller, after the text
    tone: str = ""  # better, worse or unsure


@dataclass(frozen=True)
class Grid:
    head: list[str]
    rows: list[list[Cell]]


@dataclass(frozen=True)
class Sheet:
    """A titled result, for the page, tables.md and tables.json alike. `data` holds its figures unrounded."""

    key: str
    title: str
    intro: str
    grids: list[Grid]
    data: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        parts = [f"## {_escaped(self.title)}", _escaped(self.intro)]
        for grid in self.grids:
            rows = [grid.head]
            for name, *cells in grid.rows:
                label = f"{name.text} ({name.aside})" if name.aside else name.text
                rows.append([label, *(f"{cell.text} {cell.aside}".strip() for cell in cells)])
            lines = [f"| {' | '.join(map(_escaped, row))} |" for row in rows]
            parts.append("\n".join([lines[0], "|" + "---|" * len(grid.head), *lines[1:]]))
        return "\n\n".join(filter(None, [*parts, "\n".join(f"- {_escaped(note)}" for note in self.notes)]))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*<>|&~]|(?<=\])\(|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))


def set_title(name: str) -> str:
    return "validation" if name == VALID else name


def gain_cell(gain: Gain, pictures: int = FEW_PICTURES) -> Cell:
    """Coloured only where the interval can be relied on, and lies on one side of zero."""
    low, high = gain.interval if gain.interval and pictures >= FEW_PICTURES else (0, 0)
    text, _, interval = gain.describe().partition(" ")
    return Cell(text, interval, "better" if low > 0 else "worse" if high < 0 else "unsure")


def budget(runs: list[Result], results: list[Result]) -> dict[str, Any]:
    """What training took, for one run; and under "start", what the weights that it began from took."""
    first = runs[0]
    earlier = [each for each in results if each.scores.weights_sha256 == first.record.start_sha256]
    others = [each for each in results if each is not first]
    named = first.settings.get("train.start_from")
    return {
        "steps": first.settings["train.steps"],
        "batch": first.settings["train.batch"],
        "minutes": fmean(run.record.seconds for run in runs) / 60,
        "start": {"name": earlier[0].name, **budget(earlier[:1], others)} if earlier else named and {"name": named},
    }


def describe_budget(spent: dict[str, Any]) -> str:
    minutes, start = spent["minutes"], spent["start"]
    text = f"{spent['steps']:,} x {spent['batch']}, {minutes:,.{0 if minutes >= 10 else 1}f} min"
    if not start:
        return text
    return f"{text}, after {start['name']}" + (f"'s {describe_budget(start)}" if "steps" in start else "")


@dataclass(frozen=True)
class ScoreRow:
    name: str
    study: Study
    method: str
    cost: MethodCost
    gain: Gain | None  # over the set's best classical method; none for that method itself


def score_rows(comparison: Comparison, set_name: str) -> list[ScoreRow]:
    """Every method once, however many experiments were compared with it, and the experiments' own models last."""
    reference = comparison.scores.best_classical(set_name)
    reference_psnr = comparison.studies[0].pictures(set_name, reference)
    seen: set[tuple[str, ...]] = {(run.scores.weights_sha256,) for study in comparison.studies for run in study.runs}
    rivals, own = [], []
    for study in comparison.studies:
        origins = study.scores.origins
        for method, cost in study.scores.costs.items():
            gain = None if method == reference else paired_gain(study.pictures(set_name, method), reference_psnr)
            identity = tuple(origins[step].sha256 if step in origins else step for step in cost.steps or [method])
            if cost.kind in ("model", "ensemble"):
                name = f"{study.label}, self-ensemble" if method == ENSEMBLE else study.label
                own.append(ScoreRow(name, study, method, cost, gain))
            elif identity not in seen:
                seen.add(identity)
                name = f"start of {study.name}" if method == START else method
                rivals.append(ScoreRow(name, study, method, cost, gain))
    return rivals + own


def seed_sheet(comparison: Comparison, results: list[Result]) -> Sheet | None:
    """The studies of several seeds, and the first one's lead over each other."""
    studies, sets = [study for study in comparison.studies if study.runs[1:]], comparison.test_sets
    if not studies:
        return None
    rows, notes = [], ["± is the standard deviation over seeds. Training is steps x batch, and a run's mean time."]
    data: list[dict[str, Any]] = []
    for study in studies:
        spent = budget(study.runs, results)
        cells = [Cell(f"{study.mean(name):.2f}", f"± {study.spread(name):.2f}") for name in sets]
        rows.append([Cell(study.label, "training FAILED" * study.has_failed), *cells, Cell("", describe_budget(spent))])
        figures = {
            name: {"psnr": study.mean(name), "spread": study.spread(name), "seeds": study.by_seed(name)}
            for name in sets
        }
        data.append(
            {"row": study.name, "experiments": [run.name for run in study.runs], "training": spent, "sets": figures}
        )
    first = studies[0]
    for other in studies[1:]:
        ours, theirs = (study.runs[0].settings for study in (first, other))
        differences = [
            f"{key} ({as_typed(ours.get(key))} and {as_typed(theirs.get(key))})"
            for key in ours | theirs
            if key != "train.seed" and ours.get(key) != theirs.get(key)
        ]
        notes.append(f"{first.name} and {other.name} differ in {', '.join(differences) or 'their evaluation alone'}.")
        gains = {name: seed_difference(first.by_seed(name), other.by_seed(name)) for name in sets}
        label = f"{first.name} minus {other.name}"
        rows.append([Cell(label), *map(gain_cell, gains.values()), Cell()])
        data.append({"row": label, "sets": {name: gain.model_dump() for name, gain in gains.items()}})
    if studies[1:]:
        notes.append("A difference pairs equal seeds. Its brackets hold a 95% interval over them, by Student's t.")
    scores = comparison.scores
    return Sheet(
        key="seeds",
        title=f"Over seeds, on {comparison.dataset}" + " (a demonstration)" * scores.demonstration,
        intro=f"PSNR in dB for {scores.task.describe()}; scored on {scores.settings.describe()}.",
        grids=[Grid(["Experiments", *map(set_title, sets), "Training"], rows)],
        data=data,
        notes=notes,
    )


def seed_difference(ours: dict[Any, float], theirs: dict[Any, float]) -> Gain:
    """Paired by seed. With fewer than two seeds in common, it is the difference of the means and has no interval."""
    from scipy.special import stdtrit  # on use: SciPy is slow to import

    differences = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
    if len(differences) < 2:
        return Gain(mean=fmean(ours.values()) - fmean(theirs.values()), interval=None)
    mean, count = fmean(differences), len(differences)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(differences) / math.sqrt(count)
    return Gain(mean=mean, interval=(mean - reach, mean + reach))
