"""The forward and backward pass of one batch: in micro-batches, in half precision, compiled, on any number of ranks."""

import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from jdsr.models.network import Network
from jdsr.models.wrapped import Wrapped
from jdsr.training.objective import Objective
from jdsr.training.recipe import Recipe
from jdsr.training.worker import Worker


class Gradients:
    """If the device's memory or its compiler fails, it goes on in smaller parts or uncompiled, to the same result."""

    def __init__(self, network: Network, recipe: Recipe, worker: Worker) -> None:
        self.network, self.batch, self.worker = network, recipe.batch, worker
        self.precision = worker.precision(recipe.precision)
        self.objective = Objective(recipe.loss, network.task, worker.device)
        self.parallel = _parallel(network, worker.device) if worker.world > 1 else None
        self.micro_batch, self.compiled = worker.micro_batch, worker.compile
        self.forward = self._make_forward()
        self.must_rehearse = bool(self.parallel) and (worker.compile or worker.device.type == "cuda")

    def compute(self, inputs: Tensor, targets: Tensor, scale: int, gain: Tensor, undo: Callable[[], None]) -> Tensor:
        """Leave `gain` times the global gradient in the network. Returns this rank's part of the loss and pixel error.

        `undo` takes back what a pass does to the network's buffers.
        """
        device = self.worker.device
        batch = inputs.to(device, non_blocking=True), targets.to(device, non_blocking=True), scale, gain
        if not self.parallel:
            return self._until_it_works(batch, undo)
        if self.must_rehearse:  # alone, since a rank that fails while they exchange gradients cannot try again
            with self.parallel.no_sync(), torch.random.fork_rng([device] if device.type == "cuda" else []):
                self._until_it_works(batch, undo)
            undo()
            self.must_rehearse = False
        return self._accumulate(*batch)

    def _until_it_works(self, batch: tuple[Tensor, Tensor, int, Tensor], undo: Callable[[], None]) -> Tensor:
        while True:
            try:
                return self._accumulate(*batch)
            except RuntimeError as error:
                change = self._give_way(error, min(self.micro_batch or self.batch, len(batch[0])))
            print(f"warning: {change}", file=sys.stderr)
            undo()
            self.forward = self._make_forward()

    def _give_way(self, error: RuntimeError, at_once: int) -> str:
        if isinstance(error, torch.OutOfMemoryError) and at_once > 1:
            self.micro_batch = (at_once + 1) // 2
            return f"the device's memory is full, so each batch now passes in parts of {self.micro_batch}"
        if self.compiled and isinstance(error, torch._dynamo.exc.TorchDynamoException):
            self.compiled = False
            cause = str(error).strip().partition("\n")[0]
            return f"training goes on uncompiled, and slower; torch.compile needs a C compiler and Python.h ({cause})"
        raise error

    def _make_forward(self) -> Callable[..., Tensor]:
        forward = self.parallel or self.network
        if not self.compiled:
            return forward
        torch.compiler.reset()  # which frees the memory of an earlier graph
        # A CUDA graph saves the launches, which outlast a small network's work. Its next pass overwrites the gradients.
        is_one_pass = self.worker.device.type == "cuda" and not self.parallel and not self.micro_batch
        return torch.compile(forward, dynamic=False, mode="reduce-overhead" if is_one_pass else None)

    def _accumulate(self, inputs: Tensor, targets: Tensor, scale: int, gain: Tensor) -> Tensor:
        worker, device = self.worker, self.worker.device
        scale_argument = (scale,) if self.network.task.extra_scales else ()
        size, half = self.micro_batch or len(inputs), self.precision != "float32"
        total = torch.zeros(2, device=device)
        self.network.zero_grad()
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        for first in range(0, len(inputs), size):
            more_follow = first + size < len(inputs)
            with self.parallel.no_sync() if self.parallel and more_follow else nullcontext():
                seen, wanted = inputs[first : first + size], targets[first : first + size]
                with torch.autocast(device.type, getattr(torch, self.precision)) if half else nullcontext():
                    outputs = self.forward(seen, *scale_argument).float()
                # Each sample weighs the same however unevenly the ranks share them; DDP divides by the world.
                share = len(seen) / self.batch
                loss = self.objective(outputs, wanted, seen) * share
                (loss * worker.world * gain).backward()
            total += torch.stack([loss.detach(), nn.functional.l1_loss(outputs.detach(), wanted) * share])
        return total


def _parallel(network: Network, device: torch.device) -> DistributedDataParallel:
    may_skip_layers = isinstance(network, Wrapped)  # published modules often hold some that they never run
    # Buffers are shared only for validation.
    # Newer torch renames that argument, but the oldest that we support has no other.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        parallel = DistributedDataParallel(network, broadcast_buffers=False, find_unused_parameters=may_skip_layers)
    if device.type == "cpu":
        parallel.register_comm_hook(None, _average_in_rank_order)
    return parallel


def _average_in_rank_order(_: object, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """A ring all-reduce adds in an order set by DDP's buckets, which differ in the first step after a resume."""
    gradients = bucket.buffer()
    gathered = [torch.empty_like(gradients) for _ in range(dist.get_world_size())]

    def average(arrival: torch.futures.Future[Any]) -> Tensor:
        arrival.value()  # raises if a rank was lost
        return torch.div(sum(gathered[1:], gathered[0]), len(gathered), out=gradients)

    return dist.all_gather(gathered, gradients, async_op=True).get_future().then(average)
