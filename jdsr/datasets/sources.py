"""The `sources` of a dataset, and the selection of their pictures."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, SerializeAsAny

from jdsr.datasets.kinds.base import Source
from jdsr.datasets.kinds.folder import FolderSource
from jdsr.datasets.kinds.published import PublishedSource
from jdsr.datasets.kinds.raise_photos import RaiseSource
from jdsr.datasets.kinds.samples import SampleSource
from jdsr.datasets.selection import Selection
from jdsr.settings import suggest

KINDS: dict[str, type[Source]] = {
    "folder": FolderSource,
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


def select(sources: Sources) -> Selection:
    # Sorted, because to DVC the order of keys is no change.
    parts = [sources[name].select(name) for name in sorted(sources)]
    selection = Selection([e for part in parts for e in part.entries], [note for part in parts for note in part.notes])
    counts: Counter[str] = Counter()
    for entry in selection.entries:
        counts[entry.split] += entry.count
    print(f"Selected {counts['train']:,} training, {counts['valid']:,} validation and {counts['test']:,} test pictures")
    for note in selection.notes:
        print(f"note: {note}")
    return selection
