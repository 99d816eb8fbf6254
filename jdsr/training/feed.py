"""Bringing batches to the device in time: from loader processes, and each more than once if the recipe has echoes."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from jdsr.datasets.store import Dataset
from jdsr.training.batches import Batches
from jdsr.training.recipe import Recipe
from jdsr.training.worker import Worker

GAP = 4  # newly drawn batches between two echoes of one, so that steps near each other see other pictures
AHEAD = 3  # steps that a GPU may have waiting

Batch = tuple[Tensor, Tensor, int]


class Feed:
    """Drawing a sample costs a core more than a GPU takes to learn from it. An echo costs the core nothing.

    Data echoing is from Choi and others, 2019.
    """

    def __init__(self, dataset: Dataset, recipe: Recipe, worker: Worker) -> None:
        self.recipe, self.worker, task = recipe, worker, dataset.task
        self.batches = Batches(dataset, recipe, worker.rank, worker.world)
        self.mixes = None
        if task.cfa and recipe.echoes > 1:
            tiles = dataset.patch_size // task.scale // task.period
            self.mixes = torch.tensor(task.tile).permute(2, 0, 1).repeat(1, tiles, tiles).to(worker.device)

    def from_step(self, first: int) -> Iterator[Batch]:
        echoes, steps, device = self.recipe.echoes, self.recipe.steps, self.worker.device
        held: deque[Batch] = deque(maxlen=(echoes - 1) * GAP + 1)
        drawn = range(first // echoes, (steps - 1) // echoes + (echoes - 1) * GAP + 1)
        loader = DataLoader(
            self.batches, None, sampler=drawn, num_workers=self.worker.loaders, pin_memory=device.type == "cuda"
        )
        arriving = (
            (inputs.to(device, non_blocking=True), targets.to(device, non_blocking=True), scale)
            for inputs, targets, scale in loader
        )
        waiting: deque[torch.cuda.Event] = deque()
        for step in range(first, steps):
            echo = step % echoes
            for _ in range((echoes - 1) * GAP + 1 if step == first else echo == 0):
                held.append(next(arriving))
            yield self._echo(held[-1 - echo * GAP], echo)
            if device.type == "cuda":
                _sleep_while_ahead(waiting)

    def _echo(self, batch: Batch, turn: int) -> Batch:
        inputs, targets = (_turn(pictures, turn) for pictures in batch[:2])
        if self.mixes is not None:
            inputs = (inputs * self.mixes).sum(1).contiguous()[:, None]
        return inputs, targets, batch[2]


def _turn(pictures: Tensor, turn: int) -> Tensor:
    if not turn:
        return pictures
    turned = pictures.flip([axis for axis, bit in ((2, 1), (3, 2)) if turn & bit])
    # With the very strides of the others, or a compiled network would be compiled again.
    return torch.empty_like(pictures).copy_(turned.mT if turn & 4 else turned)


def _sleep_while_ahead(waiting: deque[torch.cuda.Event]) -> None:
    """Once its queue is full, CUDA waits by spinning, on a core that a loader could use."""
    waiting.append(torch.cuda.Event(blocking=True))
    waiting[-1].record()
    if len(waiting) > AHEAD:
        waiting.popleft().synchronize()
