"""The ground truth of a dataset: which pictures are kept, and why the others are not."""

import sys
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from jdsr.base.atomic import write_json
from jdsr.datasets.cache import DataRuntime, Mapper, link, on_cores
from jdsr.datasets.definition import PrepareSettings
from jdsr.datasets.download.downloads import Downloads
from jdsr.datasets.download.missing import download_missing
from jdsr.datasets.leaks import find_leaks
from jdsr.datasets.originals import make_missing_truth, truth_array
from jdsr.datasets.selection import Entry, Selection
from jdsr.datasets.store import FORMAT, StoredPicture
from jdsr.datasets.truth import Truth, cache_key, is_cached, load_truth, save_truth
from jdsr.errors import JdsrError

STRIP_SHARE = 0.2
MAX_STRIPS = 100
MAX_LISTED = 20


@dataclass(frozen=True)
class Kept:
    entry: Entry
    array: Path
    truth: Truth


LeftOut = list[tuple[Entry, str]]


def prepare(
    fetched: Selection, settings: PrepareSettings, runtime: DataRuntime, output: Path, mapper: Mapper | None = None
) -> None:
    downloads = Downloads(runtime)
    # DVC may have restored `fetch` from its cache, or the files may have been deleted since.
    download_missing(fetched.entries, downloads)
    failures = make_missing_truth(fetched.entries, downloads, mapper or on_cores(runtime.workers))
    kept, unusable = _filter(fetched.entries, failures, settings.min_side, runtime)
    _check_share(fetched.entries, unusable, settings.max_left_out)
    _show(unusable)
    kept, leaked = _drop_leaks(kept, settings.leak_similarity)
    _show(leaked)

    notes = list(fetched.notes)
    splits = {picture.entry.split for picture in kept}
    if "train" not in splits:
        raise JdsrError("no picture is left to train on; add photographs, or give a source `split: train`")
    if "valid" not in splits:
        kept = _hold_out_strips(kept, settings.min_side)
        notes.append(
            "no picture is in the validation split, so a strip of each training picture is held out instead; "
            "scores on such strips flatter the model, so add photographs, or a source with `split: valid`"
        )
        print(f"note: {notes[-1]}")
    _write(
        output, kept, unusable + leaked, {"notes": notes, "sources": fetched.sources, "prepare": settings.model_dump()}
    )


def _filter(
    entries: list[Entry], failures: dict[Path, str], min_side: int, runtime: DataRuntime
) -> tuple[list[Kept], LeftOut]:
    kept, left_out = [], []
    for entry in entries:
        array = truth_array(entry, runtime)
        if array in failures:
            left_out.append((entry, failures[array]))
            continue
        truth = load_truth(array)
        if min(truth.height, truth.width) < min_side:
            size = f"{truth.width}x{truth.height}{' once halved' if entry.halvings else ''}"
            left_out.append((entry, f"too small: {size}, and prepare.min_side is {min_side}"))
        else:
            kept.append(Kept(entry, array, truth))
    return kept, left_out


def _check_share(entries: list[Entry], unusable: LeftOut, limit: float) -> None:
    totals = Counter(entry.source for entry in entries)
    for source, count in Counter(entry.source for entry, _ in unusable).items():
        if count / totals[source] > limit:
            _show(unusable, len(unusable))  # there will be no summary to list them
            raise JdsrError(
                f"source '{source}': {count:,} of {totals[source]:,} pictures are unreadable or too small, "
                f"more than prepare.max_left_out ({limit:g}); mend or remove them, or raise that share"
            )


def _drop_leaks(pictures: list[Kept], similarity: float) -> tuple[list[Kept], LeftOut]:
    train = [picture for picture in pictures if picture.entry.split == "train"]
    held_out = [picture for picture in pictures if picture.entry.split != "train"]
    leaks = find_leaks([p.truth for p in train], [p.truth for p in held_out], similarity)
    twins = {train[row].entry: held_out[position].entry for row, position in sorted(leaks.items())}
    left_out = [(entry, f"same picture as {twin.source}/{twin.id} ({twin.split})") for entry, twin in twins.items()]
    return [picture for picture in pictures if picture.entry not in twins], left_out


def _hold_out_strips(pictures: list[Kept], min_side: int) -> list[Kept]:
    """Validate a handful of photographs on their own edges. Lending a whole one would later change its split."""
    result = [picture for picture in pictures if picture.entry.split == "test"]
    train = [picture for picture in pictures if picture.entry.split == "train"]
    if len(train) <= MAX_STRIPS:
        result += [part for picture in train for part in _cut_strip(picture, min_side)]
    if all(picture.entry.split != "valid" for picture in result):
        raise JdsrError("no picture is left for validation; add photographs, or a source with `split: valid`")
    return result


def _cut_strip(picture: Kept, min_side: int) -> list[Kept]:
    entry, truth = picture.entry, picture.truth
    length = max(truth.height, truth.width)
    cut = length - max(round(length * STRIP_SHARE), min_side)
    if cut < min_side:
        return [picture]
    axis = int(truth.width >= truth.height)
    pieces = np.split(np.load(picture.array, mmap_mode="r"), [cut], axis)
    parts = []
    for part, pixels in zip((entry, replace(entry, id=f"{entry.id} (strip)", split="valid")), pieces, strict=True):
        array = picture.array.with_stem(cache_key(picture.array.stem, axis, cut, part.split))
        if not is_cached(array):
            save_truth(array, pixels, truth.grey)
        parts.append(Kept(part, array, load_truth(array)))
    return parts


def _show(left_out: LeftOut, most: int = MAX_LISTED) -> None:
    for entry, reason in left_out[:most]:
        print(f"left out {entry.source}/{entry.id}: {reason}", file=sys.stderr)
    if len(left_out) > most:
        print(f"left out {len(left_out) - most:,} more; the dataset's summary lists all", file=sys.stderr)


def _write(output: Path, pictures: list[Kept], left_out: LeftOut, about: dict[str, object]) -> None:
    stored = []
    for picture in pictures:
        entry, truth = picture.entry, picture.truth
        file = f"{truth.digest}.npy"
        link(picture.array, output / file)
        stored.append(
            StoredPicture(
                entry.id, entry.source, entry.split, file, truth.height, truth.width, truth.grey, truth.digest
            )
        )
    index = {
        "format": FORMAT,
        "pictures": [asdict(picture) for picture in stored],
        "left_out": [{"id": e.id, "source": e.source, "split": e.split, "reason": reason} for e, reason in left_out],
        **about,
    }
    write_json(output / "index.json", index)
