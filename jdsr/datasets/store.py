"""Reading a prepared dataset. Pictures are HWC arrays, memory-mapped and never decoded again.

They are 8-bit RGB, but captured pairs keep 16 bits, and a captured mosaic has one channel.

truth/index.json        the pictures          truth/FILE            ground truth
inputs/index.json       the task, digests     inputs/xSCALE/FILE    the small picture, before the CFA and noise
patches/summary.json    patch size, counts    patches/index.npy     (training picture, top, left) in truth pixels
"""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np

from jdsr.base.atomic import read_json
from jdsr.base.hashing import hash_value
from jdsr.datasets.file_hashes import UNREADABLE, hash_files
from jdsr.errors import JdsrError
from jdsr.imaging.chain import Chain, Degradations, cut
from jdsr.imaging.colour import to_float, to_uint8
from jdsr.task import Task

FORMAT = 2  # 1 held no digests of the inputs and the patch index, and fewer of the settings
MEND = "run `dvc repro` to make it again, or `dvc pull` to fetch it"
MAX_OPEN_ARRAYS = 16_384


Split = Literal["train", "valid", "test"]
Digests = dict[Path, str | None]  # what each array should hold; None where that was not recorded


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
    input_digest: str | None = None  # of a captured input's, which lies beside the ground truth under that name


def read_index(path: Path) -> dict[str, Any]:
    return read_json(path, FORMAT, MEND)


