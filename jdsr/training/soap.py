"""SOAP (Vyas and others, 2024): Adam, run in the eigenbasis of each layer's gradient statistics."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

REFRESH_EVERY = 20  # steps between updates of the bases
MAX_SIDE = 1024  # a longer side of a weight matrix keeps its plain basis


class Soap(torch.optim.Optimizer):
    found_inf: Tensor  # 1 skips the step, as in torch's fused optimisers; it is never read on the host

    def __init__(self, parameters: Iterable[dict[str, Any]], betas: tuple[float, float], eps: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "betas": betas, "eps": eps, "calls": 0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        taken = 1 - self.found_inf
        for group in self.param_groups:
            group["calls"] += 1
            for parameter in group["params"]:
                if parameter.grad is not None:
                    gradient = torch.where(taken > 0, parameter.grad, 0).reshape(*parameter.shape[:1] or [1], -1)
                    direction = self._direction(self.state[parameter], gradient, taken, group)
                    parameter.sub_(direction.view(parameter.shape), alpha=group["lr"])

    def _direction(self, state: dict[str, Any], gradient: Tensor, taken: Tensor, group: dict[str, Any]) -> Tensor:
        if not state:
            state.update(count=taken.new_zeros(()), mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
            for axis, side in enumerate(gradient.shape):
                if gradient.shape[1] > 1 and side <= MAX_SIDE:
                    state[f"statistics{axis}"] = gradient.new_zeros(side, side)
                    state[f"basis{axis}"] = torch.eye(side, dtype=gradient.dtype, device=gradient.device)
        mean_beta, square_beta = group["betas"]
        count = state["count"].add_(taken).clamp(min=1)
        state["mean"].lerp_(gradient, taken * (1 - mean_beta))
        mean, rotated = _rotate(state, torch.stack([state["mean"], gradient]))
        state["square"].lerp_(rotated.square(), taken * (1 - square_beta))
        spread = (state["square"] / (1 - square_beta**count)).sqrt_().add_(group["eps"])
        # Just after a change of basis the spread can be far too small, and Adam's step rarely passes 1 anyway.
        direction = _rotate(state, (mean / spread).div_(1 - mean_beta**count).clamp_(-1, 1), back=True)

        calls = group["calls"]
        for axis, rows in enumerate((gradient, gradient.T)):
            if f"basis{axis}" in state:
                state[f"statistics{axis}"].addmm_(rows, rows.T, beta=square_beta, alpha=1 - square_beta)
                if calls % REFRESH_EVERY == 0 or calls in (2, 5, 10):
                    _refresh_basis(state, axis)
        return direction * taken


def _rotate(state: dict[str, Any], matrices: Tensor, back: bool = False) -> Tensor:
    if "basis0" in state:
        matrices = (state["basis0"] if back else state["basis0"].T) @ matrices
    if "basis1" in state:
        matrices = matrices @ (state["basis1"].T if back else state["basis1"])
    return matrices


def _refresh_basis(state: dict[str, Any], axis: int) -> None:
    """One round of power iteration, carrying the second moments over to the new basis."""
    old, statistics = state[f"basis{axis}"], state[f"statistics{axis}"]
    # The small multiple of the old basis decides the directions that no gradient has reached yet.
    product = statistics @ old / (statistics.trace() + 1e-30) + 1e-6 * old
    order = (old * product).sum(0).argsort(descending=True, stable=True)
    new = state[f"basis{axis}"] = torch.linalg.qr(product[:, order]).Q.contiguous()
    overlap = (old.T @ new).square()
    state["square"] = state["square"] @ overlap if axis else overlap.T @ state["square"]
