"""The stages that check params.yaml, train, and keep what was trained."""

from jdsr.settings import Params


def run_check(params: Params) -> None:
    from jdsr.base.atomic import write_bytes
    from jdsr.base.layout import CHECKED
    from jdsr.project.lookout import check_unless_passed, watch_datasets, watch_registry
    from jdsr.project.queued import borrow_inputs, is_queued
    from jdsr.project.starts import watch

    if is_queued():
        borrow_inputs(params)
    check_unless_passed(params)
    watch(params)
    watch_datasets(params)
    watch_registry(params)
    write_bytes(CHECKED, b"params.yaml is sound\n")  # which never changes, so that this stage reruns no other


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
