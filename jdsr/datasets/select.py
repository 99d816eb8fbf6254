"""The select stage: the pictures of a dataset's sources."""

from collections import Counter

from jdsr.datasets.definition import Sources
from jdsr.datasets.selection import Selection


def select(sources: Sources) -> Selection:
    # Sorted, because to DVC the order of keys is no change.
    parts = [sources[name].select(name) for name in sorted(sources)]
    selection = Selection(
        [entry for part in parts for entry in part.entries],
        [note for part in parts for note in part.notes],
        {name: sources[name].model_dump(mode="json") for name in sorted(sources)},
    )
    counts: Counter[str] = Counter()
    for entry in selection.entries:
        counts[entry.split] += entry.count
    print(f"Selected {counts['train']:,} training, {counts['valid']:,} validation and {counts['test']:,} test pictures")
    for note in selection.notes:
        print(f"note: {note}")
    return selection
