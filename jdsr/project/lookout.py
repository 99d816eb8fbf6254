"""Watching what DVC cannot see: folders of photographs, stored arrays, the user's code, and the registry.

DVC rewrites all of dvc.lock after each stage that it runs, so only `check` always runs, and looks out for the others.
A stage that it watches for has a mark among its outputs. `check` spoils the mark unless the stage has nothing to do.
"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from jdsr.base.atomic import write_json
from jdsr.base.code import hash_package
from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import MEMOS, REPORT, dataset_folder, evaluate_folder, train_folder
from jdsr.base.marks import is_marked, spoil_mark
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import read_dataset
from jdsr.datasets.file_hashes import recall
from jdsr.datasets.select import selection_stands
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import SCORES
from jdsr.project.queued import is_queued
from jdsr.project.starts import outside_hashes
from jdsr.registry.register import registered_run
from jdsr.registry.standing import Standing, standings
from jdsr.settings import Params
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.record import RECORD, WEIGHTS

LAST_CHECK = MEMOS / "check.json"


def check_unless_passed(params: Params) -> None:
    """Building every network takes seconds, so it is spared while all is as it was when they last passed."""
    libraries = [(str(each), each.stat().st_mtime_ns) for each in map(Path, sys.path) if each.match("*-packages")]
    settings, last = hash_value([params.text, hash_package(), libraries]), recall(LAST_CHECK)
    with suppress(JdsrError):  # which the check itself words better
        if last.get("settings") == settings and last.get("outside") == _outside(params):
            return
    from jdsr.project.check import check_params  # on use: it imports torch

    # A queued run may be for one experiment alone, which the others must not stop. Its own stages report its faults.
    check_params(params, ["active"], tried=0 if is_queued() else None)
    if not is_queued():
        write_json(LAST_CHECK, {"settings": settings, "outside": _outside(params)})


def watch_datasets(params: Params) -> None:
    for name in params.get(dict[str, Any], "active.datasets"):
        stage, stands = f"select@{name}", False
        # A fault is for the dataset's own stage to report, since the stages that are asked for may not need it.
        with suppress(JdsrError, OSError):
            settings, runtime = read_dataset(params, name), params.get(DataRuntime, "runtime.data")
            stands = is_marked(stage) and selection_stands(dataset_folder(name), settings, runtime)
        if not stands:
            spoil_mark(stage)


def watch_registry(params: Params) -> None:
    names = list(params.get(dict[str, Any], "active.experiments"))
    found = registered_standings(params, [name for name in names if is_marked(f"register@{name}")])
    whole = [name for name, each in found.items() if recall(_memo(name)) == _registration(params, name, each)]
    for name in set(names) - set(whole):
        spoil_mark(f"register@{name}")
    if whole != names or not REPORT.is_file() or {each.report for each in found.values()} != {hash_file(REPORT)}:
        spoil_mark("publish")


def registered_standings(params: Params, names: list[str]) -> dict[str, Standing]:
    """Nothing if the store or a receipt cannot be read, which is for `register` to mend or report."""
    runtime = params.get(TrackingRuntime, "runtime.tracking")
    with suppress(JdsrError, OSError):
        return standings(runtime, {name: registered_run(name) for name in names}) if names else {}
    return {}


def note_registered(params: Params, name: str, left: Standing) -> None:
    """`left` is how `register` has just left the store."""
    write_json(_memo(name), _registration(params, name, left))


def _registration(params: Params, name: str, store: Standing) -> dict[str, str]:
    """All that `register` reads."""
    active, runtime = params.get(dict[str, Any], "active"), params.get(TrackingRuntime, "runtime.tracking")
    files = [train_folder(name) / RECORD, evaluate_folder(name) / SCORES]
    return {
        "store": store.candidate,
        "code": hash_package(),
        "results": hash_value([file.is_file() and hash_file(file) for file in files]),
        "settings": hash_value(repr([active["name"], active["demonstration"], active["experiments"][name], runtime])),
    }


def _memo(name: str) -> Path:
    return MEMOS / f"register@{name}.json"


def _outside(params: Params) -> str:
    """Without the experiments' own weights: the check takes their networks from params.yaml, trained or not."""
    names = list(params.get(dict[str, Any], "active.experiments"))
    own = {hash_file(file) for name in names if (file := train_folder(name) / WEIGHTS).is_file()}

    def without_own(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_own(each) for key, each in value.items()}
        return None if value in own else value

    return hash_value([without_own(outside_hashes(params, name)) for name in names])
