"""The cache of ground truth: each array beside a small JSON file that says what it should hold."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_file, hash_value
from jdsr.datasets.cache import DataRuntime, save_array
from jdsr.datasets.file_hashes import UNREADABLE, recall
from jdsr.datasets.probes import generations, is_as_released, probe_parts, truth_parts
from jdsr.datasets.selection import Entry
from jdsr.datasets.store import damaged, pixel_digest
from jdsr.datasets.survey import parts_of
from jdsr.errors import JdsrError

# 0.2.0's generations: what was saved from its outputs, and its code's hash on Python 3.11 and on later ones.
RELEASED = ["0.2.0", "4b5846e8d87f3142", "8ae7fdfceab4296c"]
DAMAGED = "its download is damaged"


@dataclass(frozen=True)
class Truth:
    """A cached array, and what is known of it without opening it."""

    array: Path
    height: int
    width: int
    grey: bool
    digest: str
    thumbnail: str = ""  # for finding leaks
    thumbnail_by: str = RELEASED[0]  # the generation that drew it

    def write(self) -> None:
        write_json(self.array.with_suffix(".json"), {k: v for k, v in asdict(self).items() if k != "array"})


@dataclass(frozen=True)
class TruthJob:
    entry: Entry
    original: Path
    array: Path
    is_download: bool = False  # and not the user's file, so it may be deleted


class TruthCache:
    def __init__(self, runtime: DataRuntime) -> None:
        self.runtime, self.folder = runtime, runtime.folder("truth")
        self._generations: dict[tuple[str, ...], list[str]] = {}

    def generations(self, *parts: str) -> list[str]:
        """All that today's code agrees with. New work goes under the first."""
        if parts not in self._generations:
            probe = probe_parts(parts, self.runtime)
            names = generations("+".join(parts), probe, self.runtime)
            self._generations[parts] = names + RELEASED * is_as_released(probe)
        return self._generations[parts]

    def array(self, entry: Entry, generation: str) -> Path:
        """Named by content and recipe alone, so datasets and renamed files share it."""
        recipe = [entry.role] if entry.role else [float(entry.halvings), entry.step]
        return self.folder / f"{hash_value([generation, entry.sha256, *recipe])}.npy"

    def arrays(self, entry: Entry) -> list[Path]:
        return [self.array(entry, generation) for generation in self.generations(*truth_parts(entry))]

    def find(self, entries: list[Entry]) -> dict[Entry, Truth]:
        """Those that are cached and whole."""
        places = {entry: self.arrays(entry) for entry in entries}
        whole = whole_truths([array for arrays in places.values() for array in arrays])
        return {entry: whole[array] for entry, arrays in places.items() for array in arrays[::-1] if array in whole}

    def verdicts(self, entry: Entry) -> dict[str, str]:
        """Why pulled datasets left this picture out, by `verdict_key`. They came without its array."""
        return {key: why for array in self.arrays(entry) for key, why in recall(array.with_suffix(".out")).items()}


def verdict_key(entry: Entry, circumstances: str) -> str:
    return f"{circumstances} {entry.source}/{entry.id}"


def describe_circumstances(entries: list[Entry], prepare: dict[str, object]) -> str:
    """All that decides, beside the code, which pictures a dataset leaves out."""
    return hash_value([[(e.source, e.id, e.split, e.sha256, float(e.halvings), e.step) for e in entries], prepare])


def whole_truths(arrays: list[Path]) -> dict[Path, Truth]:
    truths = {}
    for array in arrays:
        if stored := recall(array.with_suffix(".json")):
            truths[array] = Truth(array, **stored)
    for array in damaged({array: truth.digest for array, truth in truths.items()}):
        del truths[array]
    return truths


def make_truth(job: TruthJob) -> str | None:
    """Fill the cache, or return why the picture is unusable. That is not cached, since the cause may pass."""
    # On use: SciPy is slow to import, and `select` decodes nothing.
    from jdsr.datasets.truth import TooSmall, as_captured, ground_truth

    entry, file = job.entry, job.original
    if entry.sha256 != UNREADABLE and not (file.is_file() and hash_file(file) == entry.sha256):
        if job.is_download:
            file.unlink(missing_ok=True)
            return DAMAGED
        cause = "changed" if file.is_file() else "gone"
        raise JdsrError(f"{file}: {cause} since it was selected; put it back, or run `dvc repro` to select anew")
    try:
        if entry.role:
            pixels, grey = as_captured(file, entry.role, parts_of(entry))
        else:
            pixels, grey = ground_truth(file, entry.halvings, entry.step, parts_of(entry))
    except (JdsrError, OSError, TooSmall) as error:
        # Outputs name no folder of this machine.
        return str(error).removeprefix(f"{file}: ").replace(str(file), file.name)
    except MemoryError:
        raise JdsrError(
            f"{file}: out of memory; lower runtime.data.workers, or take this picture out. What is done is kept"
        ) from None
    if entry.sha256 == UNREADABLE:
        return "could not be read when it was selected"
    save_truth(job.array, pixels, grey)
    return None


def save_truth(array: Path, pixels: np.ndarray, grey: bool) -> Truth:
    truth = Truth(array, pixels.shape[0], pixels.shape[1], grey, pixel_digest(pixels))
    save_array(array, pixels)
    truth.write()
    return truth


def with_thumbnail(drawn_by: list[str], truth: Truth) -> Truth:
    from jdsr.datasets.leaks import make_thumbnail

    if not truth.thumbnail or truth.thumbnail_by not in drawn_by:
        truth = replace(truth, thumbnail=make_thumbnail(np.load(truth.array, mmap_mode="r")), thumbnail_by=drawn_by[0])
        truth.write()
    return truth
