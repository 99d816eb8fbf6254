"""A study's table, and the files that hold it: Markdown, LaTeX and CSV for people, and JSON for the report."""

import csv
import io
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from jdsr.base.atomic import read_json, write_bytes, write_json
from jdsr.base.layout import STUDIES
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import as_text
from jdsr.report.results import Result, Variant, as_typed, is_validation
from jdsr.report.seeds import PAIRING_NOTE, SPREAD_NOTE, seed_grids
from jdsr.report.tables import Sheet
from jdsr.settings import parse

FORMAT = 1
SEED = "train.seed"


@dataclass(frozen=True)
class Trial:
    """One run of a study."""

    asked: dict[str, Any]  # its experiment and its dataset in params.yaml, by dotted key
    result: Result


def study_sheet(name: str, experiment: str, trials: list[Trial]) -> Sheet:
    """Each row is compared with the first, and with the one above it."""
    variants, results = _variants(experiment, trials), [trial.result for trial in trials]
    places = [(row, other) for row in range(1, len(variants)) for other in sorted({0, row - 1})]
    sets = sorted(dict.fromkeys(each for run in results for each in run.scores.sets), key=is_validation)
    grids, data = seed_grids(variants, [(variants[row], variants[other]) for row, other in places], sets, [])
    notes = [SPREAD_NOTE, *[PAIRING_NOTE] * bool(places)]
    problems = {(run.scores.task.describe(), run.scores.settings.describe()) for run in results}
    if len({(*_problem(run), run.scores.settings.describe()) for run in results}) > 1:
        notes.append("The rows differ in their inputs or their scoring, so a difference is not the models' alone.")
    notes += [f"{variant.name}: {', '.join(run.name for run in variant.runs)}." for variant in variants]
    return Sheet(
        key="study",
        title=f"Study {name}" + " (a demonstration)" * any(run.scores.demonstration for run in results),
        intro=" ".join([f"Of {experiment}.", *(f"{task}; scored on {scoring}." for task, scoring in sorted(problems))]),
        grids=grids,
        data=data,
        notes=notes,
    )


def _problem(run: Result) -> tuple[str, ...]:
    return repr(run.scores.task), *(f"{name} {scored.fingerprint}" for name, scored in run.scores.sets.items())


def _variants(experiment: str, trials: list[Trial]) -> list[Variant]:
    """Runs that differ only in their seed share a row, which is named by what sets it apart."""
    keys = dict.fromkeys(key for trial in trials for key in trial.asked if key != SEED)
    varied = [key for key in keys if any(trial.asked.get(key) != trials[0].asked.get(key) for trial in trials)]
    if "dataset" in varied:  # whose name stands for all its settings
        varied = [key for key in varied if not key.startswith(("sources.", "prepare.", "task.", "patches."))]
    rows: dict[str, list[Result]] = defaultdict(list)
    for trial in trials:
        values = {key: as_typed(trial.asked[key]) for key in varied if key in trial.asked}
        label = ", ".join(f"{key}={value}" for key, value in values.items()) or experiment
        new, fix = trial.result, "remove one with `dvc exp remove`, or run the study again"
        for run in rows[label]:
            if run.settings[SEED] == new.settings[SEED]:
                raise JdsrError(f"{run.name} and {new.name} have the same settings and seed; {fix}")
            if (run.record.own_code, run.record.training_data) != (new.record.own_code, new.record.training_data):
                raise JdsrError(f"{run.name} and {new.name} differ in your code or data, besides their seed; {fix}")
        rows[label].append(new)
    return [Variant(label, runs) for label, runs in rows.items()]


def write_study(name: str, experiment: str, sheet: Sheet) -> None:
    for suffix, text in {"md": sheet.markdown() + "\n", "tex": sheet.latex(), "csv": _csv(sheet)}.items():
        write_bytes(STUDIES / f"{name}.{suffix}", text.encode())
    write_json(STUDIES / f"{name}.json", {"format": FORMAT, "experiment": experiment, "sheet": asdict(sheet)})


def read_studies(experiments: list[str]) -> list[Sheet]:
    """The tables that have been made for these experiments."""
    fix = "delete it, or make it again with `jdsr study`"
    stored = {file: read_json(file, FORMAT, fix) for file in sorted(STUDIES.glob("[!.]*.json"))}
    ours = {file: values.get("sheet") for file, values in stored.items() if values.get("experiment") in experiments}
    return [parse(Sheet, sheet, str(file)) for file, sheet in ours.items()]


def _csv(sheet: Sheet) -> str:
    """One line for each figure, unrounded. A row of runs has a spread, and a difference has an interval."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["row", "set", "metric", "mean", "spread", "seeds", "low", "high", "failed"])
    for row in sheet.data:
        for name, figures in row["sets"].items():
            names = map(as_text, (row["row"], name, row["metric"]))
            seeds, interval = len(figures.get("seeds", ())) or None, figures.get("interval") or (None, None)
            writer.writerow([*names, figures["mean"], figures.get("spread"), seeds, *interval, row.get("failed")])
    return text.getvalue()
