"""The small picture behind each network input. The CFA samples it later, because flips move the CFA's phase."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_value
from jdsr.base.probe import Probe
from jdsr.datasets.cache import DataRuntime, link, on_cores, run_all, save_array
from jdsr.datasets.captured import take_inputs
from jdsr.datasets.file_hashes import UNREADABLE, recall
from jdsr.datasets.probes import dump_probe, generations, probe_shrink
from jdsr.datasets.store import FORMAT, Dataset, StoredPicture, array_digest, damaged, pixel_digest, refuse_damaged
from jdsr.errors import JdsrError
from jdsr.task import Task

# Tasks that differ only in these share their arrays. The scale and the CFA's period enter the name on their own.
NOT_IN_NAME = {"cfa", "channels", "noise", "degradations", "scale", "extra_scales"}
# 0.2.0's generations: what was saved from its outputs, and its code's hash on Python 3.11 and on later ones.
RELEASED = ["0.2.0", "cd5cc97bc0715276", "df35be02b9a35ff3"]


class InputCache:
    """The small pictures of one task and scale, made by code with this probe. Each lies beside its digest."""

    def __init__(self, task: Task, scale: int, probe: Probe, runtime: DataRuntime) -> None:
        recipe = hash_value([task.model_dump(exclude=NOT_IN_NAME, exclude_defaults=True), task.period, scale])
        self.folder, self.generations = runtime.folder("inputs"), generations(f"shrink-{recipe}", probe, runtime)

    def arrays(self, picture: StoredPicture) -> list[Path]:
        """New work goes under the first."""
        return [self.folder / f"{hash_value([generation, picture.digest])}.npy" for generation in self.generations]

    def find(self, pictures: list[StoredPicture]) -> dict[StoredPicture, tuple[Path, str]]:
        """The array and digest of those that are cached and whole."""
        places = [(picture, array) for picture in pictures for array in self.arrays(picture)[::-1]]
        whole = {array: digest for _, array in places if (digest := recall(array.with_suffix(".json")).get("digest"))}
        for array in damaged(whole):
            del whole[array]
        return {picture: (array, whole[array]) for picture, array in places if array in whole}


@dataclass(frozen=True)
class ShrinkJob:
    truth: Path
    scale: int
    released: list[Path]


def make_inputs(folder: Path, task: Task, runtime: DataRuntime) -> None:
    dataset = Dataset(folder)
    _check_sizes(dataset.pictures, task)
    probes, digests = {}, take_inputs(dataset, task, runtime) if task.is_captured else {}
    for scale in () if task.is_captured else task.scales:
        probes[scale] = probe_shrink(task, scale, runtime)
        cache = InputCache(task, scale, probes[scale], runtime)
        found = cache.find(dataset.pictures)
        missing = [picture for picture in dataset.pictures if picture not in found]
        refuse_damaged(damaged(dataset.truth_digests(missing)))
        jobs = {
            cache.arrays(p)[0]: ShrinkJob(folder / "truth" / p.file, scale, released_inputs(task, scale, p, runtime))
            for p in missing
        }
        print(f"Shrinking {len(jobs):,} of {len(dataset.pictures):,} pictures by {scale}; the rest are cached")
        results = run_all(on_cores(runtime.workers), partial(_shrink, task), list(jobs.items()), "mosaic")
        made = {array: (array, digest) for array, digest in zip(jobs, results, strict=True)}
        for picture in dataset.pictures:
            name = f"x{scale}/{picture.file}"
            array, digests[name] = found.get(picture) or made[cache.arrays(picture)[0]]
            link(array, folder / "inputs" / name)
    index = {"format": FORMAT, "task": task.model_dump(mode="json"), "digests": digests}
    write_json(folder / "inputs/index.json", index | {"probes": {s: dump_probe(probes[s]) for s in probes}})


def released_inputs(task: Task, scale: int, picture: StoredPicture, runtime: DataRuntime) -> list[Path]:
    """Where 0.2.0 kept this small picture, with no digest."""
    settings = task.model_dump(include={"shrink", "step", "blur"}, mode="json")
    names = (hash_value([[code, settings, task.period], picture.digest, scale]) for code in RELEASED)
    return [runtime.folder("inputs") / f"{name}.npy" for name in names]


def record_digest(array: Path, digest: str) -> None:
    write_json(array.with_suffix(".json"), {"digest": digest})


def _check_sizes(pictures: list[StoredPicture], task: Task) -> None:
    least = max(task.scales) * task.period
    for picture in pictures:
        if min(picture.height, picture.width) < least:
            raise JdsrError(
                f"{picture.source}/{picture.id}: {picture.width}x{picture.height} is too small for this task; "
                f"set prepare.min_side to {least} or more"
            )


def _shrink(task: Task, work: tuple[Path, ShrinkJob]) -> str:
    array, job = work
    small = task.make_small(np.asarray(np.load(job.truth, mmap_mode="r")), job.scale)
    # An array without a digest stays if it is right: this machine may round otherwise, and models were trained on it.
    earlier = next((file for file in [array, *job.released] if _is_close(file, small)), None)
    if earlier is None:
        save_array(array, small)
    elif earlier != array:
        link(earlier, array)
    record_digest(array, digest := pixel_digest(np.load(array) if earlier else small))
    return digest


def _is_close(file: Path, small: np.ndarray) -> bool:
    if not file.is_file() or array_digest(file) == UNREADABLE or (stored := np.load(file)).shape != small.shape:
        return False
    difference = np.abs(stored.astype(np.int16) - small)
    return bool(difference.max() <= 2 and difference.mean() <= 0.01)
