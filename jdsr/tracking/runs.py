"""The MLflow run of one training, whether it is written live or afterwards."""

import json
import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from jdsr.base.hashing import hash_value
from jdsr.base.layout import dataset_folder
from jdsr.tracking.store import Store, import_mlflow
from jdsr.training.record import Row

FORMAT = 1  # of a run's tags
FORMAT_TAG, TRAINING_TAG = "jdsr.format", "jdsr.training"


def find_runs(store: Store, experiment: str, key: str) -> list[Any]:
    """The runs of this training, newest first."""
    query = f"tags.`{TRAINING_TAG}` = '{hash_value([experiment, key])}'"
    return list(store.client.search_runs([store.experiment_id()], query))


def create_run(store: Store, experiment: str, key: str, live: bool) -> Any:
    tags = {FORMAT_TAG: str(FORMAT), TRAINING_TAG: hash_value([experiment, key]), "jdsr.key": key}
    # Only a run that starts with its training knows the commit that trained it.
    if live and (git := git_state()):
        tags |= {"mlflow.source.git.commit": git.commit, "jdsr.git_dirty": str(git.dirty).lower()}
    if "DVC_EXP_NAME" in os.environ:
        tags["jdsr.dvc_experiment"] = os.environ["DVC_EXP_NAME"]
    return store.client.create_run(store.experiment_id(), tags=tags, run_name=experiment)


def log_settings(store: Store, run: Any, settings: Mapping[str, Any]) -> None:
    """Log those that the run lacks: MLflow refuses to change a parameter."""
    param = import_mlflow().entities.Param
    missing = [param(name, str(value)) for name, value in flatten(settings) if name not in run.data.params]
    store.client.log_batch(run.info.run_id, params=missing)


def log_dataset(store: Store, run: Any, name: str, fingerprint: str) -> None:
    """Fill the run's Dataset column."""
    if not run.inputs.dataset_inputs:
        entities = import_mlflow().entities
        dataset = entities.Dataset(name, fingerprint, "local", json.dumps({"uri": dataset_folder(name).as_posix()}))
        context = entities.InputTag("mlflow.data.context", "train")
        store.client.log_inputs(run.info.run_id, [entities.DatasetInput(dataset, [context])])


def flatten(nested: Mapping[str, Any], separator: str = ".") -> Iterator[tuple[str, Any]]:
    """Each value under one name, in the characters that MLflow allows."""
    for key, value in nested.items():
        name = re.sub(r"[^\w-]", "_", key)
        if isinstance(value, Mapping):
            yield from ((name + separator + rest, leaf) for rest, leaf in flatten(value, separator))
        else:
            yield name, value


def log_metrics(store: Store, run_id: str, points: Iterable[tuple[str, int, float]]) -> None:
    """Log (name, step, value) points in one call."""
    metric, now = import_mlflow().entities.Metric, round(time.time() * 1000)
    store.client.log_batch(run_id, metrics=[metric(name, value, now, step) for name, step, value in points])


class Curves:
    """Adds to a run the points that it lacks, so that neither a resume nor a second writer repeats one."""

    def __init__(self, store: Store, run: Any) -> None:
        self.store, self.run_id = store, run.info.run_id
        self.logged = {
            (name, point.step)
            for name in run.data.metrics
            for point in store.client.get_metric_history(self.run_id, name)
        }

    def add(self, rows: Iterable[Row]) -> None:
        points = {
            (name, int(row["step"])): float(value)
            for row in rows
            for name, value in row.items()
            if name != "step" and math.isfinite(value) and (name, int(row["step"])) not in self.logged
        }
        log_metrics(self.store, self.run_id, [(name, step, value) for (name, step), value in points.items()])
        self.logged.update(points)


class GitState(NamedTuple):
    commit: str
    dirty: bool  # some file differs from the commit, or is new and not ignored


def git_state() -> GitState | None:
    """None outside a repository and before its first commit."""
    if not (commit := _git("rev-parse", "--verify", "HEAD")):
        return None
    # The pipeline rewrites dvc.lock as it runs, which says nothing about its inputs.
    changes = _git("--no-optional-locks", "status", "--porcelain", "--", ".", ":!dvc.lock")
    return GitState(commit, changes != "")


def _git(*arguments: str) -> str | None:
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    return None if done.returncode else done.stdout.strip()
