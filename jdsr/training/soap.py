"""SOAP (Vyas and others, 2024): Adam, run in the eigenbasis of each layer's gradient statistics."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

REFRESH_EVERY = 20  # steps between updates of the bases
MAX_SIDE = 1024  # a longer side of a weight matrix keeps its plain basis

Stack = dict[str, Tensor]  # the states of parameters of one shape, which are views of it


class Soap(torch.optim.Optimizer):
    found_inf: Tensor  # 1 skips the step, as in torch's fused optimisers; it is never read on the host

    def __init__(self, parameters: Iterable[dict[str, Any]], betas: tuple[float, float], eps: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "betas": betas, "eps": eps, "calls": 0})
        self.stacks: dict[tuple[int, ...], Stack] = {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.stacks = {}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        taken, earlier, self.stacks = 1 - self.found_inf, self.stacks, {}
        for group in self.param_groups:
            group["calls"] += 1
            for alike in _alike(group["params"]):
                joined = torch.cat(torch.atleast_1d([parameter.grad for parameter in alike]))
                gradients = torch.where(taken > 0, joined, 0).reshape(len(alike), len(joined) // len(alike), -1)
                key = tuple(map(id, alike))
                stack = self.stacks[key] = earlier.get(key) or self._stack(alike, gradients[0])
                # Into the parameters' own layout, in which one kernel updates them all.
                joined.copy_(_direction(stack, gradients, taken, group).view(joined.shape))
                torch._foreach_sub_(torch.atleast_1d(alike), joined.chunk(len(alike)), alpha=group["lr"])

    def _stack(self, alike: list[Tensor], gradient: Tensor) -> Stack:
        states = [self.state[parameter] or _first_state(gradient) for parameter in alike]
        stack = {name: torch.stack([state[name] for state in states]) for name in states[0]}
        for number, parameter in enumerate(alike):
            self.state[parameter] = {name: tensors[number] for name, tensors in stack.items()}
        return stack


def _alike(parameters: list[Tensor]) -> Iterable[list[Tensor]]:
    """A GPU takes all of one shape at once, or it would wait for the launches. A CPU keeps one in its cache."""
    groups: dict[object, list[Tensor]] = {}
    for parameter in parameters:
        if parameter.grad is not None:
            groups.setdefault(id(parameter) if _is_cpu(parameter) else parameter.shape, []).append(parameter)
    return groups.values()


def _is_cpu(tensor: Tensor) -> bool:
    return tensor.is_cpu


def _first_state(gradient: Tensor) -> Stack:
    state = {"count": gradient.new_zeros(()), "mean": torch.zeros_like(gradient), "square": torch.zeros_like(gradient)}
    for axis, side in enumerate(gradient.shape):
        if gradient.shape[1] > 1 and side <= MAX_SIDE:
            state[f"statistics{axis}"] = gradient.new_zeros(side, side)
            state[f"basis{axis}"] = torch.eye(side, dtype=gradient.dtype, device=gradient.device)
    return state


def _direction(stack: Stack, gradients: Tensor, taken: Tensor, group: dict[str, Any]) -> Tensor:
    mean_beta, square_beta = group["betas"]
    count = stack["count"].add_(taken).clamp(min=1)[:, None, None]
    stack["mean"].lerp_(gradients, (taken * (1 - mean_beta)).to(gradients.dtype))
    mean, rotated = _rotate(stack, torch.stack([stack["mean"], gradients], 1)).unbind(1)
    stack["square"].lerp_(rotated.square(), (taken * (1 - square_beta)).to(gradients.dtype))
    spread = (stack["square"] / (1 - square_beta**count)).sqrt_().add_(group["eps"])
    # Just after a change of basis the spread can be far too small, and Adam's step rarely passes 1 anyway.
    direction = _rotate(stack, (mean / spread).div_(1 - mean_beta**count).clamp_(-1, 1)[:, None], back=True)

    calls = group["calls"]
    for axis, rows in enumerate((gradients, gradients.mT)):
        if f"basis{axis}" in stack:
            stack[f"statistics{axis}"].baddbmm_(rows, rows.mT, beta=square_beta, alpha=1 - square_beta)
            if calls % REFRESH_EVERY == 0 or calls in (2, 5, 10):
                _refresh_basis(stack, axis)
    return direction * taken


def _rotate(stack: Stack, matrices: Tensor, back: bool = False) -> Tensor:
    """Of shape (parameters, matrices for each, rows, columns)."""
    if "basis0" in stack:
        matrices = (stack["basis0"] if back else stack["basis0"].mT)[:, None] @ matrices
    if "basis1" in stack:
        matrices = (matrices.flatten(1, 2) @ (stack["basis1"].mT if back else stack["basis1"])).view(matrices.shape)
    return matrices


def _refresh_basis(stack: Stack, axis: int) -> None:
    """One round of power iteration, carrying the second moments over to the new basis."""
    old, statistics, square = stack[f"basis{axis}"], stack[f"statistics{axis}"], stack["square"]
    trace = statistics.diagonal(dim1=1, dim2=2).double().sum(1).to(old.dtype)[:, None, None]
    # The small multiple of the old basis decides the directions that no gradient has reached yet.
    product = statistics @ old / (trace + 1e-30) + 1e-6 * old
    order = (old * product).sum(1, keepdim=True).argsort(descending=True, stable=True)
    new = _orthonormal(product.take_along_dim(order, 2), old).contiguous()
    overlap = (old.mT @ new).square()
    square.copy_(square @ overlap if axis else overlap.mT @ square)
    old.copy_(new)


def _orthonormal(columns: Tensor, otherwise: Tensor) -> Tensor:
    """The Q of a QR. A GPU has no batched one, but it has Cholesky's, which float64 makes exact enough here."""
    if _is_cpu(columns):
        return torch.linalg.qr(columns).Q
    columns = columns.double()
    lower, failed = torch.linalg.cholesky_ex(columns.mT @ columns)
    basis = torch.linalg.solve_triangular(lower.mT, columns, upper=True, left=False).to(otherwise.dtype)
    return torch.where(failed[:, None, None] > 0, otherwise, basis)
