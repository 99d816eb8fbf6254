"""Train one experiment with Ray Train."""

from functools import partial

from jdsr.cluster.settings import ClusterSettings
from jdsr.settings import Params
from jdsr.tracking.live import live_run
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.drive import drive
from jdsr.training.job import read_job
from jdsr.training.on_ray import train_on_ray
from jdsr.training.runtime import TrainRuntime
from stages.common import run_stage


def main(params: Params, name: str) -> None:
    job, runtime = read_job(params, name), params.get(TrainRuntime, "runtime.train")
    launch = partial(train_on_ray, job, runtime, params.get(ClusterSettings, "runtime.cluster"))
    tracker = live_run(params.get(TrackingRuntime, "runtime.tracking"), name, job.key, job.settings)
    drive(job, runtime.storage_root, launch, tracker)


if __name__ == "__main__":
    run_stage(main)
