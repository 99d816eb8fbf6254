"""A sheet of training pairs, input beside target, on which a wrong shrink, phase or colour shows at a glance."""

from pathlib import Path

import numpy as np
from PIL import Image

from jdsr.base.atomic import atomic_path
from jdsr.datasets.store import Dataset
from jdsr.imaging.colour import to_float, to_uint8
from jdsr.task import Task

COLUMNS, ROWS = 4, 6
MAX_SIDE = 256  # of a larger patch, only the corner is shown
GAP = 4


def write_contact_sheet(path: Path, dataset: Dataset, index: np.ndarray, patch_size: int) -> None:
    task, pictures = dataset.task, dataset.split("train")
    random = np.random.default_rng(0)
    chosen = index[np.sort(random.choice(len(index), min(COLUMNS * ROWS, len(index)), replace=False))]
    small_side = min(patch_size, MAX_SIDE) // task.scale
    side = small_side * task.scale
    across, down = 2 * side + 4 * GAP, side + 3 * GAP
    sheet = np.full((-(-len(chosen) // COLUMNS) * down, COLUMNS * across, 3), 255, np.uint8)
    for number, (picture, top, left) in enumerate(chosen):
        small, truth = dataset.pair(pictures[picture])
        observed = task.observe(small[top // task.scale :, left // task.scale :][:small_side, :small_side], random)
        given = _visible(observed, task).repeat(task.scale, axis=0).repeat(task.scale, axis=1)
        target = task.network_channels(to_float(truth[top:, left:][:side, :side]))
        cell = sheet[number // COLUMNS * down + GAP :, number % COLUMNS * across + GAP :]
        cell[:side, :side] = to_uint8(given)
        cell[:side, side + GAP : 2 * side + GAP] = to_uint8(target)
    with atomic_path(path) as partial:
        Image.fromarray(sheet).save(partial)


def _visible(observed: np.ndarray, task: Task) -> np.ndarray:
    """The input as the network gets it, with each site of a mosaic in the colour of its filter."""
    if not task.cfa:
        return task.network_channels(observed)
    sites = np.arange(len(observed)) % task.period
    colours = task.tile[sites][:, sites]
    return observed * colours / np.maximum(colours.max(axis=2, keepdims=True), 1e-6)
