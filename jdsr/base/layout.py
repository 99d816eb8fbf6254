"""Where the stages' outputs lie, relative to the project folder. dvc.yaml names the same paths."""

import os
from pathlib import Path

CHECKED = Path("results/_checked")
WATCHED = Path("results/_watch")
FINISHED = Path("results/_runs")  # every finished run, as EXPERIMENT/KEY
STUDIES = Path("results/_studies")  # their tables
LOCKS = Path(".jdsr/locks")
SCORED = Path(".jdsr/scores")  # each method's scores, for all experiments
MARKS = Path(".jdsr/marks")
MEMOS = Path(".jdsr/memos")  # what `check` last found
RESCUED = Path(".jdsr/rescued")
REPORT = Path("report/report.html")


def dataset_folder(name: str) -> Path:
    return Path("data", name)


def train_folder(experiment: str) -> Path:
    return Path("results", experiment, "train")


def evaluate_folder(experiment: str) -> Path:
    return Path("results", experiment, "evaluate")


def finished_folder(experiment: str) -> Path:
    """The project's own, also for a queued DVC experiment, whose folder is temporary."""
    return Path(os.path.relpath(in_workspace(".")), FINISHED, experiment)


def in_workspace(path: str | Path) -> Path:
    """An absolute path for what must outlive a run: a queued DVC experiment's own folder is temporary."""
    return Path(os.environ.get("DVC_ROOT", "."), Path(path).expanduser()).resolve()
