"""Training a job with Ray Train, on this machine or on a cluster."""

from dataclasses import dataclass
from functools import partial

import torch
from joblib import cpu_count

from jdsr.cluster.session import ClusterSettings, ray_session
from jdsr.cluster.tasks import free_room, has_gpus, on_every_node
from jdsr.errors import JdsrError
from jdsr.training import staging
from jdsr.training.job import Job
from jdsr.training.record import Listener
from jdsr.training.worker import TrainRuntime

CPU_WORKERS = 2  # on one machine, threads serve better than more processes
CPUS_PER_GPU = 8  # enough for a worker and its loaders


@dataclass(frozen=True)
class Plan:
    workers: int
    cpus: int  # for each worker
    gpu: bool


def train_on_ray(job: Job, runtime: TrainRuntime, cluster: ClusterSettings, tell: Listener) -> None:
    root, local = runtime.storage_root, cluster.address is None
    plan = _plan_here(runtime, job.recipe.batch) if local else None
    room = (plan.workers * plan.cpus, plan.workers * plan.gpu) if plan else ()
    with ray_session(cluster, *room):
        from jdsr.cluster.trainer import run_workers

        if plan is None:
            # By the cluster's GPUs, so that a run does not crawl on the CPUs because they are all busy.
            device = runtime.device or ("cuda" if has_gpus() else "cpu")
            plan = make_plan(runtime.model_copy(update={"device": device}), job.recipe.batch, free_room())
            staging.check_storage(root)
            staging.upload(job, root)
            on_every_node(partial(staging.download, job, root, cluster.scratch))
        cpus = plan.cpus

        def work(device: torch.device, send: Listener) -> None:
            # Downloading again costs nothing, and serves a node that has joined since.
            here = job if local else staging.download(job, root, cluster.scratch)
            here.run(runtime.start_worker(device, cpus), root, send)

        print(f"{job.name}: training on {plan.workers} {'GPU' if plan.gpu else 'CPU'} worker(s)", flush=True)
        for progress in run_workers(work, plan.workers, cpus, plan.gpu, runtime.restarts, local):
            tell(progress)


def make_plan(runtime: TrainRuntime, batch: int, nodes: list[tuple[int, int]]) -> Plan:
    """Fit the workers to nodes of (CPUs, GPUs), or say why they do not fit: Ray would wait for ever."""
    gpu = runtime.device == "cuda" or (runtime.device is None and any(gpus for _, gpus in nodes))

    def room(cpus_each: int) -> int:
        return sum(min(cpus // cpus_each, gpus) if gpu else cpus // cpus_each for cpus, gpus in nodes)

    most = room(runtime.cpus_per_worker or 1)
    if gpu and not any(gpus for _, gpus in nodes):
        raise JdsrError("runtime.train.device: there is no free GPU; wait for one, or set it to cpu")
    workers = runtime.workers or max(min(most, batch, most if gpu else max(CPU_WORKERS, len(nodes))), 1)
    if workers > batch:
        raise JdsrError(f"runtime.train.workers: {workers} workers cannot share a batch of {batch}; use fewer")
    if workers > most:
        raise JdsrError(
            f"runtime.train.workers: {workers} are asked for, but the nodes have free {'GPUs and ' if gpu else ''}CPUs "
            f"for {most}; lower runtime.train.workers or cpus_per_worker, or add nodes"
        )
    # As many cores each as still leaves room for all, without crowding them onto few nodes.
    share = max(cpus for cpus in range(1, max(cpus for cpus, _ in nodes) + 1) if room(cpus) >= workers)
    return Plan(workers, runtime.cpus_per_worker or (min(share, CPUS_PER_GPU) if gpu else share), gpu)


def _plan_here(runtime: TrainRuntime, batch: int) -> Plan:
    # One machine may run more workers than it has cores: slowly, but it is how a cluster's setting is tried out.
    cpus = max(cpu_count(), (runtime.workers or 1) * (runtime.cpus_per_worker or 1))
    return make_plan(runtime, batch, [(cpus, torch.cuda.device_count() if torch.cuda.is_available() else 0)])
