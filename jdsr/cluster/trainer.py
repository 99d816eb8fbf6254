"""Running one function on a group of Ray Train workers, joined in a process group. Import it inside a session."""

import logging
import os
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
from typing import Any

import psutil
import ray
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, get_device
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.exceptions import TrainingFailedError
from ray.train.v2.torch.torch_trainer import TorchTrainer
from ray.util.queue import Empty, Queue

from jdsr.errors import JdsrError

SILENCE_SECONDS = 120

Send = Callable[[Any], None]


@dataclass(frozen=True)
class Crash:
    traceback: str


class LeanTrainer(TorchTrainer):
    """Without two actors that take seconds to start: one serves Ray Data, and the other needs Ray's dashboard."""

    def _create_default_callbacks(self) -> list[Any]:
        unused = ("DatasetsCallback", "PlacementGroupCleanerCallback")
        return [callback for callback in super()._create_default_callbacks() if type(callback).__name__ not in unused]


def run_workers(
    work: Callable[[torch.device, Send], None], count: int, cpus: int, gpu: bool, restarts: int, local: bool
) -> Iterator[Any]:
    """Yield what the workers send, until all have finished.

    When a worker dies, all start again from the top of `work`: on a cluster, as many as there is still room for.
    A JdsrError in a worker ends the run at once, since trying again would not mend it.
    """
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    mail = Queue(actor_options={"num_cpus": 0, "label_selector": here})

    def on_worker() -> None:
        try:
            work(get_device(), mail.put)
        except JdsrError as error:
            mail.put(error)
        except Exception:
            mail.put(Crash(traceback.format_exc()))
            raise

    logging.getLogger("ray.train").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="jdsr", ignore_cleanup_errors=True) as folder:
        trainer = LeanTrainer(
            on_worker,
            torch_config=Rendezvous(folder=folder if local else None),
            scaling_config=ScalingConfig(
                num_workers=count if local or count == 1 else (1, count),
                use_gpu=gpu,
                resources_per_worker={"CPU": cpus, "GPU": int(gpu)},
            ),
            # Ray keeps nothing of ours: under a name that it has seen, it would restore that run instead.
            run_config=RunConfig(uuid.uuid4().hex, folder, failure_config=FailureConfig(max_failures=restarts)),
        )
        # Off the main thread, where Ray would turn Ctrl-C into an exit that reports success.
        fitted = _in_background(trainer.fit)
        heard_at = time.monotonic()
        crashes: list[Crash] = []  # since the last sign of progress
        while not (fitted.done() and mail.empty()):
            try:
                message = mail.get(timeout=0.2)
            except Empty:
                if time.monotonic() - heard_at > SILENCE_SECONDS:
                    heard_at = time.monotonic()
                    print("no news from the workers; `ray status` shows if they still wait for room", file=sys.stderr)
                continue
            heard_at = time.monotonic()
            if isinstance(message, JdsrError):
                raise message
            if isinstance(message, Crash):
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


@dataclass
class Rendezvous(TorchConfig):
    """Local workers meet in a file in `folder`, because torch's TCP store listens on every interface."""

    folder: str | None = None

    @property
    def backend_cls(self) -> type[Backend]:
        return RendezvousBackend


class RendezvousBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        folder, world = backend_config.folder, len(worker_group)
        place = f"file://{folder}/{uuid.uuid4().hex}" if folder else worker_group.execute_single(0, _free_address)
        join = worker_group.execute_single_async
        ray.get([join(rank, _join_group, backend_config.backend, place, rank, world) for rank in range(world)])


def _free_address() -> str:
    host = ray.util.get_node_ip_address()
    with socket.create_server((host, 0)) as server:
        return f"tcp://{host}:{server.getsockname()[1]}"


def _join_group(backend: str, place: str, rank: int, world: int) -> None:
    # Use the interface that Ray uses. Gloo would go by the host's name, which often means loopback.
    host = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if host in (address.address for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    dist.init_process_group(backend, place, rank=rank, world_size=world)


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
