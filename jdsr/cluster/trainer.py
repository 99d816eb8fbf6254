"""Running one function on a group of Ray Train workers, joined in a process group. Import it inside a session."""

import os
import pickle
import socket
import sys
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
import torch
import torch.distributed as dist
from ray.train import FailureConfig, LoggingConfig, RunConfig, ScalingConfig, TrainingFailedError, get_context
from ray.train.backend import Backend
from ray.train.collective import barrier, broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Empty, Queue

from jdsr.errors import JdsrError

GROUP_TIMEOUT = timedelta(minutes=30)  # NCCL's own 10 would not outlast the first rank's wait for the storage
GROW_SECONDS = 10  # how often a run that has lost workers looks for room
SILENCE_SECONDS = 120
NO_NEWS = "no news from the workers; a new node may be copying the data, or `ray status` shows that they lack room"

Send = Callable[[Any], None]


@dataclass(frozen=True)
class Crash:
    traceback: str


@dataclass(frozen=True)
class Begun:
    workers: int


class LeanTrainer(TorchTrainer):
    """Without two actors that take seconds to start: one serves Ray Data, and the other needs Ray's dashboard."""

    def _create_default_callbacks(self) -> list[Any]:
        unused = ("DatasetsCallback", "PlacementGroupCleanerCallback")
        return [callback for callback in super()._create_default_callbacks() if type(callback).__name__ not in unused]


def run_workers[T](
    prepare: Callable[[], T],
    work: Callable[[T, torch.device, Send], None],
    count: int,
    cpus: int,
    gpu: bool,
    restarts: int,
    local: bool,
) -> Iterator[Any]:
    """Yield what the workers send, until all have finished.

    Each calls `prepare`, which may take any time, and then `work` on its result, in a process group with the others.
    When a worker dies, all start again from the top: on a cluster, as many as there is still room for.
    A JdsrError in a worker ends the run at once, since trying again would not mend it.
    """
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    mail = Queue(actor_options={"num_cpus": 0, "label_selector": here})

    def send(message: object) -> None:
        mail.put(pickle.dumps(message))  # or the queue would import all that its messages are made of

    def on_worker() -> None:
        try:
            if get_context().get_world_rank() == 0:
                send(Begun(get_context().get_world_size()))
            prepared = prepare()
            _join_group("nccl" if gpu else "gloo", folder if local else None)
            work(prepared, get_device(), send)
        except JdsrError as error:
            send(error)
        except Exception:
            send(Crash(traceback.format_exc()))
            raise

    with tempfile.TemporaryDirectory(prefix="jdsr", ignore_cleanup_errors=True) as folder:
        trainer = LeanTrainer(
            on_worker,
            torch_config=OwnGroup(),
            scaling_config=ScalingConfig(
                num_workers=count if local or count == 1 else (1, count),
                use_gpu=gpu,
                resources_per_worker={"CPU": cpus, "GPU": int(gpu)},
                elastic_resize_monitor_interval_s=GROW_SECONDS,
            ),
            # Ray keeps nothing of ours: under a name that it has seen, it would restore that run instead.
            run_config=RunConfig(
                uuid.uuid4().hex,
                folder,
                failure_config=FailureConfig(max_failures=restarts),
                logging_config=LoggingConfig("ERROR"),
            ),
        )
        # Off the main thread, where Ray would turn Ctrl-C into an exit that reports success.
        fitted = _in_background(trainer.fit)
        heard_at, has_begun = time.monotonic(), False
        crashes: list[Crash] = []  # since the last sign of progress
        while not (fitted.done() and mail.empty()):
            try:
                message = pickle.loads(mail.get(timeout=0.2))
            except Empty:
                if time.monotonic() - heard_at > SILENCE_SECONDS:
                    heard_at = time.monotonic()
                    print(NO_NEWS, file=sys.stderr)
                continue
            heard_at = time.monotonic()
            if isinstance(message, JdsrError):
                raise message
            if isinstance(message, Begun):
                if has_begun or message.workers < count:
                    cause = f" after {crashes[-1].traceback.splitlines()[-1]}" if crashes else ""
                    print(f"\ngoing on with {message.workers} of {count} worker(s){cause}", file=sys.stderr, flush=True)
                has_begun = True
            elif isinstance(message, Crash):
                crashes.append(message)
                if crashes.count(message) > count:
                    raise JdsrError(f"the workers fail in the same way after a restart:\n{message.traceback}")
            else:
                crashes.clear()
                yield message
    try:
        fitted.result()
    except TrainingFailedError as error:
        raise JdsrError(
            f"workers failed more often than runtime.train.restarts ({restarts}) allows; mend the cause and run "
            f"again, which goes on from the last checkpoint\n{error}"
        ) from None


class OwnGroup(TorchConfig):
    """Leaves the process group to `_join_group`."""

    @property
    def backend_cls(self) -> type[Backend]:
        return SharedDevices


class SharedDevices(Backend):
    share_cuda_visible_devices = True  # NCCL must see the other GPUs of a node


def _free_address() -> str:
    host = ray.util.get_node_ip_address()
    with socket.create_server((host, 0)) as server:
        return f"tcp://{host}:{server.getsockname()[1]}"


def _join_group(backend: str, folder: str | None) -> None:
    """Local workers meet in a file in `folder`, because torch's TCP store listens on every interface."""
    barrier()  # Ray's, which has no time limit
    rank, world, place = get_context().get_world_rank(), get_context().get_world_size(), None
    if rank == 0:
        place = f"file://{folder}/{uuid.uuid4().hex}" if folder else _free_address()
    place = broadcast_from_rank_zero(place)
    # Use the interface that Ray uses. Gloo would go by the host's name, which often means loopback.
    host = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if host in (address.address for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    dist.init_process_group(backend, place, rank=rank, world_size=world, timeout=GROUP_TIMEOUT)


def _in_background(function: Callable[[], object]) -> Future[object]:
    """Unlike an executor's thread, this one does not keep an interrupted process alive."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
