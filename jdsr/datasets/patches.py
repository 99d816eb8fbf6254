"""The index of training patches. They are never cut out: that would be one more copy of the data."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from jdsr.base.atomic import atomic_path, write_json
from jdsr.datasets.contact_sheet import write_contact_sheet
from jdsr.datasets.store import Dataset
from jdsr.datasets.summary import describe, summarise
from jdsr.errors import JdsrError
from jdsr.settings import Settings, suggest
from jdsr.task import Task

MAX_PATCHES = 200_000_000  # 2.4 GB of index


class PatchSettings(Settings):
    size: int = Field(96, ge=8, le=4096)  # in ground-truth pixels, as is the stride
    stride: int = Field(48, ge=1)
    repeat: dict[str, Annotated[int, Field(ge=1, le=100)]] = Field(default_factory=dict)  # to weigh these sources more

    def check_sources(self, names: Collection[str]) -> None:
        if name := min(self.repeat.keys() - set(names), default=None):
            raise ValueError(
                f"repeat names '{name}', which is no source of this dataset; {suggest(name, sorted(names))}"
            )

    def check_task(self, task: Task) -> None:
        multiple = int(np.lcm.reduce(task.scales)) * task.period
        if self.size % multiple:
            raise ValueError(
                f"size {self.size} does not shrink to whole pixels and CFA tiles; use a multiple of {multiple}"
            )
        if self.stride % task.scale:
            raise ValueError(f"stride {self.stride} falls between input pixels; use a multiple of {task.scale}")


def make_patches(folder: Path, settings: PatchSettings) -> None:
    dataset = Dataset(folder)
    try:
        settings.check_task(dataset.task)
    except ValueError as error:
        raise JdsrError(f"active.datasets.{folder.name}.patches: {error}") from None
    pictures = dataset.split("train")
    repeats = [settings.repeat.get(picture.source, 1) for picture in pictures]
    index = patch_index([(picture.height, picture.width) for picture in pictures], dataset.task, settings, repeats)
    with atomic_path(folder / "patches/index.npy") as partial:
        np.save(partial, index)
    summary = summarise(dataset, index, settings.size, settings.stride)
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
