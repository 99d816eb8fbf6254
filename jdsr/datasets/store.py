"""Reading a prepared dataset. Pictures are 8-bit HWC RGB arrays, memory-mapped and never decoded again.

truth/index.json        the pictures          truth/FILE            ground truth
inputs/index.json       the task              inputs/xSCALE/FILE    the small picture, before the CFA and noise
patches/summary.json    patch size, counts    patches/index.npy     (training picture, top, left) in truth pixels
"""

import json
import resource
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jdsr.base.hashing import hash_file, hash_value
from jdsr.errors import JdsrError
from jdsr.task import Task

FORMAT = 1
MAX_OPEN_ARRAYS = 16_384

Split = Literal["train", "valid", "test"]


@dataclass(frozen=True)
class StoredPicture:
    id: str  # its name within the source
    source: str  # test pictures are scored source by source
    split: Split
    file: str
    height: int
    width: int
    grey: bool  # the original had one channel
    digest: str  # of the ground truth's pixels


def read_index(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise JdsrError(f"{path}: not found; run `dvc repro` to make it, or `dvc pull` to fetch it")
    index = json.loads(path.read_bytes())
    if index["format"] != FORMAT:
        raise JdsrError(f"{path}: dataset format {index['format']}, but this jdsr reads {FORMAT}; run `dvc repro`")
    return index


class Dataset:
    """One dataset's folder. Each part is read on use, so a stage needs only the parts that it asks for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open = lru_cache(_open_array_limit())(self._map)

    @cached_property
    def pictures(self) -> list[StoredPicture]:
        return [StoredPicture(**picture) for picture in read_index(self.folder / "truth/index.json")["pictures"]]

    @cached_property
    def task(self) -> Task:
        return Task(**read_index(self.folder / "inputs/index.json")["task"])

    @cached_property
    def patch_size(self) -> int:
        """The side of a patch in ground-truth pixels."""
        return read_index(self.folder / "patches/summary.json")["patch_size"]

    @cached_property
    def patches(self) -> np.ndarray:
        """Rows of (position in `split("train")`, top, left)."""
        return self._map("patches/index.npy")

    def split(self, split: Split) -> list[StoredPicture]:
        return [picture for picture in self.pictures if picture.split == split]

    def truth(self, picture: StoredPicture) -> np.ndarray:
        """The whole ground truth, before any crop to the task's multiple."""
        return self._open(f"truth/{picture.file}")

    def pair(self, picture: StoredPicture, scale: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The small picture, and the ground truth cropped to exactly `scale` times its size."""
        scale = scale or self.task.scale
        small = self._open(f"inputs/x{scale}/{picture.file}")
        return small, self.truth(picture)[: small.shape[0] * scale, : small.shape[1] * scale]

    def example(self, picture: StoredPicture, crop: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """An observation and its ground truth for scoring: the same noise every time, whole or a central crop."""
        small, truth = self.pair(picture)
        scale, period = self.task.scale, self.task.period
        if crop:
            sides = [min(length, max(crop // (scale * period), 1) * period) for length in small.shape[:2]]
            top, left = ((length - side) // 2 for length, side in zip(small.shape[:2], sides, strict=True))
            small = small[top : top + sides[0], left : left + sides[1]]
            truth = truth[top * scale : (top + sides[0]) * scale, left * scale : (left + sides[1]) * scale]
        return self.task.observe(small, np.random.default_rng(int(picture.digest, 16))), truth

    def training_key(self) -> str:
        """Of all that training reads. Test pictures are no part of it, so adding a test set trains nothing again."""
        pictures = [picture for picture in self.pictures if picture.split != "test"]
        small = [hash_file(self.folder / f"inputs/x{scale}" / p.file) for scale in self.task.scales for p in pictures]
        index = hash_file(self.folder / "patches/index.npy")
        return hash_value([[(p.split, p.digest) for p in pictures], small, self.patch_size, index])

    def _map(self, name: str) -> np.ndarray:
        # A plain array slices several times faster than a np.memmap.
        return np.asarray(np.load(self.folder / name, mmap_mode="r"))


def fingerprint(pictures: list[StoredPicture]) -> str:
    """Equal for equal pixels, whatever their names or order."""
    return hash_value(sorted(picture.digest for picture in pictures))


@cache
def _open_array_limit() -> int:
    """Each mapped array holds a file descriptor, and the usual soft limit is far below a large dataset."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * MAX_OPEN_ARRAYS if hard == resource.RLIM_INFINITY else min(4 * MAX_OPEN_ARRAYS, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted // 4
