"""Inputs of any size, made offline from scikit-image's photographs."""

from pathlib import Path

import numpy as np
from skimage import data

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.fetch import fetch
from jdsr.datasets.mosaic import make_inputs
from jdsr.datasets.prepare import PrepareSettings, prepare
from jdsr.datasets.selection import Selection
from jdsr.datasets.sources import Sources, select
from jdsr.settings import parse
from jdsr.task import Task

RAISE_SIZE = (3264, 4928)


def photograph(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Mirrored copies of one photograph. No two seeds give the same pixels."""
    photo = np.roll(data.coffee() if seed >= 0 else data.astronaut(), 7 * seed, axis=1)
    padding = [(0, max(side - length, 0)) for side, length in zip((height, width, 3), photo.shape, strict=True)]
    return np.ascontiguousarray(np.pad(photo, padding, "symmetric")[:height, :width])


def selection(folder: Path, halvings: int = 0) -> Selection:
    """The pictures in the folder's train/ and valid/."""
    sources = {
        split: {"kind": "folder", "path": str(folder / split), "split": split, "halvings": halvings}
        for split in ("train", "valid")
    }
    return fetch(select(parse(Sources, sources, "sources")), DataRuntime())


def make_pairs(pictures: Selection, task: Task, dataset: Path) -> None:
    """The prepare and mosaic stages, with an empty cache."""
    runtime = DataRuntime(cache=str(dataset / "cache"))
    prepare(pictures, PrepareSettings(), runtime, dataset / "truth")
    make_inputs(dataset, task, runtime)
