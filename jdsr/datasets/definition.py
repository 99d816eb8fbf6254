"""A dataset as params.yaml defines it. `jdsr train` reads this too, so it imports no decoder and no network library."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from jdsr.base.layout import dataset_folder
from jdsr.datasets.selection import Source
from jdsr.datasets.sources.local import FolderSource, SampleSource
from jdsr.datasets.sources.pairs import PairsSource
from jdsr.datasets.sources.published import PublishedSource
from jdsr.datasets.sources.raise_photos import RaiseSource
from jdsr.datasets.store import Dataset, fingerprint, read_index
from jdsr.errors import JdsrError
from jdsr.settings import Params, Settings, suggest
from jdsr.task import Task

KINDS: dict[str, type[Source]] = {
    "folder": FolderSource,
    "pairs": PairsSource,
    "published": PublishedSource,
    "raise": RaiseSource,
    "scikit-image": SampleSource,
}
RESERVED_TEST_NAMES = ("valid", "demonstration")  # metrics.json lists these beside the test sources


def _of_its_kind(value: Any) -> Source:
    # Not a tagged union: pydantic would put the tag into the dotted path of every message.
    if isinstance(value, Source):
        return value
    if not isinstance(value, Mapping) or "kind" not in value:
        raise ValueError(f"needs a `kind`, as in {{kind: folder, path: photos}}; the kinds are {', '.join(KINDS)}")
    if str(value["kind"]) not in KINDS:
        raise ValueError(f"unknown kind '{value['kind']}'; {suggest(value['kind'], list(KINDS))}")
    return KINDS[value["kind"]].model_validate(value)


def _check_names(sources: dict[str, Source]) -> dict[str, Source]:
    if not sources:
        raise ValueError("is empty; add a source, as in `mine: {kind: folder, path: photos}`")
    for name, source in sources.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise ValueError(f"'{name}' cannot name a source; use only letters, digits, _ and -")
        if name in RESERVED_TEST_NAMES and getattr(source, "split", None) not in ("train", "valid"):
            raise ValueError(f"'{name}' cannot name a source with test pictures; rename it")
    return sources


Sources = Annotated[
    dict[str, Annotated[SerializeAsAny[Source], BeforeValidator(_of_its_kind)]], AfterValidator(_check_names)
]


class PrepareSettings(Settings):
    min_side: int = Field(64, ge=16)  # of the ground truth
    max_left_out: float = Field(0.25, ge=0, le=1)  # the share of any one source that may be unreadable or too small
    leak_similarity: float = Field(0.5, ge=0.3, le=1)  # from here on, two pictures count as the same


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


class DatasetSettings(Settings):
    sources: Sources
    prepare: PrepareSettings = PrepareSettings()
    task: Task
    patches: PatchSettings

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        are_pairs = {isinstance(source, PairsSource) for source in self.sources.values()}
        if len(are_pairs) > 1:
            raise ValueError("mixes captured pairs with pictures to shrink; give each kind a dataset of its own")
        if are_pairs == {True} and not self.task.is_captured:
            raise ValueError("the inputs of pairs are read, and not shrunk; set task.shrink to captured")
        if are_pairs == {False} and self.task.is_captured:
            raise ValueError("`shrink: captured` needs sources of kind pairs; use those, or set task.shrink to bicubic")
        return self


def read_dataset(params: Params, name: str) -> DatasetSettings:
    return params.get(DatasetSettings, f"active.datasets.{name}")


def check_current(params: Params, name: str) -> None:
    """Refuse data that was made from other settings than params.yaml has now."""
    now, dataset = read_dataset(params, name), Dataset(dataset_folder(name))
    truth, summary = (read_index(dataset.folder / file) for file in ("truth/index.json", "patches/summary.json"))
    # Of its sources, format 1 has only the names.
    sources = truth.get("sources") or {picture["source"]: {} for picture in truth["pictures"] + truth["left_out"]}
    patches = {"size": summary["patch_size"]} | {key: summary[key] for key in ("stride", "repeat") if key in summary}
    unchanged = {
        "sources": sources.keys() == now.sources.keys() and all(still(sources[n], now.sources[n]) for n in sources),
        "prepare": still(truth.get("prepare", {}), now.prepare),
        "task": dataset.task == now.task,
        "patches": still(patches, now.patches),
    }
    if changed := [f"active.datasets.{name}.{key}" for key, same in unchanged.items() if not same]:
        raise JdsrError(
            f"{dataset.folder}: made before {' and '.join(changed)} changed in params.yaml; "
            f"run `dvc repro patches@{name}` to make it again"
        )
    if (summary["fingerprint"], summary["task"]) != (fingerprint(dataset.pictures), dataset.task.describe()):
        raise JdsrError(f"{dataset.folder}: only some of its stages have run again; run `dvc repro patches@{name}`")


def still(recorded: dict[str, Any], settings: Settings) -> bool:
    """Whether every recorded value is still set. A key that a later release added says nothing."""
    return recorded.items() <= settings.model_dump(mode="json").items()
