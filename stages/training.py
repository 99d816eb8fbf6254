"""The stages that check params.yaml and train."""

from jdsr.settings import Params


def run_check(params: Params) -> None:
    from jdsr.base.atomic import write_bytes
    from jdsr.base.layout import CHECKED
    from jdsr.project.check import check_params

    check_params(params, ["active"])
    write_bytes(CHECKED, b"params.yaml is sound\n")


def run_start(params: Params) -> None:
    from jdsr.project.starts import pin_start

    for experiment in params.get(dict, "active.experiments"):
        pin_start(params, experiment)


def run_train(params: Params, name: str) -> None:
    from functools import partial

    from jdsr.cluster.session import ClusterSettings
    from jdsr.tracking.live import live_run
    from jdsr.tracking.store import TrackingRuntime
    from jdsr.training.drive import drive
    from jdsr.training.job import read_job
    from jdsr.training.on_ray import train_on_ray
    from jdsr.training.worker import TrainRuntime

    job, runtime = read_job(params, name), params.get(TrainRuntime, "runtime.train")
    launch = partial(train_on_ray, job, runtime, params.get(ClusterSettings, "runtime.cluster"))
    tracker = live_run(params.get(TrackingRuntime, "runtime.tracking"), name, job.key, job.settings)
    drive(job, runtime.storage_root, launch, tracker)
