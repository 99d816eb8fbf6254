"""Finding what only takes room: nothing that an experiment of any profile asks for, or that is registered."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jdsr.base.layout import FINISHED, LOCKS, RESCUED, SCORED, in_workspace
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.file_hashes import recall
from jdsr.datasets.upkeep import unused_files
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import SCORES, read_scores
from jdsr.registry.versions import registered_work
from jdsr.settings import Params, parse
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.recall import IDENTITY, begun_runs, finished_runs
from jdsr.training.recipe import Recipe
from jdsr.training.record import Run
from jdsr.training.storage import NAME, STAGED
from jdsr.training.worker import TrainRuntime


@dataclass(frozen=True)
class Surplus:
    what: str
    paths: list[Path]

    @property
    def size(self) -> int:
        files = (file for path in self.paths for file in (path, *path.rglob("*")) if file.is_file())
        return sum(file.stat().st_size for file in files)


@contextmanager
def no_training() -> Iterator[None]:
    with ExitStack() as held:
        for file in in_workspace(LOCKS).glob("train-*.lock"):
            try:
                held.enter_context(FileLock(file, blocking=False))
            except Timeout:
                raise JdsrError("a training is running in this project; clean when it has ended") from None
        yield


def find_surplus(params: Params) -> list[Surplus]:
    registered = registered_work(params.get(TrackingRuntime, "runtime.tracking"))
    pictures = unused_files(params.get(DataRuntime, "runtime.data"))
    cached = [Surplus(f"{len(pictures):,} cached files that no dataset uses", pictures)] if pictures else []
    return [*_surplus_runs(params, registered.keys), *_surplus_checkpoints(params), *cached, *_surplus_scores()]


def _surplus_runs(params: Params, registered_keys: set[str]) -> Iterator[Surplus]:
    experiments = _all_experiments(params)
    for name in sorted(folder.name for folder in FINISHED.glob("*")):
        finished = dict(finished_runs(name))
        in_use = registered_keys | {record.key for folder, record in finished.items() if FINISHED not in folder.parents}
        for folder, record in finished.items():
            if not (record.key in in_use or _is_named(folder, params) or _is_asked_for(record, experiments[name])):
                yield Surplus(f"{name}: a finished run that no profile asks for, and that is not registered", [folder])
    for file in sorted(in_workspace(RESCUED).glob("*")):
        if not _is_named(file, params):
            yield Surplus("weights rescued from a run that diverged", [file])


def _surplus_checkpoints(params: Params) -> Iterator[Surplus]:
    storage, experiments = Path(params.get(TrainRuntime, "runtime.train").storage_root), _all_experiments(params)
    if not storage.is_relative_to(in_workspace(".")):
        return  # other projects may use it, and only they know what they still ask for
    if (storage / STAGED).is_dir():
        yield Surplus("data that was staged for a cluster", [storage / STAGED])
    # The storage may hold the user's own files too, so a run's folder is one with nothing else in it.
    folders = {file.parent for file in storage.glob("*/*/step-*.pt")}
    for folder in sorted(folders):
        if not all(file.name == IDENTITY or NAME.fullmatch(file.name) for file in folder.glob("[!.]*")):
            continue
        name, key = folder.parts[-2:]
        finished = {record.key: record for _, record in finished_runs(name)}
        begun = {earlier.run.key: earlier.run for earlier in begun_runs(name, str(storage))}
        if record := finished.get(key):
            can_go_on = parse(Recipe, record.settings["train"], "train").can_go_on
            wanted = can_go_on and not record.checkpoint and _is_asked_for(record, experiments[name])
        elif run := begun.get(key):
            wanted = _is_asked_for(run, experiments[name])
        else:  # version 0.2.0 stored no settings here, so it is wanted by any experiment that may be unfinished
            wanted = len(experiments[name]) > any(record.proof for record in finished.values())
        if not wanted:
            yield Surplus(
                f"{name}: checkpoints of a run that {'has finished' if record else 'no profile asks for'}", [folder]
            )


def _surplus_scores() -> Iterator[Surplus]:
    shown = set()
    for file in FINISHED.parent.glob(f"*/evaluate/{SCORES}"):
        with suppress(JdsrError):
            shown |= {origin.sha256 for origin in read_scores(file.parent).origins.values()}
    memos = {file: recall(file) for file in sorted(in_workspace(SCORED).glob("[!.]*.json"))}
    if unused := [file for file, memo in memos.items() if not memo or not shown.issuperset(memo.get("weights", ()))]:
        yield Surplus(f"{len(unused):,} cached scores of weights that no experiment's result shows", unused)


def _all_experiments(params: Params) -> dict[str, list[dict[str, Any]]]:
    """By name, which several profiles may share."""
    found: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for where in ("active", *(f"profiles.{name}" for name in params.get(dict, "profiles"))):
        for name, entry in params.get(dict[str, dict[str, Any]], f"{where}.experiments").items():
            if entry not in found[name]:
                found[name].append(entry)
    return found


def _is_asked_for(run: Run, entries: list[dict[str, Any]]) -> bool:
    """By the settings alone, since another profile's data may not be here. So this errs towards keeping."""
    with suppress(JdsrError):
        theirs = parse(Recipe, run.settings["train"], "train")
        for entry in entries:
            ours, network = parse(Recipe, entry.get("train"), "train"), entry.get("network") or {}
            same_rates = theirs.steps == ours.steps or ours.can_go_on
            same_network = all(run.settings["network"].get(key, value) == value for key, value in network.items())
            if theirs.decisive() == ours.decisive() and same_rates and same_network:
                return True
        return False
    return True


def _is_named(path: Path, params: Params) -> bool:
    """As a start, or for comparison."""
    return path.name in str(params.values)
