"""Training a job with Ray Train, on this machine or on a cluster, whose nodes get its files through the storage."""

import os
import tempfile
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock
from joblib import cpu_count

from jdsr.base.atomic import write_bytes
from jdsr.base.device import asked_device, on_device, training_device
from jdsr.base.hashing import hash_value
from jdsr.cluster.session import ClusterSettings, ray_session
from jdsr.cluster.tasks import free_room, has_gpus, on_every_node
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.training.job import Job
from jdsr.training.outside import files_of
from jdsr.training.record import Listener
from jdsr.training.storage import STAGED, Storage, expect_answers, open_storage
from jdsr.training.worker import TrainRuntime

CPU_WORKERS = 2  # on one machine, threads serve better than more processes
CPUS_PER_GPU = 8  # enough for a worker and its loaders
TRANSFERS = 8
PROBE_SECONDS = 60
WORKERS_LIBRARIES = ("ray.train.torch", "torch._dynamo", "numba")  # any optimiser imports the second
START = "start.safetensors"
INDEXES = ("truth/index.json", "inputs/index.json", "patches/summary.json", "patches/index.npy")


@dataclass(frozen=True)
class Plan:
    workers: int
    cpus: int  # for each worker
    gpu: bool


def train_on_ray(job: Job, runtime: TrainRuntime, cluster: ClusterSettings, tell: Listener) -> None:
    root, local = runtime.storage_root, cluster.address is None
    plan = _plan_here(runtime, job.recipe.batch) if local else None
    cores, cards = (plan.workers * plan.cpus, plan.workers * plan.gpu) if plan else (None, 0)
    with ray_session(cluster, cores, cards, WORKERS_LIBRARIES):
        from jdsr.cluster.trainer import run_workers

        if plan is None:
            # By the cluster's GPUs, so that a run does not crawl on the CPUs because they are all busy.
            device = "cuda" if asked_device() == "cuda" or (not asked_device() and has_gpus()) else "cpu"
            plan = make_plan(runtime.model_copy(update={"device": device}), job.recipe.batch, free_room())
            check_storage(root)
            job = upload(job, root)
            on_every_node(partial(download, job, root, cluster.scratch))
        cpus, project = plan.cpus, Path.cwd()

        def prepare() -> Job:
            expect_answers()
            # Downloading again costs nothing, and serves a node that has joined since.
            return job if local else download(job, root, cluster.scratch)

        def work(here: Job, device: torch.device, send: Listener) -> None:
            # In the project's folder, so that the user's code finds what `jdsr check` found.
            with chdir(project if local else Path.cwd()), on_device(device.type):
                training_device()  # which names the cause if this node's card is unusable
                here.train(runtime.start_worker(device, cpus), root, send)

        print(f"{job.name}: training on {plan.workers} {'GPU' if plan.gpu else 'CPU'} worker(s)", flush=True)
        for progress in run_workers(prepare, work, plan.workers, cpus, plan.gpu, runtime.restarts, local):
            tell(progress)


def make_plan(runtime: TrainRuntime, batch: int, nodes: list[tuple[int, int]]) -> Plan:
    """Fit the workers to nodes of (CPUs, GPUs), or say why they do not fit: Ray would wait for ever."""
    gpu = runtime.device == "cuda" or (runtime.device is None and any(gpus for _, gpus in nodes))

    def room(cpus_each: int) -> int:
        return sum(min(cpus // cpus_each, gpus) if gpu else cpus // cpus_each for cpus, gpus in nodes)

    most = room(runtime.cpus_per_worker or 1)
    if gpu and not any(gpus for _, gpus in nodes):
        raise JdsrError("runtime.device: there is no free GPU; wait for one, or set it to cpu")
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
    device = training_device()
    cards = torch.cuda.device_count() if device == "cuda" else 0
    return make_plan(runtime.model_copy(update={"device": device}), batch, [(cpus, cards)])


def check_storage(storage_root: str) -> None:
    """Fail now, not at the first restore, if some node cannot read and write the storage."""
    storage, name = open_storage(f"{storage_root}/_probes"), uuid.uuid4().hex
    _explained(storage_root, partial(storage.write, name, b"probe"))
    try:
        on_every_node(partial(_explained, storage_root, partial(_probe, storage, name)), PROBE_SECONDS)
    finally:
        storage.delete(name)


def upload(job: Job, storage_root: str) -> Job:
    """The job with its outside files by their places in the copy, as `download` takes it."""
    dataset = Dataset(job.data)
    folders = ["truth", *(f"inputs/x{scale}" for scale in dataset.task.scales)]
    files = [f"{folder}/{p.file}" for p in dataset.pictures if p.split != "test" for folder in folders]
    data_place, own_place = _places(job)
    _upload({name: job.data / name for name in (*files, *INDEXES)}, _shelf(storage_root, data_place))
    own_code, outside, places = job.design().outside.own_code(), {START: job.start} if job.start else {}, {}
    for name, path in job.places.items():
        # A folder for each, since two may import different files of one name.
        code, folder = own_code.get(name), hash_value(name)
        outside |= {f"{folder}/{place}": file for place, file in (code.files if code else files_of(path)).items()}
        places[name] = Path(folder, code.entry if code else path.name)
    _upload(outside, _shelf(storage_root, own_place))
    return replace(job, places=places)


def download(job: Job, storage_root: str, scratch: str | None) -> Job:
    """The job with its paths on this node."""
    home = Path(scratch or tempfile.gettempdir(), f"jdsr-{os.getuid()}")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if home.stat().st_uid != os.getuid():
        raise JdsrError(f"{home}: belongs to another user; set runtime.cluster.scratch to a folder of your own")
    data, own = (home / place for place in _places(job))
    for folder in (data, own):
        _download(_shelf(storage_root, folder.name), folder)
    places = {name: own / place for name, place in job.places.items()}
    return replace(job, data=data, places=places, start=job.start and own / START)


def _places(job: Job) -> tuple[str, str]:
    """Of the dataset, which runs share, and of this run's own files."""
    return hash_value([job.run.training_data, job.run.settings["task"]]), job.run.key


def _shelf(storage_root: str, key: str) -> Storage:
    return open_storage(f"{storage_root}/{STAGED}/{key}")


def _upload(files: dict[str, Path], shelf: Storage) -> None:
    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(lambda name: shelf.write(name, files[name].read_bytes()), files.keys() - set(shelf.names())))


def _download(shelf: Storage, folder: Path) -> None:
    with FileLock(folder.with_suffix(".lock")), ThreadPoolExecutor(TRANSFERS) as pool:
        missing = [name for name in shelf.names() if not (folder / name).is_file()]
        if missing:
            print(f"copying {len(missing):,} files to {folder}", flush=True)
        list(pool.map(lambda name: write_bytes(folder / name, shelf.read(name)), missing))


def _probe(storage: Storage, name: str) -> None:
    storage.read(name)
    storage.write(reply := uuid.uuid4().hex, b"reply")
    storage.delete(reply)


def _explained(storage_root: str, action: Callable[[], None]) -> None:
    try:
        action()
    except OSError as error:
        raise JdsrError(
            f"runtime.train.storage: cannot use {storage_root} ({error}); set it to a folder that every node mounts "
            "at the same path, or to an existing s3:// bucket for which every node has keys"
        ) from None
