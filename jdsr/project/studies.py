"""A study: one experiment under every combination of some settings. Its runs are DVC's experiments NAME-1, NAME-2..."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.utils.hydra import apply_overrides, get_hydra_sweeps
from hydra.errors import HydraException

from jdsr.base.layout import evaluate_folder, train_folder
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import SCORES, read_scores
from jdsr.project.check import check_params
from jdsr.project.queued import check_queueable
from jdsr.report.results import Result, flatten
from jdsr.report.study import Trial
from jdsr.settings import Params
from jdsr.training.record import HISTORY, RECORD, read_history, read_record

PARAMS = "params.yaml"


def combinations(params: Params, experiment: str, settings: list[str]) -> list[list[str]]:
    """For each run, what `dvc exp run` takes after -S. A setting is KEY=A,B,C, within the experiment or from active."""
    if wrong := [setting for setting in settings if not re.fullmatch(r"[\w-]+(\.[\w-]+)*=.+", setting)]:
        raise JdsrError(f"{wrong[0]}: not a setting; write KEY=VALUES, as in network.width=16,32")
    whole = [each if each.startswith("active.") else f"active.experiments.{experiment}.{each}" for each in settings]
    try:
        sweeps = [sweep[PARAMS] for sweep in get_hydra_sweeps({PARAMS: whole})]
    except (HydraException, DvcException) as error:
        raise JdsrError(f"{' '.join(settings)}: {str(error).splitlines()[0]}; put such a value in 'quotes'") from None
    return [
        [f"++{key}={value}" for name, value in (each.split("=", 1) for each in sweep) for key in _aliases(params, name)]
        for sweep in sweeps
    ]


def _aliases(params: Params, key: str) -> list[str]:
    """Every name that YAML's aliases give this key. DVC silently drops a change that is not made under all of them."""
    block, rest = params.values, key.split(".")
    while rest[1:] and isinstance(inner := dict(_entries(block)).get(rest[0]), dict | list):
        block, rest = inner, rest[1:]

    def places(value: Any, path: list[str]) -> Iterator[str]:
        if value is block:
            yield ".".join(path + rest)
        for name, inner in _entries(value):
            yield from places(inner, [*path, name])

    return list(places(params.values, []))


def _entries(value: Any) -> Iterator[tuple[str, Any]]:
    entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return ((str(name), inner) for name, inner in entries)


def overridden(overrides: list[str]) -> Params:
    """params.yaml as a queued run will find it."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copyfile(PARAMS, Path(scratch, PARAMS)))
        try:
            apply_overrides(copy, overrides)
        except DvcException as error:
            raise JdsrError(f"{error.__cause__ or error}; check the settings' keys") from None
        return Params(copy)


def queue_study(repo: Repo, name: str, experiment: str, runs: list[list[str]]) -> list[str]:
    """The runs' names. They replace the study's earlier ones, so that all rows are of today's code and data."""
    variants = [overridden(overrides) for overrides in runs]
    check_queueable(variants)
    for index, params in enumerate(variants):
        if any(params.values == other.values for other in variants[:index]):
            raise JdsrError("two runs of this study would be the same; give each key and each value once")
        # Not the later experiments, which may start from this one and fit only its usual settings.
        check_params(params, ["active"], tried=list(params.get(dict, "active.experiments")).index(experiment) + 1)
    queue = repo.experiments.celery_queue
    if running := [entry.name for entry in queue.iter_active() if _number(name, entry.name)]:
        raise JdsrError(f"{running[0]} is still running; wait for it, or stop it with `dvc queue stop --kill`")
    earlier = {entry.name for entry in (*queue.iter_queued(), *(done.entry for done in queue.iter_done()))}
    earlier |= {each for listed in repo.experiments.ls().values() for each, _ in listed}
    repo.experiments.remove([each for each in earlier if _number(name, each)])
    names = [f"{name}-{number}" for number in range(1, len(runs) + 1)]
    for each, overrides in zip(names, runs, strict=True):
        repo.experiments.run(targets=[f"evaluate@{experiment}"], params=overrides, queue=True, name=each)
    return names


def finished_trials(repo: Repo, name: str, experiment: str, any_commit: bool) -> list[Trial]:
    """From DVC's cache. If the study was run from several commits, those of the latest."""
    by_commit = {
        commit: runs
        for commit, listed in repo.experiments.ls(all_commits=any_commit).items()
        if (runs := sorted((_number(name, each), each, revision) for each, revision in listed if _number(name, each)))
    }
    latest = max(by_commit.values(), key=lambda runs: repo.scm.resolve_commit(runs[0][2]).commit_time, default=[])
    return [_read_trial(each, revision, experiment) for _, each, revision in latest]


def _number(study: str, name: str | None) -> int:
    found = re.fullmatch(rf"{re.escape(study)}-(\d+)", name or "")
    return int(found[1]) if found else 0


def _read_trial(name: str, revision: str, experiment: str) -> Trial:
    stored, trained = DVCFileSystem(".", rev=revision), train_folder(experiment)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file in (Path(PARAMS), trained / RECORD, trained / HISTORY, evaluate_folder(experiment) / SCORES):
            try:
                (folder / file.name).write_bytes(stored.read_bytes(file.as_posix()))
            except (OSError, DvcException):
                raise JdsrError(f"{name}: DVC's cache lacks its {file}; `dvc exp pull` it, or run it again") from None
        active = Params(folder / PARAMS).get(dict[str, Any], "active")
        entry, record, scores = active["experiments"][experiment], read_record(folder), read_scores(folder)
        result = Result(name, entry["dataset"], {}, {}, record, read_history(folder), scores, folder)
    return Trial(flatten(entry) | flatten(active["datasets"][entry["dataset"]]), result)
