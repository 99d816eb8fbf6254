"""Training batches. Each is a pure function of the seed and the step, so nothing about them needs saving."""

import numpy as np
import torch
from torch import Tensor

from jdsr.datasets.store import Dataset, StoredPicture
from jdsr.errors import JdsrError
from jdsr.imaging.colour import GREY_WEIGHTS, to_float, to_uint8
from jdsr.models.network import to_tensor
from jdsr.task import Task
from jdsr.training.recipe import Recipe

MAX_SATURATION = 2.5
PATTERN_CANDIDATES, PATTERN_SIDE = 12, 64
FINE = 0.25  # cycles an input pixel, above which a pattern aliases in a mosaic's colours
ORDER, PLACES, SAMPLE, PATTERNS = range(4)  # independent streams of random numbers

Patch = tuple[StoredPicture, int, int]  # with its corner, in input pixels


class Batches(torch.utils.data.Dataset[tuple[Tensor, Tensor, int]]):
    """`batches[step]` is one rank's share of the global batch: float NCHW inputs, targets, and their scale.

    With echoes, the index is that of a drawn batch, and its inputs have not passed the CFA yet: see feed.py.
    """

    def __init__(self, dataset: Dataset, recipe: Recipe, rank: int = 0, world: int = 1) -> None:
        self._dataset, self._pictures, self.recipe = dataset, dataset.split("train"), recipe
        self.samples = range(rank, recipe.batch, world)
        self._order = (-1, np.empty(0, int))
        task = dataset.task
        self._phases = _phases(task.tile) if task.is_captured and task.cfa else None
        self._task = task.model_copy(update={"cfa": None}) if recipe.echoes > 1 else task
        check_batches(task, recipe, "train")

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor, int]:
        recipe, task = self.recipe, self._task
        scale = task.scales[step % len(task.scales)]
        draws = np.random.default_rng([recipe.seed, PLACES, step])
        places = draws.random((recipe.batch, recipe.candidates, 2)).tolist()
        turns = draws.integers(8 if recipe.flips else 1, size=recipe.batch).tolist()
        recoloured = (draws.random(recipe.batch) < recipe.recolour).tolist()
        patterned = (draws.random(recipe.batch) < recipe.patterns).tolist()

        size = self._dataset.patch_size
        side, chain = size // scale, self._dataset.chain(scale)
        inputs = np.empty((len(self.samples), side, side, task.input_channels), np.float32)
        targets = np.empty((len(self.samples), size, size, task.output_channels), np.float32)
        for row, sample in enumerate(self.samples):
            if patterned[sample]:
                picture, top, left = self._with_pattern(
                    np.random.default_rng([recipe.seed, PATTERNS, step, sample]), scale
                )
            else:
                picture, top, left = self._with_detail(step * recipe.batch + sample, places[sample], scale)
            if self._phases:
                top, left, turns[sample] = self._in_phase(picture, top, left, turns[sample])
            small, truth = self._dataset.window(picture, scale, top, left, side, side, chain.margin)
            needs_own = task.noise or chain.steps or recoloured[sample]
            random = np.random.default_rng([recipe.seed, SAMPLE, step, sample]) if needs_own else draws
            if recoloured[sample]:
                small, truth = _recolour(to_float(small), to_float(truth), random)
            if chain.steps:
                small, truth = chain(small, truth, random, chain.margin)
            # A simulated CFA is sampled after turning, so its phase is the same in every patch.
            inputs[row] = task.network_channels(task.observe(_turn(to_float(small), turns[sample]), random))
            targets[row] = _turn(task.network_channels(to_float(truth)), turns[sample])
        return to_tensor(inputs), to_tensor(targets), scale

    def _with_detail(self, number: int, places: list[list[float]], scale: int) -> Patch:
        rows = (self._shuffled(number * len(places) + offset) for offset in range(len(places)))
        found = [self._find(row, place, scale) for row, place in zip(rows, places, strict=True)]
        return max(found, key=lambda at: self._detail(scale, *at)) if found[1:] else found[0]

    def _with_pattern(self, random: np.random.Generator, scale: int) -> Patch:
        """Of many patches, that with the highest peak among its fine frequencies. Foliage has detail, but no peak."""
        from scipy.fft import rfft2  # on use: it is slow to import

        rows = random.integers(len(self._dataset.patches), size=PATTERN_CANDIDATES)
        found = [self._find(row, random.random(2).tolist(), scale) for row in rows]
        whole = self._dataset.patch_size // scale
        side = min(whole, PATTERN_SIDE)
        middles = (
            (picture, scale, top + (whole - side) // 2, left + (whole - side) // 2) for picture, top, left in found
        )
        greens = np.stack([self._green(*middle, side) for middle in middles])
        window = np.hanning(side).astype(np.float32)
        is_fine = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) > FINE
        return found[np.abs(rfft2(greens * np.outer(window, window))[:, is_fine]).max(axis=1).argmax()]

    def _shuffled(self, position: int) -> int:
        """The row of the patch index at a position in the endless sequence of shuffled epochs."""
        count = len(self._dataset.patches)
        epoch, offset = divmod(position, count)
        if self._order[0] != epoch:
            self._order = (epoch, np.random.default_rng([self.recipe.seed, ORDER, epoch]).permutation(count))
        return self._order[1][offset]

    def _find(self, row: int, place: list[float], scale: int) -> Patch:
        picture, top, left = self._dataset.patches[row].tolist()
        small, _ = self._dataset.pair(self._pictures[picture], scale)
        side = self._dataset.patch_size // scale
        last_top, last_left = small.shape[0] - side, small.shape[1] - side
        if self.recipe.crops == "random":
            top, left = int(place[0] * (last_top + 1)), int(place[1] * (last_left + 1))
        else:
            top, left = min(top // scale, last_top), min(left // scale, last_left)
        return self._pictures[picture], top, left

    def _in_phase(self, picture: StoredPicture, top: int, left: int, turn: int) -> tuple[int, int, int]:
        """Move a patch of a captured mosaic by less than a tile, so that it has the task's pattern once turned."""
        assert self._phases
        task = self._dataset.task
        last = np.array(self._dataset.pair(picture)[0].shape[:2]) - self._dataset.patch_size // task.scale
        origin = np.array([top, left]) // task.period * task.period
        for phase in self._phases[turn]:
            corner = origin + phase - task.period * (origin + phase > last)
            if corner.min() >= 0:
                return corner[0], corner[1], turn
        return origin[0], origin[1], 0  # the pattern has no such symmetry, or the picture no room

    def _detail(self, scale: int, picture: StoredPicture, top: int, left: int) -> int:
        green = self._green(picture, scale, top, left, self._dataset.patch_size // scale).astype(np.int16)
        return int(np.abs(np.diff(green, axis=0)).sum() + np.abs(np.diff(green, axis=1)).sum())

    def _green(self, picture: StoredPicture, scale: int, top: int, left: int, side: int) -> np.ndarray:
        small, truth = self._dataset.window(picture, scale, top, left, side, side)
        # A captured input's noise, or its pattern, would pass for detail.
        return to_uint8(to_float(truth[::scale, ::scale, 1])) if self._dataset.task.is_captured else small[..., 1]


def check_batches(task: Task, recipe: Recipe, where: str) -> None:
    if task.is_captured and task.cfa and recipe.recolour:
        raise JdsrError(f"{where}.recolour: a captured mosaic cannot be given other colours; set it to 0")
    if task.is_captured and task.cfa and recipe.echoes > 1:
        raise JdsrError(f"{where}.echoes: a captured mosaic has another pattern once turned; set it to 1")


def _turn(patch: np.ndarray, turn: int) -> np.ndarray:
    patch = patch[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return patch.swapaxes(0, 1) if turn & 4 else patch


def _phases(tile: np.ndarray) -> list[list[tuple[int, ...]]]:
    """For each turn, the sites at which a patch may start if that turn is to give the same pattern."""
    moved = {site: np.roll(tile, np.negative(site), (0, 1)) for site in np.ndindex(tile.shape[:2])}
    return [[site for site in moved if np.array_equal(_turn(moved[site], turn), tile)] for turn in range(8)]


def _recolour(small: np.ndarray, truth: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Shuffle and saturate the colours. The map is affine, so the small patch is still the shrunk truth."""
    saturation = random.uniform(1, MAX_SATURATION)
    mix = saturation * np.eye(3) + (1 - saturation) * GREY_WEIGHTS[:, None]
    mix = mix[random.permutation(3)][:, random.permutation(3)].astype(np.float32)
    small, truth = small @ mix, truth @ mix
    low, high = min(truth.min(), 0), max(truth.max(), 1)
    return (small - low) / (high - low), (truth - low) / (high - low)
