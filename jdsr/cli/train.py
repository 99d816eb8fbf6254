"""`jdsr train`: the pipeline's training loop, on a machine that may have no Ray, DVC or MLflow."""

import argparse
from contextlib import nullcontext
from functools import partial


def train_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", help="an experiment of the active profile, whose dataset is already in data/")
    parser.add_argument("--no-tracking", action="store_true", help="send no live curves to MLflow")


def run_train(arguments: argparse.Namespace) -> None:
    from jdsr.errors import JdsrError
    from jdsr.project.starts import pin_start
    from jdsr.settings import Params
    from jdsr.tracking.live import live_run
    from jdsr.tracking.store import TrackingRuntime
    from jdsr.training.drive import drive
    from jdsr.training.job import read_job
    from jdsr.training.worker import TrainRuntime, this_process

    params, name = Params(), arguments.experiment
    runtime = params.get(TrainRuntime, "runtime.train")
    root = runtime.storage_root
    with this_process(runtime) as worker:
        pin_start(params, name)
        job = read_job(params, name)
        if worker.world > job.recipe.batch:
            raise JdsrError(f"{worker.world} processes cannot share a batch of {job.recipe.batch}; start fewer")
        # Only for the other ranks' sake: `drive` looks for itself.
        journal = job.journal(root) if worker.rank == 0 and worker.world > 1 else None
        finished = worker.from_first_rank(journal is not None and journal.step == job.recipe.steps)
        if worker.rank == 0:
            tracker = live_run(params.get(TrackingRuntime, "runtime.tracking"), name, job.key, job.settings)
            drive(job, root, partial(job.run, worker, root), nullcontext(ignore) if arguments.no_tracking else tracker)
        elif not finished:
            job.run(worker, root, ignore)


def ignore(progress: object) -> None:
    """A listener for ranks, and runs, that tell nobody."""
