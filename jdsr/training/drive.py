"""Seeing a job through, whatever runs its workers: progress on the terminal, then the result on disk."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from tqdm import tqdm

from jdsr.base.layout import in_workspace, train_folder
from jdsr.errors import JdsrError
from jdsr.training.job import Job
from jdsr.training.loop import DivergedError
from jdsr.training.record import Listener, Progress


def drive(
    job: Job, storage_root: str, launch: Callable[[Listener], None], tracker: AbstractContextManager[Listener]
) -> None:
    """Call `launch` unless the job has already finished, and write the result."""
    journal = job.journal(storage_root)
    if journal is None or journal.step < job.recipe.steps:
        if journal:
            print(f"{job.name}: resuming at step {journal.step}", flush=True)
        with tracker as track, Bar(job) as bar:
            # What a killed driver had not yet passed on. The tracker drops what it has already.
            for row in journal.history if journal else []:
                track(Progress(row))

            def tell(progress: Progress) -> None:
                bar.show(progress)
                if "seconds" in progress.row:
                    track(progress)

            try:
                launch(tell)
            except DivergedError as error:
                raise JdsrError(f"{error}{_rescue(job, storage_root)}") from None
        journal = job.journal(storage_root)
    assert journal is not None
    job.write_result(journal, train_folder(job.name))
    print(f"{job.name}: kept step {journal.best_step}, at {journal.best_psnr:.2f} dB on the validation crops")


def _rescue(job: Job, storage_root: str) -> str:
    """Each cure for divergence is a new run, so save the best weights for it to start from, and say where."""
    journal = job.journal(storage_root)
    if journal is None or not journal.best_weights:
        return ""
    path = in_workspace(f".jdsr/rescued/{job.name}-{job.key}.safetensors")
    job.save_best(journal, path)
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
        self.figures |= {name: f"{row[name]:.4g}" for name in ("loss", "validation_psnr") if name in row}
        self.bar.set_postfix(self.figures, refresh=False)
        self.bar.update(step - self.bar.n)
