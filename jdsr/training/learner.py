"""A network with its optimiser and weight average, and one step of them on any number of ranks."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from jdsr.models.network import Network
from jdsr.settings import suggest
from jdsr.training.gradients import Gradients
from jdsr.training.recipe import Recipe
from jdsr.training.soap import Soap
from jdsr.training.worker import Worker

TALLIES = ("loss", "error", "taken", "skipped", "run", "worst_run", "calm")
# float16 holds nothing as small as one pixel's gradient, so the loss is multiplied by a gain that follows its size.
FIRST_GAIN, MAX_GAIN, CALM_STEPS = 2.0**14, 2.0**24, 200


class Learner:
    """Nothing in `step` waits for the device: even skipping a bad step is decided there."""

    def __init__(self, network: Network, recipe: Recipe, worker: Worker) -> None:
        self.recipe, self.worker = recipe, worker
        device = worker.device
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.kept = _copy(network) if recipe.average else network  # what is validated and saved
        self.gradients = Gradients(network, recipe, worker)
        self.precision = self.gradients.precision
        self.optimiser: Any
        groups = parameter_groups(network, recipe)
        self.factors, parameters = list(groups), [{"params": group} for group in groups.values()]
        if recipe.optimiser == "soap":
            self.optimiser = Soap(parameters, recipe.betas, recipe.eps)
        else:
            self.optimiser = torch.optim.Adam(parameters, 0.0, recipe.betas, recipe.eps, fused=True)
        self.tally = {name: torch.zeros((), device=device) for name in TALLIES}
        self.tally["gain"] = torch.full((), FIRST_GAIN, device=device)
        # What a network learns without the optimiser, such as BatchNorm's running means.
        self.learnt_buffers = [name for name, _ in network.named_buffers() if name in network.state_dict()]
        self.unit = torch.ones((), device=device)

    def step(self, done: int, inputs: Tensor, targets: Tensor, scale: int) -> None:
        """Learn from this rank's share of the batch, `done` steps into the run."""
        recipe, parameters = self.recipe, list(self.network.parameters())
        before = {name: self.network.get_buffer(name).clone() for name in self.learnt_buffers}

        def restore_buffers(unless: Tensor | None = None) -> None:
            for name, earlier in before.items():
                buffer = self.network.get_buffer(name).detach()
                buffer.copy_(earlier if unless is None else torch.where(unless, buffer, earlier))

        has_gain = self.precision == "float16"
        gain = self.tally["gain"] if has_gain else self.unit
        totals = self.gradients.compute(inputs, targets, scale, gain, restore_buffers)
        self.worker.add_up(totals)
        loss, error = totals
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if has_gain:
            torch._foreach_mul_(gradients, 1 / gain)

        # The loss and the gradient are now the same on all ranks, so all skip together.
        norm = nn.utils.get_total_norm(gradients)
        good = (norm + loss).isfinite()
        if recipe.clip:
            nn.utils.clip_grads_with_norm_(parameters, recipe.clip, norm)
        self.optimiser.found_inf = (~good).float()
        for group, factor in zip(self.optimiser.param_groups, self.factors, strict=True):
            group["lr"] = recipe.rate(done) * factor
            if recipe.weight_decay:
                _decay_weights(group["params"], 1 - good * (group["lr"] * recipe.weight_decay))
        self.optimiser.step()
        restore_buffers(unless=good)
        if recipe.average:
            # A short memory at first, so that the average soon forgets the random start.
            self._update_average(min(recipe.average, (1 + done) / (10 + done)))

        tally = self.tally
        tally["loss"] += torch.where(good, loss, 0)
        tally["error"] += torch.where(good, error, 0)
        tally["taken"] += good
        tally["skipped"] += ~good
        # An overflow that a lower gain may cure is no sign of trouble.
        tally["run"] = torch.where(good, 0, tally["run"] + ((gain <= 1) | ~loss.isfinite()))
        tally["worst_run"] = torch.maximum(tally["worst_run"], tally["run"])
        if has_gain:
            self._adjust_gain(good)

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
        if self.worker.world > 1 and self.learnt_buffers:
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

    def _adjust_gain(self, good: Tensor) -> None:
        """Halve it when a gradient overflows, and double it after many steps in which none did."""
        tally = self.tally
        tally["calm"] = torch.where(good, tally["calm"] + 1, 0)
        doubles = good & (tally["calm"] % CALM_STEPS == 0)
        tally["gain"] = (tally["gain"] * torch.where(good, 1 + doubles, 0.5)).clamp(1, MAX_GAIN)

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
