"""Inputs of any size, made offline from scikit-image's photographs."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import PrepareSettings, Sources
from jdsr.datasets.fetch import fetch
from jdsr.datasets.mosaic import make_inputs
from jdsr.datasets.prepare import prepare
from jdsr.datasets.select import select
from jdsr.datasets.selection import Selection
from jdsr.imaging.colour import srgb_to_linear, to_float
from jdsr.settings import parse
from jdsr.task import Task
from tests.imaging.dng import camera_light, expose, write_dng

RAISE_SIZE = (3264, 4928)


def photograph(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Mirrored copies of one photograph. No two seeds give the same pixels."""
    photo = np.roll(data.coffee() if seed >= 0 else data.astronaut(), 7 * seed, axis=1)
    padding = [(0, max(side - length, 0)) for side, length in zip((height, width, 3), photo.shape, strict=True)]
    return np.ascontiguousarray(np.pad(photo, padding, "symmetric")[:height, :width])


def write_pictures(folder: Path, count: int, height: int, width: int, first: int = 0) -> None:
    """PNGs that are numbered from `first`, each a crop of one photograph at its own place and with its own grain."""
    folder.mkdir(exist_ok=True)
    photo = photograph(height + 400, width + 600)
    for number in range(first, first + count):
        random = np.random.default_rng(number)
        crop = photo[random.integers(400) :, random.integers(600) :][:height, :width]
        Image.fromarray(crop ^ random.integers(2, size=crop.shape, dtype=np.uint8)).save(
            folder / f"{number}.png", compress_level=1
        )


def write_raw(path: Path, height: int, width: int) -> None:
    tile = expose(camera_light(srgb_to_linear(to_float(photograph(800, 1200)))))
    write_dng(path, np.tile(tile, (height // 800 + 1, width // 1200 + 1))[:height, :width])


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
