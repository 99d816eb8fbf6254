"""`jdsr train`: the pipeline's training loop, on a machine that may have no Ray, DVC or MLflow."""

import argparse
from contextlib import AbstractContextManager, nullcontext


def train_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", help="an experiment of the active profile, whose dataset is already in data/")
    parser.add_argument("--no-tracking", action="store_true", help="send no live curves to MLflow")


def run_train(arguments: argparse.Namespace) -> None:
    from jdsr.base.device import describe_device
    from jdsr.errors import JdsrError
    from jdsr.project.experiments import read_request
    from jdsr.settings import Params
    from jdsr.tracking.live import live_run
    from jdsr.tracking.store import TrackingRuntime
    from jdsr.training.drive import drive
    from jdsr.training.job import Job
    from jdsr.training.record import Listener
    from jdsr.training.worker import TrainRuntime, this_process

    params, name = Params(), arguments.experiment
    runtime, tracking = params.get(TrainRuntime, "runtime.train"), params.get(TrackingRuntime, "runtime.tracking")
    root = runtime.storage_root
    with this_process(runtime) as worker:
        request = read_request(params, name)
        if worker.world > request.recipe.batch:
            raise JdsrError(f"{worker.world} processes cannot share a batch of {request.recipe.batch}; start fewer")
        # Under torchrun the first rank decides. It sends the others each run to train, and None when there is no more.
        if worker.rank > 0:
            while run := worker.from_first_rank(None):
                request.job(run).train(worker, root, ignore)
            return

        def launch(job: Job, tell: Listener) -> None:
            print(f"{name}: training on {describe_device(worker.device)}, in {worker.world} process(es)", flush=True)
            worker.from_first_rank(job.run)
            job.train(worker, root, tell)

        def tracker(job: Job) -> AbstractContextManager[Listener]:
            return (
                nullcontext(ignore)
                if arguments.no_tracking
                else live_run(tracking, name, job.run.key, job.run.settings)
            )

        drive(request, root, launch, tracker)
        worker.from_first_rank(None)


def ignore(progress: object) -> None:
    """A listener for ranks, and runs, that tell nobody."""
