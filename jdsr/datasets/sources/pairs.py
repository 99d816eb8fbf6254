"""Captured pairs: a folder of inputs and a folder of targets, matched by name."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, model_validator

from jdsr.base.layout import in_workspace
from jdsr.datasets.selection import Entry, Selection
from jdsr.datasets.sources.local import LocalSource
from jdsr.errors import refuse_all

# As in 0001x4, baby_x4, baby_LRBI_x4, img_001_SRF_4_LR, Canon_001_LR4 and Canon_001_HR.
SUFFIX = re.compile(r"([_-](lr|lq|lrbi)[_-]?x?\d?|[_-](hr|hq|gt)|[_-]?x\d)$", re.IGNORECASE)


class PairsSource(LocalSource):
    kind: Literal["pairs"]
    inputs: str = Field(min_length=1)
    targets: str = Field(min_length=1)
    max_shift: float = Field(1, gt=0)  # between an input and its target, in the target's pixels

    @model_validator(mode="after")
    def _check_folders(self) -> Self:
        if self.halvings:
            raise ValueError("captured pairs are used as they are; remove halvings")
        inputs, targets = (in_workspace(folder).resolve() for folder in (self.inputs, self.targets))
        if inputs.is_relative_to(targets) or targets.is_relative_to(inputs):
            raise ValueError("inputs and targets must be two folders, neither inside the other; move the files apart")
        return self

    def select(self, name: str) -> Selection:
        """Two entries for each pair, both with the target's name and split."""
        inputs, targets = (self.entries_in(name, key) for key in ("inputs", "targets"))
        partners, faults = _match(inputs, targets)
        refuse_all(
            faults, f"source '{name}' needs one input for each target, of the same name; add, rename or remove these"
        )
        entries = []
        for target in targets:
            entries += [replace(target, role="target")]
            entries += [replace(partners[target], role="input", id=target.id, split=target.split)]
        return Selection(entries, self.notes_on(name, entries))


def _match(inputs: list[Entry], targets: list[Entry]) -> tuple[dict[Entry, Entry], list[str]]:
    """Each target's input, and what stands in the way. Whole names come first, since `box4` is not `bo` at x4."""
    whole, short = defaultdict(list), defaultdict(list)
    for target in targets:
        whole[_stem(target)].append(target)
        short[SUFFIX.sub("", _stem(target))].append(target)
    found, faults = defaultdict(list), []
    for entry in inputs:
        stems = (_stem(entry), SUFFIX.sub("", _stem(entry)))
        fitting = next((table[stem] for table in (whole, short) for stem in stems if stem in table), [])
        if len(fitting) != 1:
            faults.append(f"{_shown(entry)}: {_which(fitting, 'target')}")
        for target in fitting:
            found[target].append(entry)
    faults += [f"{_shown(target)}: {_which(found[target], 'input')}" for target in targets if len(found[target]) != 1]
    return {target: entries[0] for target, entries in found.items() if entries}, faults


def _stem(entry: Entry) -> str:
    return unicodedata.normalize("NFC", str(PurePosixPath(entry.id).with_suffix("")))


def _shown(entry: Entry) -> str:
    return str(PurePosixPath(str(entry.folder), entry.id))


def _which(partners: list[Entry], role: str) -> str:
    return f"has {len(partners)} {role}s, {' and '.join(map(_shown, partners))}" if partners else f"has no {role}"
