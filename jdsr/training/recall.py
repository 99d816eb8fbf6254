"""Finding the work that is already done for an experiment: a finished run, or one that can go on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from jdsr.base.dvc_cache import discard_damaged
from jdsr.base.layout import FINISHED, finished_folder, train_folder
from jdsr.errors import JdsrError
from jdsr.training import released
from jdsr.training.job import Job
from jdsr.training.record import (
    MEND,
    RECORD,
    WEIGHTS,
    Run,
    RunRecord,
    damaged_files,
    kept_folder,
    read_record,
    read_whole,
)
from jdsr.training.request import Request
from jdsr.training.storage import Checkpoints, Folder, Storage, open_storage

IDENTITY = "identity.json"  # a `Run`, beside its checkpoints


@dataclass(frozen=True)
class Earlier:
    run: Run
    checkpoints: Storage
    only: str | None = None  # the one checkpoint there that is known to be this run's


def finished_runs(name: str) -> Iterator[tuple[Path, RunRecord]]:
    """Those that are whole, with the experiment's present result first."""
    present = train_folder(name)
    brought = sorted(set(present.parent.glob("*")) - {present})  # beside DVC's outputs, where it never deletes them
    for folder in (present, *brought, *sorted(finished_folder(name).glob("*"))):
        with suppress(JdsrError):
            yield folder, read_whole(folder)


def begun_runs(name: str, storage_root: str) -> Iterator[Earlier]:
    storage = open_storage(f"{storage_root}/{name}")
    for file in storage.names():
        if file.endswith(f"/{IDENTITY}"):
            with suppress(ValidationError):
                run = Run.model_validate_json(storage.read(file))
                yield Earlier(run, open_storage(f"{storage_root}/{name}/{run.key}"))


def find_finished(request: Request) -> Path | None:
    """The folder of a finished run that is just what is asked for."""
    for folder, record in finished_runs(request.name):
        if record.steps == request.recipe.steps:
            run = record if record.proof else released.migrate_result(request, folder, record)
            if run and not request.changes(run):
                _name_changed_files(request, run)
                return folder
    return None


def find_job(request: Request, storage_root: str) -> Job:
    """The run to go on with; or a new one, which takes over the steps of one of another length if it can."""
    earlier = [*begun_runs(request.name, storage_root)]
    for folder, record in finished_runs(request.name):
        if run := record if record.proof else released.migrate_result(request, folder, record):
            earlier.append(Earlier(run, open_storage(f"{storage_root}/{request.name}/{run.key}")))
            if run.checkpoint:
                earlier.append(Earlier(run, Folder(folder), run.checkpoint))
    alike = [each for each in earlier if not request.changes(each.run)]
    for each in alike:
        job = request.job(Run(**each.run.model_dump(include=set(Run.model_fields))))
        if each.run.steps == request.recipe.steps and job.journal(storage_root):
            _name_changed_files(request, each.run)
            return job
    if migrated := released.migrate_checkpoints(request, storage_root):
        return _begin(request.job(migrated), storage_root)
    _refuse_to_repeat_a_damaged_result(request)

    if request.recipe.can_go_on and (furthest := _furthest(alike, before=request.recipe.steps)):
        other, state = furthest
        job = _begin(request.job(request.new_run(other)), storage_root)
        Checkpoints(job.storage(storage_root)).save(state["journal"]["step"], state)
        print(f"{request.name}: going on from the run of {other.steps} steps")
        return job
    request.design.first_network(request.start.path)  # a start that does not fit is named before any worker starts
    job = _begin(request.job(request.new_run()), storage_root)
    _say_why_anew(request, earlier)
    return job


def _furthest(runs: list[Earlier], before: int) -> tuple[Run, dict[str, Any]] | None:
    states = ((each.run, Checkpoints(each.checkpoints).load_newest(each.only)) for each in runs)
    usable = ((run, state) for run, state in states if state and state["journal"]["step"] < before)
    return max(usable, key=lambda pair: pair[1]["journal"]["step"], default=None)


def _begin(job: Job, storage_root: str) -> Job:
    job.storage(storage_root).write(IDENTITY, json.dumps(job.run.model_dump(), indent=1).encode())
    return job


def _refuse_to_repeat_a_damaged_result(request: Request) -> None:
    """A copy that was cut short takes seconds to make again, and the training may take days."""
    folder = train_folder(request.name)
    if (folder / WEIGHTS).exists() and not (folder / RECORD).exists():
        raise JdsrError(f"{folder / RECORD}: missing beside the weights; {MEND}")
    if (folder / RECORD).exists():
        record = read_record(folder)
        if record.steps == request.recipe.steps and not (
            request.changes(record) if record.proof else request.setting_changes(record)
        ):
            discard_damaged(damaged_files(folder))  # or `dvc pull` would bring back the same damage
            read_whole(folder)


def _name_changed_files(request: Request, run: Run) -> None:
    if run.proof and (files := run.proof.changed_files(request.design_for(run).code())):
        named = ", ".join(files[:5]) + (f" and {len(files) - 5} more" if len(files) > 5 else "")
        print(f"{request.name}: the code has changed in {named}, but computes the same")


def _say_why_anew(request: Request, earlier: list[Earlier]) -> None:
    folder, present = next(finished_runs(request.name), (None, None))
    run = present or (earlier[-1].run if earlier else None)
    if run is None:
        return
    steps = run.steps
    changes = request.changes(run) if run.proof else request.setting_changes(run) or ["the data or the code"]
    if changes or steps == request.recipe.steps:
        why = f"the earlier one differs in {', '.join(changes)}" if changes else "the earlier one left no checkpoint"
    elif steps > request.recipe.steps:
        why = f"the earlier one of {steps} steps cannot be cut short"
    elif request.recipe.can_go_on:
        why = f"the earlier one of {steps} steps left no checkpoint"
    else:
        why = f"a {request.recipe.schedule} schedule of {steps} steps has other rates from the start"
    print(f"{request.name}: starting a new run at step 0, as {why}")
    if folder and present:
        kept = FINISHED / request.name / kept_folder(request.name, present, folder / WEIGHTS).name / WEIGHTS
        print(f"{request.name}: the earlier result stays; to go on from it instead, set train.start_from: {kept}")
