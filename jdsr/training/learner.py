"""A network with its optimiser and weight average, and one step of them on any number of ranks."""

import copy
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
from jdsr.settings import suggest
from jdsr.training.objective import Objective
from jdsr.training.recipe import Recipe
from jdsr.training.soap import Soap
from jdsr.training.worker import Worker

TALLIES = ("loss", "error", "taken", "skipped", "run", "worst_run")


class Learner:
    """Nothing in `step` waits for the device: even skipping a bad step is decided there."""

    def __init__(self, network: Network, recipe: Recipe, worker: Worker) -> None:
        self.recipe, self.worker = recipe, worker
        device = worker.device
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.kept = _copy(network) if recipe.average else network  # what is validated and saved
        self.precision = worker.precision(recipe.precision)
        self.optimiser: Any
        groups = parameter_groups(network, recipe)
        self.factors, parameters = list(groups), [{"params": group} for group in groups.values()]
        if recipe.optimiser == "soap":
            self.optimiser = Soap(parameters, recipe.betas, recipe.eps)
        else:
            self.optimiser = torch.optim.Adam(parameters, 0.0, recipe.betas, recipe.eps, fused=True)
        self.tally = {name: torch.zeros((), device=device) for name in TALLIES}
        self.objective = Objective(recipe.loss, network.task, device)
        # What a network learns without the optimiser, such as BatchNorm's running means.
        self.learnt_buffers = [name for name, _ in network.named_buffers() if name in network.state_dict()]

        self.parallel = _parallel(network, device) if worker.world > 1 else None
        self.forward: Callable[..., Tensor] = self.parallel or network
        if worker.compile:
            self.forward = torch.compile(self.forward, dynamic=False)

    def step(self, done: int, inputs: Tensor, targets: Tensor, scale: int) -> None:
        """Learn from this rank's share of the batch, `done` steps into the run."""
        recipe, parameters = self.recipe, list(self.network.parameters())
        self.optimiser.zero_grad()
        before = {name: self.network.get_buffer(name).clone() for name in self.learnt_buffers}
        totals = self._accumulate_gradients(inputs, targets, scale)
        self.worker.add_up(totals)
        loss, error = totals

        # The loss and the gradient are now the same on all ranks, so all skip together.
        norm = nn.utils.get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
        good = (norm + loss).isfinite()
        if recipe.clip:
            nn.utils.clip_grads_with_norm_(parameters, recipe.clip, norm)
        self.optimiser.found_inf = (~good).float()
        for group, factor in zip(self.optimiser.param_groups, self.factors, strict=True):
            group["lr"] = recipe.rate(done) * factor
            if recipe.weight_decay:
                _decay_weights(group["params"], 1 - good * (group["lr"] * recipe.weight_decay))
        self.optimiser.step()
        for name, earlier in before.items():
            buffer = self.network.get_buffer(name).detach()
            buffer.copy_(torch.where(good, buffer, earlier))
        if recipe.average:
            # A short memory at first, so that the average soon forgets the random start.
            self._update_average(min(recipe.average, (1 + done) / (10 + done)))

        tally = self.tally
        tally["loss"] += torch.where(good, loss, 0)
        tally["error"] += torch.where(good, error, 0)
        tally["taken"] += good
        tally["skipped"] += ~good
        tally["run"] = torch.where(good, 0, tally["run"] + 1)
        tally["worst_run"] = torch.maximum(tally["worst_run"], tally["run"])

    def take_mean_loss(self) -> float | None:
        """The mean since the last call, or None if every step since was skipped."""
        loss, taken = self.tally["loss"].item(), self.tally["taken"].item()
        for name in ("loss", "error", "taken"):
            self.tally[name].zero_()
        return loss / taken if taken else None

    def mean_error(self) -> float:
        """How far the output's pixels were from the target's, over the steps that `take_mean_loss` will cover."""
        return (self.tally["error"] / self.tally["taken"].clamp(min=1)).item()

    def share_buffers(self) -> None:
        """Give every rank those of the first, which are saved, so that all validate the same network."""
        if self.parallel and self.learnt_buffers:
            buffers = [self.kept.get_buffer(name).detach() for name in self.learnt_buffers]
            for ours, first in zip(buffers, self.worker.from_first_rank([b.cpu() for b in buffers]), strict=True):
                ours.copy_(first)

    def state_dict(self) -> dict[str, Any]:
        parts = {"network": self.network, "kept": self.kept, "optimiser": self.optimiser}
        return {"tally": self.tally, **{name: part.state_dict() for name, part in parts.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.kept.load_state_dict(state["kept"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.tally |= {name: value.to(self.worker.device) for name, value in state["tally"].items()}

    def _accumulate_gradients(self, inputs: Tensor, targets: Tensor, scale: int) -> Tensor:
        """Back-propagate in micro-batches, and return this rank's part of the global mean loss and pixel error."""
        worker, device = self.worker, self.worker.device
        inputs, targets = inputs.to(device, non_blocking=True), targets.to(device, non_blocking=True)
        scale_argument = (scale,) if self.network.task.extra_scales else ()
        size = worker.micro_batch or len(inputs)
        total = torch.zeros(2, device=device)
        for first in range(0, len(inputs), size):
            more_follow = first + size < len(inputs)
            with self.parallel.no_sync() if self.parallel and more_follow else nullcontext():
                seen, wanted = inputs[first : first + size], targets[first : first + size]
                with torch.autocast(device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
                    outputs = self.forward(seen, *scale_argument).float()
                # Each sample weighs the same however unevenly the ranks share them; DDP divides by the world.
                share = len(seen) / self.recipe.batch
                loss = self.objective(outputs, wanted, seen) * share
                (loss * worker.world).backward()
            total += torch.stack([loss.detach(), nn.functional.l1_loss(outputs.detach(), wanted) * share])
        return total

    @torch.no_grad()
    def _update_average(self, decay: float) -> None:
        torch._foreach_lerp_(list(self.kept.parameters()), list(self.network.parameters()), 1 - decay)
        for kept, current in zip(self.kept.buffers(), self.network.buffers(), strict=True):
            kept.copy_(current)


def parameter_groups(network: Network, recipe: Recipe) -> dict[float, list[Tensor]]:
    """The parameters by their factor on the learning rate. A layer's name covers all the layers inside it."""
    layers = [name for name, layer in network.named_modules() if name and list(layer.parameters())]
    if unknown := min(recipe.layer_rates.keys() - set(layers), default=None):
        raise ValueError(f"the network has no layer '{unknown}'; {suggest(unknown, layers)}")
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        innermost = max((layer for layer in recipe.layer_rates if name.startswith(f"{layer}.")), key=len, default="")
        groups.setdefault(recipe.layer_rates.get(innermost, 1), []).append(parameter)
    return groups


def _copy(network: Network) -> Network:
    """torch refuses to copy a computed tensor, such as the one that `weight_norm` leaves on its layer."""
    held = [value for layer in network.modules() for value in vars(layer).values() if isinstance(value, Tensor)]
    return copy.deepcopy(network, {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf})


@torch.no_grad()
def _decay_weights(parameters: list[Tensor], factor: Tensor) -> None:
    if weights := [weight for weight in parameters if weight.ndim > 1 and weight.grad is not None]:
        torch._foreach_mul_(weights, factor)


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
