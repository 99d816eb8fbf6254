"""Finding what only takes room: nothing that an experiment of any profile asks for, or that is registered."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jdsr.base.layout import FINISHED, LOCKS, RESCUED, in_workspace, train_folder
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.upkeep import unused_files
from jdsr.errors import JdsrError
from jdsr.registry.versions import registered_work
from jdsr.settings import Params, parse
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.recall import begun_runs, finished_runs
from jdsr.training.recipe import Recipe
from jdsr.training.record import Run
from jdsr.training.storage import STAGED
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
    return [*_surplus_runs(params, registered.keys), *cached]


def _surplus_runs(params: Params, registered_keys: set[str]) -> Iterator[Surplus]:
    storage = Path(params.get(TrainRuntime, "runtime.train").storage_root)
    # Other projects may use a storage outside this one, and only they know what they still ask for.
    is_ours = storage.is_relative_to(in_workspace("."))
    experiments = _all_experiments(params)
    names = {folder.name for root in (FINISHED, storage)[: 1 + is_ours] for folder in root.glob("[!_.]*")}
    for name in sorted(names):
        finished = dict(finished_runs(name))
        present = finished.pop(train_folder(name), None)
        for folder, record in finished.items():
            in_use = record.key in (present and present.key, *registered_keys) or _is_named(folder, params)
            if not in_use and not _is_asked_for(record, experiments.get(name, [])):
                yield Surplus(f"{name}: a finished run that no profile asks for, and that is not registered", [folder])
        done = {record.key for record in (present, *finished.values()) if record}
        for run in (earlier.run for earlier in begun_runs(name, str(storage))) if is_ours else ():
            if run.key in done:
                yield Surplus(f"{name}: checkpoints of a run that has finished", [storage / name / run.key])
            elif run.key not in registered_keys and not _is_asked_for(run, experiments.get(name, [])):
                yield Surplus(f"{name}: checkpoints of a run that no profile asks for", [storage / name / run.key])
        # Version 0.2.0 stored no settings there, so its runs can go only when no experiment may still want them.
        settled = name not in experiments or (len(experiments[name]) == 1 and present and present.proof)
        for folder in sorted((storage / name).glob("*")) if is_ours and settled else ():
            if not any(folder.glob("*.json")):
                yield Surplus(f"{name}: checkpoints of version 0.2.0", [folder])
    if is_ours and (storage / STAGED).is_dir():
        yield Surplus("data that was staged for a cluster", [storage / STAGED])
    for file in sorted(in_workspace(RESCUED).glob("*")):
        if not _is_named(file, params):
            yield Surplus("weights rescued from a run that diverged", [file])


def _all_experiments(params: Params) -> dict[str, list[dict[str, Any]]]:
    """By name, which several profiles may share."""
    found: dict[str, list[dict[str, Any]]] = {}
    for where in ("active", *(f"profiles.{name}" for name in params.get(dict, "profiles"))):
        for name, entry in params.get(dict[str, dict[str, Any]], f"{where}.experiments").items():
            if entry not in found.setdefault(name, []):
                found[name].append(entry)
    return found


def _is_asked_for(run: Run, entries: list[dict[str, Any]]) -> bool:
    """By the settings alone, since another profile's data may not be here. So this errs towards keeping."""
    with suppress(JdsrError):
        theirs = parse(Recipe, run.settings["train"], "train")
        for entry in entries:
            ours, network = parse(Recipe, entry.get("train"), "train"), entry.get("network") or {}
            long_enough = theirs.steps == ours.steps or (ours.can_go_on and theirs.steps < ours.steps)
            same_network = all(run.settings["network"].get(key, value) == value for key, value in network.items())
            if theirs.decisive() == ours.decisive() and long_enough and same_network:
                return True
        return False
    return True


def _is_named(path: Path, params: Params) -> bool:
    """As a start, or for comparison."""
    return path.name in str(params.values)