class Dataset:
    """One dataset's folder. Each part is read on use, so a stage needs only the parts that it asks for."""

    def __init__(self, folder: Path, task: Task | None = None) -> None:
        """`task` stands in for the stored one, on a worker that has the user's files in another place."""
        self.folder = folder
        if task:
            self.task = task
        self._open = lru_cache(_open_array_limit())(self._map)

    def __reduce__(self) -> tuple[type, tuple[Path, Task | None]]:
        return Dataset, (self.folder, vars(self).get("task"))  # another process maps the arrays for itself

    @cached_property
    def pictures(self) -> list[StoredPicture]:
        return [StoredPicture(**picture) for picture in read_index(self.folder / "truth/index.json")["pictures"]]

    @cached_property
    def captured(self) -> list[StoredPicture]:
        """The inputs of captured pairs, as they were read. Each has the id of its target."""
        return [StoredPicture(**picture) for picture in read_index(self.folder / "truth/index.json").get("inputs", [])]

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

    @cached_property
    def _chains(self) -> dict[tuple[object, ...], Chain]:
        return {}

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

    def chain(self, scale: int, degradations: Degradations | None = None) -> Chain:
        """The task's degradations or these others, loaded once."""
        steps = self.task.degradations if degradations is None else degradations
        key = (scale, *(step.model_dump_json() for step in steps))
        if key not in self._chains:
            try:
                self.task.check_fit(steps)
            except ValueError as error:
                raise JdsrError(f"{self.folder}: {error}") from None
            self._chains[key] = Chain(steps, scale, "degradations", self.task.sees_below_black)
        return self._chains[key]

    def window(
        self, picture: StoredPicture, scale: int, top: int, left: int, height: int, width: int, margin: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same part of both pictures of a pair. All lengths are in input pixels."""
        (small, truth), lengths = self.pair(picture, scale), (top, left, height, width, margin)
        return cut(small, *lengths), cut(truth, *(length * scale for length in lengths))

    def example(
        self, picture: StoredPicture, crop: int | None = None, degradations: Degradations | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `exact_example`, with the target rounded to the 8 bits in which results are scored."""
        observed, truth = self.exact_example(picture, crop, degradations)
        return observed, truth if truth.dtype == np.uint8 else to_uint8(to_float(truth))

    def exact_example(
        self, picture: StoredPicture, crop: int | None = None, degradations: Degradations | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """An observation and its target, of any type: the same draws every time, whole or a central crop.

        `degradations` take the place of the task's own, and of its noise.
        """
        task = self.task if degradations is None else self.task.model_copy(update={"noise": None})
        scale, period, chain = task.scale, task.period, self.chain(task.scale, degradations)
        whole = self.pair(picture)[0].shape[:2]
        height, width = (min(side, max(crop // (scale * period), 1) * period) if crop else side for side in whole)
        top, left, margin = (whole[0] - height) // 2, (whole[1] - width) // 2, chain.margin if crop else 0
        if task.is_captured:  # a mosaic must keep its phase
            top, left = top - top % period, left - left % period
        small, truth = self.window(picture, scale, top, left, height, width, margin)
        random = np.random.default_rng(int(picture.digest, 16))
        if chain.steps:
            small, truth = chain(small, truth, random, margin)
        return task.observe(small, random), truth

    def training_key(self) -> str:
        """Of all that training reads. Test pictures are no part of it, so adding a test set trains nothing again."""
        pictures = [picture for picture in self.pictures if picture.split != "test"]
        digests = self.truth_digests(pictures) | self.input_digests(pictures) | self.patch_digests()
        unrecorded = [file for file, digest in digests.items() if digest is None]
        digests |= dict(zip(unrecorded, array_digests(unrecorded), strict=True))
        refuse_damaged([file for file in unrecorded if digests[file] == UNREADABLE])
        return hash_value([[(p.split, p.digest) for p in pictures], list(digests.values()), self.patch_size])

    def verify(self, pictures: list[StoredPicture]) -> None:
        """Refuse these pictures' arrays or the patch index if damaged. Only files that have changed are read again."""
        refuse_damaged(damaged(self.truth_digests(pictures) | self.input_digests(pictures) | self.patch_digests()))

    def truth_digests(self, pictures: list[StoredPicture]) -> Digests:
        return {self.folder / "truth" / picture.file: picture.digest for picture in pictures}

    def input_digests(self, pictures: list[StoredPicture]) -> Digests:
        recorded = read_index(self.folder / "inputs/index.json").get("digests", {})
        names = [f"x{scale}/{picture.file}" for scale in self.task.scales for picture in pictures]
        return {self.folder / "inputs" / name: recorded.get(name) for name in names}

    def patch_digests(self) -> Digests:
        """Empty until the patches stage has run, which evaluation does not wait for."""
        index = self.folder / "patches/index.npy"
        return {index: read_index(index.with_name("summary.json")).get("digest")} if index.is_file() else {}

    def _map(self, name: str) -> np.ndarray:
        try:
            # A plain array slices several times faster than a np.memmap.
            return np.asarray(np.load(self.folder / name, mmap_mode="r"))
        except (FileNotFoundError, ValueError, EOFError):
            raise JdsrError(f"{self.folder / name}: missing or damaged; {MEND}") from None


def pixel_digest(pixels: np.ndarray) -> str:
    digest = hashlib.sha256(f"{pixels.shape[0]}x{pixels.shape[1]}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:16]


def array_digests(files: list[Path]) -> list[str]:
    return hash_files(files, array_digest, ".jdsr/array_digests.json")


def damaged(digests: Mapping[Path, str | None]) -> list[Path]:
    """The files that are missing, cannot be read, or differ from their recorded digests."""
    found = zip(digests, array_digests(list(digests)), strict=True)
    return [file for file, digest in found if digest == UNREADABLE or digests[file] not in (None, digest)]


def array_digest(file: Path) -> str:
    try:
        return pixel_digest(np.load(file, mmap_mode="r"))
    except (ValueError, EOFError, SyntaxError, TokenError):  # NumPy parses the header as Python
        return UNREADABLE


def refuse_damaged(files: list[Path]) -> None:
    if files:
        more = f", like {len(files) - 1:,} more of this dataset's files" if files[1:] else ""
        raise JdsrError(f"{files[0]}: missing or damaged{more}; run `dvc repro`, which mends it")


def fingerprint(pictures: list[StoredPicture]) -> str:
    """Equal for equal pixels, whatever their names or order."""
    return hash_value(sorted(picture.digest + (picture.input_digest or "") for picture in pictures))


@cache
def _open_array_limit() -> int:
    """Each mapped array holds a file descriptor, and the usual soft limit is far below a large dataset."""
    if sys.platform == "win32":  # where a mapping holds a handle, of which there are millions
        return MAX_OPEN_ARRAYS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * MAX_OPEN_ARRAYS if hard == resource.RLIM_INFINITY else min(4 * MAX_OPEN_ARRAYS, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted // 4
