"""What training minimises: the weighted sum of an experiment's losses."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from jdsr.errors import JdsrError
from jdsr.imaging.scorer import Metric
from jdsr.models.network import Geometry
from jdsr.task import Task
from jdsr.training.losses import teacher
from jdsr.training.recipe import Loss


class Objective:
    """A mean over samples, so that it is the same however ranks and micro-batches share them out."""

    def __init__(self, losses: Sequence[Loss], task: Task, device: torch.device, where: str = "train.loss") -> None:
        self.terms = [Term(loss, task, device, where) for loss in losses]

    def __call__(self, outputs: Tensor, targets: Tensor, inputs: Tensor) -> Tensor:
        first, *others = (term.loss.weight * term(outputs, targets, inputs) for term in self.terms)
        return sum(others, first)


class Term:
    """One loss, ready to call."""

    def __init__(self, loss: Loss, task: Task, device: torch.device, where: str) -> None:
        self.loss, self.task, self.where, self.own = loss, task, where, loss.own_code()
        self.geometry = Geometry(task.period, 0)  # the inputs that it takes
        # One that draws its own weights must get the same on every rank, and after a resume.
        with torch.random.fork_rng(devices=[]), self._blamed():
            torch.default_generator.manual_seed(0)
            self.function = function = loss.load(where)
            if isinstance(function, teacher):
                function.check_task(task)
                self.geometry = function.network.geometry
        if isinstance(function, nn.Module):
            function = function.to(device).eval().requires_grad_(False).forward
        self.takes_inputs = "inputs" in inspect.signature(function).parameters

    def __call__(self, outputs: Tensor, targets: Tensor, inputs: Tensor) -> Tensor:
        with self._blamed():
            if not self.own:
                return self._of(outputs, targets, inputs)
            # The user's may sum over samples, or take a root of their mean, so it gets one at a time.
            samples = zip(*(each.contiguous().split(1) for each in (outputs, targets, inputs)), strict=True)
            return torch.stack([self._of(*sample) for sample in samples]).mean()

    def probed(self, patch_size: int | None = None) -> list[float]:
        """Its value and its gradient's norm on a fixed sample, on the CPU. Raises if training could not use it."""
        task, random = self.task, np.random.RandomState(0)
        side = patch_size // task.scale if patch_size else self.geometry.padded(16)
        shape = (1, task.output_channels, side * task.scale, side * task.scale)
        inputs, target, error = (
            torch.from_numpy(random.random(each)).float()
            for each in ((1, task.input_channels, side, side), shape, shape)
        )
        output = (target + error / 4 + 0.1).requires_grad_()
        value = self(output, target, inputs)
        with self._blamed():
            (gradient,) = torch.autograd.grad(value, output, allow_unused=True) if value.requires_grad else (None,)
            if gradient is None:
                raise ValueError("it passes no gradient to the output; compute it in torch, with no detach() or NumPy")
            if not (value.isfinite() and gradient.isfinite().all()):
                raise ValueError("it or its gradient is not finite; guard its roots, logarithms and divisions")
        return [self.loss.weight * value.item(), self.loss.weight * gradient.norm().item()]

    def _of(self, outputs: Tensor, targets: Tensor, inputs: Tensor) -> Tensor:
        value = self.function(outputs, targets, **({"inputs": inputs} if self.takes_inputs else {}))
        if not isinstance(value, Tensor) or value.numel() != 1:
            got = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
            raise ValueError(f"it returned {got}; make it return a tensor of one number, such as its mean()")
        return value.reshape(())

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            with self.own.blamed() if self.own else nullcontext():
                yield
        except ValueError as error:
            named = f"'{self.loss.name}'" + (f" of {self.loss.file}" if self.own else "")
            raise JdsrError(f"{self.where}: {named} cannot be used: {error}") from None


def try_out(plugin: Loss | Metric, task: Task, patch_size: int | None, where: str) -> list[float]:
    """What a loss or a metric makes of a fixed sample. One that would fail in training raises here."""
    if isinstance(plugin, Metric):
        return [plugin.scorer(where).probed()]
    return Term(plugin, task, torch.device("cpu"), where).probed(patch_size)
