"""Geometric self-ensemble: the mean of a method's answers to the flips and transposes of its input."""

import itertools

import torch
from torch import Tensor

from jdsr.inference.tiling import Method
from jdsr.models.classical import pad_periodic
from jdsr.task import Task

View = tuple[bool, tuple[int, ...], int, int]  # transposed, flipped dimensions, padding above, padding to the left


def views(task: Task) -> list[View]:
    """A flip moves the CFA, so each view is padded back into phase. Those that no padding mends are left out."""
    tile = torch.tensor(task.tile).permute(2, 0, 1) if task.cfa else torch.ones(1, 1)
    found = []
    for transposed, flips in itertools.product((False, True), ((), (-1,), (-2,), (-2, -1))):
        turned = (tile.mT if transposed else tile).flip(flips)
        for top, left in itertools.product(range(task.period), repeat=2):
            if torch.equal(turned.roll((top, left), (-2, -1)), tile):
                found.append((transposed, flips, top, left))
                break
    return found


def self_ensemble(method: Method, task: Task, observed: Tensor) -> Tensor:
    """`observed` must hold whole periods of the CFA."""
    total, chosen = torch.zeros(()), views(task)
    for transposed, flips, top, left in chosen:
        turned = (observed.mT if transposed else observed).flip(flips)
        output = method(pad_periodic(turned, task.period, top, 0, left, 0))
        output = output[..., top * task.scale :, left * task.scale :].flip(flips)
        total = total + (output.mT if transposed else output)
    return total / len(chosen)
