"""Seeing an experiment through, whatever runs its workers: progress on the terminal, then the result on disk."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from jdsr.base.hashing import hash_value
from jdsr.base.layout import LOCKS, RESCUED, in_workspace, train_folder
from jdsr.datasets.store import Dataset, fingerprint
from jdsr.errors import JdsrError
from jdsr.models.network import Network
from jdsr.models.partial import PartlyLoaded
from jdsr.models.weights import save_weights
from jdsr.training.job import Job
from jdsr.training.loop import DivergedError, Journal
from jdsr.training.recall import find_finished, find_job
from jdsr.training.record import (
    WEIGHTS,
    Choice,
    Listener,
    Progress,
    RunRecord,
    copy_run,
    keep,
    read_record,
    write_record,
)
from jdsr.training.request import Request
from jdsr.training.storage import Checkpoints, Folder
from jdsr.training.validation import PSNR, column, validate
from jdsr.training.worker import Worker

Launch = Callable[[Job, Listener], None]
Tracker = Callable[[Job], AbstractContextManager[Listener]]


def drive(request: Request, storage_root: str, launch: Launch, tracker: Tracker) -> None:
    """Leave the run that is asked for in the experiment's results, calling `launch` only for steps not yet taken."""
    name, folder = request.name, train_folder(request.name)
    with _alone(request):
        finished = find_finished(request)
        keep(name, folder)
        if finished is None:
            _finish(find_job(request, storage_root), storage_root, launch, tracker)
        else:
            print(f"{name}: already trained")
            if finished != folder:
                copy_run(finished, folder)
        keep(name, folder)
    record = read_record(folder)
    if record.failure:
        print(f"warning: {name}: the training failed: {record.failure}", file=sys.stderr)
    else:
        choice = record.choice
        rivals = {"the start": choice.start, "classical": choice.classical}
        beside = ", ".join(f"{rival} {score:.4g}" for rival, score in rivals.items() if score is not None)
        print(
            f"{name}: kept step {record.best_step}, at {choice.spell(choice.best)} on the validation crops ({beside})"
        )


@contextmanager
def _alone(request: Request) -> Iterator[None]:
    """A second command for the same run waits, and then finds it finished."""
    asked = [request.asked, request.recipe.decisive(), request.training_data]
    lock = FileLock(in_workspace(LOCKS) / f"train-{request.name}-{hash_value(asked)}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"{request.name}: another command is training this; waiting for it", flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _finish(job: Job, storage_root: str, launch: Launch, tracker: Tracker) -> None:
    journal, dataset = job.journal(storage_root), Dataset(job.data)
    dataset.verify([picture for picture in dataset.pictures if picture.split != "test"])
    if journal is None or journal.step < job.recipe.steps:
        if journal and journal.step:
            print(f"{job.name}: resuming at step {journal.step}", flush=True)
        elif job.run.partial_start:
            layers = PartlyLoaded(**job.run.partial_start).describe()
            print(f"{job.name}: starting from part of {job.recipe.start_from}\n{layers}", flush=True)
        job.design().moved(job.places, job.load_model).try_plugins(dataset.patch_size)  # before any worker is started
        with tracker(job) as track, Bar(job) as bar:
            # What a killed driver had not yet passed on. The tracker drops what it has already.
            for row in journal.history if journal else []:
                track(Progress(row))

            def tell(progress: Progress) -> None:
                bar.show(progress)
                if "seconds" in progress.row:
                    track(progress)

            try:
                launch(job, tell)
            except DivergedError as error:
                raise JdsrError(f"{job.name}: {error}{_rescue(job, storage_root)}") from None
    _write_result(job, storage_root)


def _write_result(job: Job, storage_root: str) -> None:
    state = Checkpoints(job.storage(storage_root)).load_newest()
    assert state is not None
    journal, dataset = Journal(**state["journal"]), Dataset(job.data)
    if not journal.best_weights or not any("loss" in row for row in journal.history):
        raise JdsrError(f"{job.name}: no step gave a finite loss and score; lower train.learning_rate")
    # Made aside, so that a failure leaves the experiment's earlier result whole.
    with tempfile.TemporaryDirectory(dir=in_workspace(LOCKS).parent) as scratch:
        folder = Path(scratch)
        network = _save_best(job, journal, folder / WEIGHTS)
        chooser = job.recipe.choose_by.scorer("train.choose_by") if job.recipe.choose_by else None
        classical, _ = validate(
            network, dataset, job.recipe.validation_crop, Worker(torch.device("cpu")), chooser, True
        )
        first, best, chosen = journal.row_at(0), journal.row_at(journal.best_step), column(chooser)
        scores = {"best": best[chosen], "start": first.get(chosen), "classical": classical[chosen]}
        choice = Choice(label=chooser.label, lower_is_better=chooser.lower_is_better, **scores) if chooser else None
        record = RunRecord(
            **job.run.model_dump(),
            data={"train": fingerprint(dataset.split("train")), "valid": fingerprint(dataset.split("valid"))},
            precision=journal.precision,
            best_step=journal.best_step,
            best_validation_psnr=journal.best_psnr,
            start_validation_psnr=first.get(PSNR),
            classical_validation_psnr=classical[PSNR],
            chosen_by=choice,
            seconds=journal.seconds,
            checkpoint=Checkpoints(Folder(folder)).save(journal.step, state) if job.recipe.can_go_on else None,
        )
        write_record(folder, record, journal.history)
        copy_run(folder, train_folder(job.name))


def _save_best(job: Job, journal: Journal, path: Path) -> Network:
    network = job.design().new_network()
    network.load_state_dict(journal.best_weights)
    notes = {"run": job.run.key, "step": journal.best_step}
    save_weights(path, network, job.run.settings["network"]["file"], notes)
    return network


def _rescue(job: Job, storage_root: str) -> str:
    """Each cure for divergence is a new run, so save the best weights for it to start from, and say where."""
    journal = job.journal(storage_root)
    if journal is None or not journal.best_step:
        return ""
    path = in_workspace(RESCUED) / f"{job.name}-{job.run.key}.safetensors"
    _save_best(job, journal, path)
    return f". To go on from the best weights, of step {journal.best_step}, also set train.start_from: {path}"


class Bar(ExitStack):
    """Appears with the first news, so that the time left does not count starting up."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.bar: tqdm | None = None
        self.figures: dict[str, str] = {}

    def show(self, progress: Progress) -> None:
        row, step = progress.row, int(progress.row["step"])
        if self.bar is None:
            pause = 0.5 if sys.stderr.isatty() else 15  # a log file keeps every redraw
            bar = tqdm(desc=self.job.name, total=self.job.recipe.steps, initial=step, unit="step", mininterval=pause)
            self.bar = self.enter_context(bar)
        self.figures |= {name: f"{row[name]:.4g}" for name in row if name.startswith(("loss", "validation_"))}
        self.bar.set_postfix(self.figures, refresh=False)
        self.bar.update(step - self.bar.n)
