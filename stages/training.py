"""The stages that check params.yaml, train, and keep what was trained."""

from jdsr.settings import Params


def run_check(params: Params) -> None:
    from jdsr.base.atomic import write_bytes
    from jdsr.base.layout import CHECKED
    from jdsr.project.check import check_params
    from jdsr.project.queued import borrow_inputs, is_queued

    if is_queued():
        borrow_inputs(params)
    # A queued run may be for one experiment alone, which the others must not stop. Its own stages report its faults.
    check_params(params, ["active"], tried=0 if is_queued() else None)
    write_bytes(CHECKED, b"params.yaml is sound\n")  # which never changes, so that this stage reruns no other


def run_watch(params: Params) -> None:
    from jdsr.project.starts import watch

    watch(params)


def run_train(params: Params, name: str) -> None:
    from jdsr.cluster.session import ClusterSettings
    from jdsr.project.experiments import read_request
    from jdsr.project.starts import watch
    from jdsr.tracking.live import live_run
    from jdsr.tracking.store import TrackingRuntime
    from jdsr.training.drive import drive
    from jdsr.training.on_ray import train_on_ray
    from jdsr.training.worker import TrainRuntime

    runtime, tracking = params.get(TrainRuntime, "runtime.train"), params.get(TrackingRuntime, "runtime.tracking")
    cluster = params.get(ClusterSettings, "runtime.cluster")
    drive(
        read_request(params, name),
        runtime.storage_root,
        launch=lambda job, tell: train_on_ray(job, runtime, cluster, tell),
        tracker=lambda job: live_run(tracking, name, job.run.key, job.run.settings),
    )
    watch(params, only_users_of=name)  # DVC looks at their stages later, and so sees these weights


def run_keep(params: Params) -> None:
    from jdsr.training.record import keep_all

    keep_all()
