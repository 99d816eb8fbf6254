"""Getting a job's files to other nodes: up to the shared storage once, then down to each node's disk once."""

import os
import tempfile
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from jdsr.base.atomic import write_bytes
from jdsr.cluster.tasks import on_every_node
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.training.job import Job
from jdsr.training.storage import Storage, open_storage

TRANSFERS = 8
PROBE_SECONDS = 60
INDEXES = ("truth/index.json", "inputs/index.json", "patches/summary.json", "patches/index.npy")


def check_storage(storage_root: str) -> None:
    """Fail now, not at the first restore, if some node cannot read and write the storage."""
    storage, name = open_storage(f"{storage_root}/_probes"), uuid.uuid4().hex
    _explained(storage_root, partial(storage.write, name, b"probe"))
    try:
        on_every_node(partial(_explained, storage_root, partial(_probe, storage, name)), PROBE_SECONDS)
    finally:
        storage.delete(name)


def upload(job: Job, storage_root: str) -> None:
    dataset = Dataset(job.data)
    folders = ["truth", *(f"inputs/x{scale}" for scale in dataset.task.scales)]
    files = [f"{folder}/{p.file}" for p in dataset.pictures if p.split != "test" for folder in folders]
    _upload({name: job.data / name for name in (*files, *INDEXES)}, _shelf(storage_root, job.data_key))
    own = {"network.py": None if job.network.is_built_in else job.network.path, "start.safetensors": job.start}
    _upload({name: path for name, path in own.items() if path}, _shelf(storage_root, job.key))


def download(job: Job, storage_root: str, scratch: str | None) -> Job:
    """The job with its paths on this node."""
    home = Path(scratch or tempfile.gettempdir(), f"jdsr-{os.getuid()}")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if home.stat().st_uid != os.getuid():
        raise JdsrError(f"{home}: belongs to another user; set runtime.cluster.scratch to a folder of your own")
    for key in (job.data_key, job.key):
        _download(_shelf(storage_root, key), home / key)
    own = home / job.key
    network = job.network if job.network.is_built_in else job.network.model_copy(update={"file": f"{own}/network.py"})
    return replace(job, data=home / job.data_key, network=network, start=job.start and own / "start.safetensors")


def _shelf(storage_root: str, key: str) -> Storage:
    return open_storage(f"{storage_root}/_staged/{key}")


def _upload(files: dict[str, Path], shelf: Storage) -> None:
    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(lambda name: shelf.write(name, files[name].read_bytes()), files.keys() - set(shelf.names())))


def _download(shelf: Storage, folder: Path) -> None:
    with FileLock(folder.with_suffix(".lock")), ThreadPoolExecutor(TRANSFERS) as pool:
        missing = [name for name in shelf.names() if not (folder / name).is_file()]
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
