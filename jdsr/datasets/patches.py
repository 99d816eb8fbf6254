"""The index of training patches. They are never cut out: that would be one more copy of the data."""

from pathlib import Path
from typing import Any, get_args

import numpy as np
from PIL import Image

from jdsr.base.atomic import atomic_path, write_json
from jdsr.datasets.cache import save_array
from jdsr.datasets.definition import PatchSettings
from jdsr.datasets.store import FORMAT, Dataset, Split, StoredPicture, fingerprint, pixel_digest, read_index
from jdsr.errors import JdsrError
from jdsr.imaging.colour import to_uint8
from jdsr.task import Task

MAX_PATCHES = 200_000_000  # 2.4 GB of index
COLUMNS, ROWS = 4, 6  # of the contact sheet
MAX_SIDE = 256  # of a larger patch, only the corner is shown
GAP = 4


def make_patches(folder: Path, settings: PatchSettings) -> None:
    dataset = Dataset(folder)
    try:
        settings.check_task(dataset.task)
    except ValueError as error:
        raise JdsrError(f"active.datasets.{folder.name}.patches: {error}") from None
    pictures = dataset.split("train")
    repeats = [settings.repeat.get(picture.source, 1) for picture in pictures]
    index = patch_index([(picture.height, picture.width) for picture in pictures], dataset.task, settings, repeats)
    save_array(folder / "patches/index.npy", index)
    summary = summarise(dataset, index, settings.size, settings.stride)
    summary |= {"repeat": settings.repeat, "digest": pixel_digest(index)}
    write_contact_sheet(folder / "patches/contact_sheet.png", dataset, index, settings.size)
    write_json(folder / "patches/summary.json", summary)
    print(describe(summary))


def patch_index(
    shapes: list[tuple[int, int]], task: Task, settings: PatchSettings, repeats: list[int] | int = 1
) -> np.ndarray:
    """Rows of (picture, top, left), on a grid over the part of each picture that every scale's input covers."""
    sides = np.array(shapes)
    covered = np.min([sides - sides % (scale * task.period) for scale in task.scales], axis=0)
    grids = np.maximum((covered - settings.size) // settings.stride + 1, 0)
    counts = grids.prod(axis=1) * repeats
    total = int(counts.sum())
    if not total:
        raise JdsrError(
            f"no training picture holds a patch of {settings.size} pixels (the largest would hold "
            f"{covered.min(axis=1).max()}); lower patches.size, or the source's halvings"
        )
    if total > MAX_PATCHES:
        raise JdsrError(f"{total:,} patches are more than the limit of {MAX_PATCHES:,}; raise patches.stride")
    index = np.empty((total, 3), np.int32)
    for picture, rows in enumerate(np.split(index, counts.cumsum()[:-1])):
        rows[:, 0] = picture
        rows[:, 1:] = np.resize(np.indices(grids[picture]).reshape(2, -1).T, (len(rows), 2)) * settings.stride
    return index


def summarise(dataset: Dataset, index: np.ndarray, patch_size: int, stride: int) -> dict[str, Any]:
    truth = read_index(dataset.folder / "truth/index.json")
    notes = truth["notes"]
    barren = len(dataset.split("train")) - np.count_nonzero(np.bincount(index[:, 0]))
    if barren:
        notes.append(f"{barren:,} of the training pictures are smaller than a patch and give none")
    sources = sorted({picture.source for picture in dataset.pictures})
    return {
        "format": FORMAT,
        "task": dataset.task.describe(),
        "patch_size": patch_size,
        "stride": stride,
        "patches": len(index),
        "pictures": _counts(dataset.pictures),
        "sources": {name: _counts([p for p in dataset.pictures if p.source == name]) for name in sources},
        "megapixels": round(sum(picture.height * picture.width for picture in dataset.pictures) / 1e6, 2),
        "fingerprint": fingerprint(dataset.pictures),
        "fingerprints": {split: fingerprint(dataset.split(split)) for split in get_args(Split)},
        "left_out": truth["left_out"],
        "notes": notes,
    }


def describe(summary: dict[str, Any]) -> str:
    pictures = ", ".join(f"{count:,} {split}" for split, count in summary["pictures"].items())
    headline = (
        f"{summary['patches']:,} patches of {summary['patch_size']} pixels; pictures: {pictures}, "
        f"{len(summary['left_out']):,} left out; fingerprint {summary['fingerprint']}"
    )
    return "\n".join([headline, *(f"note: {note}" for note in summary["notes"])])


def _counts(pictures: list[StoredPicture]) -> dict[str, int]:
    return {split: sum(picture.split == split for picture in pictures) for split in get_args(Split)}


def write_contact_sheet(path: Path, dataset: Dataset, index: np.ndarray, patch_size: int) -> None:
    """Inputs beside their targets, where a wrong shrink, phase or colour shows at a glance."""
    task, pictures = dataset.task, dataset.split("train")
    random, chain = np.random.default_rng(0), dataset.chain(task.scale)
    chosen = index[np.sort(random.choice(len(index), min(COLUMNS * ROWS, len(index)), replace=False))]
    small_side = min(patch_size, MAX_SIDE) // task.scale
    side = small_side * task.scale
    across, down = 2 * side + 4 * GAP, side + 3 * GAP
    sheet = np.full((-(-len(chosen) // COLUMNS) * down, COLUMNS * across, 3), 255, np.uint8)
    for number, (picture, top, left) in enumerate(chosen):
        top, left = (start // task.scale // task.period * task.period for start in (top, left))  # in the CFA's phase
        small, truth = dataset.window(pictures[picture], task.scale, top, left, small_side, small_side, chain.margin)
        small, truth = chain(small, truth, random, chain.margin)
        observed = task.observe(small, random)
        given = _visible(observed, task).repeat(task.scale, axis=0).repeat(task.scale, axis=1)
        target = task.network_channels(truth)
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
