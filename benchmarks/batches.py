"""Batches of 128 patches of 96x96, with their x4 inputs, as float tensors."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from benchmarks.inputs import make_pairs, photograph, selection
from benchmarks.race import Verdict, Work, faster, race
from jdsr.datasets.definition import PatchSettings
from jdsr.datasets.patches import make_patches
from jdsr.datasets.store import Dataset
from jdsr.task import Task
from jdsr.training.batches import ORDER, Batches
from jdsr.training.recipe import Recipe

BATCH, PATCH, SCALE = 128, 96, 4
SIZES = {"32 of 0.2 MP": (32, 480, 480), "32 of 4 MP": (32, 1632, 2464), "640 of 0.2 MP": (640, 480, 480)}


def batches() -> Iterator[Verdict]:
    folders = {name: _dataset(Path(f"batches{index}"), *size) for index, (name, size) in enumerate(SIZES.items())}
    ours = race({name: partial(_ours, folder) for name, folder in folders.items()}, threads=1, runs=100)
    first = next(iter(SIZES))
    timings = {"ours": ours[first]} | race({"PNG sub-images": partial(_decoding, folders[first])}, threads=1)
    yield faster("A batch of patches", 50, timings, lambda a, b: np.abs(a - b).max(), 0)
    measured = "; ".join(f"{name}: {timing.seconds * 1000:.1f} ms" for name, timing in ours.items())
    flat = max(timing.seconds for timing in ours.values()) < 1.5 * ours[first].seconds
    yield Verdict("The same from 20 times the data", measured, "under 1.5 times the first", flat)


def _dataset(folder: Path, count: int, height: int, width: int) -> Path:
    for split, seeds in {"train": range(count), "valid": [-1]}.items():
        (folder / split).mkdir(parents=True)
        for seed in seeds:
            Image.fromarray(photograph(height, width, seed)).save(folder / split / f"{seed}.bmp")
    make_pairs(selection(folder), Task(scale=SCALE), folder)
    make_patches(folder, PatchSettings(size=PATCH, stride=80))
    return folder


def _ours(folder: Path) -> Work:
    source, steps = Batches(Dataset(folder), Recipe(steps=1, batch=BATCH)), itertools.count()
    return lambda: source[next(steps)][1].numpy()


def _decoding(folder: Path) -> Work:
    """BasicSR's way to our first batch: for each sample, decode a PNG of each size, convert it and crop it."""
    dataset = Dataset(folder)
    for index, picture in enumerate(dataset.split("train")):
        for kind, pixels in zip(("small", "truth"), dataset.pair(picture), strict=True):
            cv2.imwrite(f"{folder}/{index}-{kind}.png", pixels[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 3])
    places = dataset.patches[np.random.default_rng([0, ORDER, 0]).permutation(len(dataset.patches))[:BATCH]]

    def patch(kind: str, scale: int, index: int, top: int, left: int) -> torch.Tensor:
        pixels = cv2.imread(f"{folder}/{index}-{kind}.png")
        crop = pixels[top // scale : (top + PATCH) // scale, left // scale : (left + PATCH) // scale, ::-1]
        return torch.from_numpy(crop.astype(np.float32) / 255).permute(2, 0, 1)

    def work() -> np.ndarray:
        torch.stack([patch("small", SCALE, *place) for place in places])
        return torch.stack([patch("truth", 1, *place) for place in places]).numpy()

    return work
