"""Training batches. Each is a pure function of the seed and the step, so nothing about them needs saving."""

import numpy as np
import torch
from torch import Tensor

from jdsr.datasets.store import Dataset, StoredPicture
from jdsr.imaging.colour import GREY_WEIGHTS, to_float
from jdsr.models.network import to_tensor
from jdsr.training.recipe import Recipe

MAX_SATURATION = 2.5
ORDER, PLACES, SAMPLE = range(3)  # independent streams of random numbers


class Batches(torch.utils.data.Dataset[tuple[Tensor, Tensor, int]]):
    """`batches[step]` is one rank's share of the global batch: float NCHW inputs, targets, and their scale."""

    def __init__(self, dataset: Dataset, recipe: Recipe, rank: int = 0, world: int = 1) -> None:
        self._dataset, self._pictures, self.recipe = dataset, dataset.split("train"), recipe
        self.samples = range(rank, recipe.batch, world)
        self._order = (-1, np.empty(0, int))

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor, int]:
        recipe, task = self.recipe, self._dataset.task
        scale = task.scales[step % len(task.scales)]
        draws = np.random.default_rng([recipe.seed, PLACES, step])
        places = draws.random((recipe.batch, recipe.candidates, 2)).tolist()
        turns = draws.integers(8 if recipe.flips else 1, size=recipe.batch).tolist()
        recoloured = (draws.random(recipe.batch) < recipe.recolour).tolist()

        size = self._dataset.patch_size
        side, chain = size // scale, self._dataset.chain(scale)
        inputs = np.empty((len(self.samples), side, side, task.input_channels), np.float32)
        targets = np.empty((len(self.samples), size, size, task.output_channels), np.float32)
        for row, sample in enumerate(self.samples):
            first = (step * recipe.batch + sample) * recipe.candidates
            found = [self._find(first + offset, place, scale) for offset, place in enumerate(places[sample])]
            picture, top, left = max(found, key=lambda at: self._detail(scale, *at)) if found[1:] else found[0]
            small, truth = self._dataset.window(picture, scale, top, left, side, side, chain.margin)
            needs_own = task.noise or chain.steps or recoloured[sample]
            random = np.random.default_rng([recipe.seed, SAMPLE, step, sample]) if needs_own else draws
            if recoloured[sample]:
                small, truth = _recolour(to_float(small), to_float(truth), random)
            if chain.steps:
                small, truth = chain(small, truth, random, chain.margin)
            # The CFA is sampled after turning, so its phase is the same in every patch.
            inputs[row] = task.network_channels(task.observe(_turn(to_float(small), turns[sample]), random))
            targets[row] = _turn(task.network_channels(to_float(truth)), turns[sample])
        return to_tensor(inputs), to_tensor(targets), scale

    def _find(self, position: int, place: list[float], scale: int) -> tuple[StoredPicture, int, int]:
        """The patch at a position in the endless sequence of shuffled epochs, with its corner in input pixels."""
        patches = self._dataset.patches
        epoch, offset = divmod(position, len(patches))
        if self._order[0] != epoch:
            self._order = (epoch, np.random.default_rng([self.recipe.seed, ORDER, epoch]).permutation(len(patches)))
        picture, top, left = patches[self._order[1][offset]].tolist()
        small, _ = self._dataset.pair(self._pictures[picture], scale)
        side = self._dataset.patch_size // scale
        last_top, last_left = small.shape[0] - side, small.shape[1] - side
        if self.recipe.crops == "random":
            top, left = int(place[0] * (last_top + 1)), int(place[1] * (last_left + 1))
        else:
            top, left = min(top // scale, last_top), min(left // scale, last_left)
        return self._pictures[picture], top, left

    def _detail(self, scale: int, picture: StoredPicture, top: int, left: int) -> int:
        side = self._dataset.patch_size // scale
        green = self._dataset.pair(picture, scale)[0][top : top + side, left : left + side, 1].astype(np.int32)
        return int(np.abs(np.diff(green, axis=0)).sum() + np.abs(np.diff(green, axis=1)).sum())


def _turn(patch: np.ndarray, turn: int) -> np.ndarray:
    patch = patch[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return patch.swapaxes(0, 1) if turn & 4 else patch


def _recolour(small: np.ndarray, truth: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Shuffle and saturate the colours. The map is affine, so the small patch is still the shrunk truth."""
    saturation = random.uniform(1, MAX_SATURATION)
    mix = saturation * np.eye(3) + (1 - saturation) * GREY_WEIGHTS[:, None]
    mix = mix[random.permutation(3)][:, random.permutation(3)].astype(np.float32)
    small, truth = small @ mix, truth @ mix
    low, high = min(truth.min(), 0), max(truth.max(), 1)
    return (small - low) / (high - low), (truth - low) / (high - low)
