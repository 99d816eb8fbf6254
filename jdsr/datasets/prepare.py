"""The ground truth of a dataset: which pictures are kept, and why the others are not."""

import sys
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jdsr.base.atomic import write_json
from jdsr.datasets.cache import DataRuntime, Mapper, link, on_cores, run_all
from jdsr.datasets.definition import PrepareSettings
from jdsr.datasets.download.downloads import Downloads
from jdsr.datasets.download.missing import download_missing, truth_jobs
from jdsr.datasets.leaks import find_leaks
from jdsr.datasets.probes import dump_probe, probe_parts, truth_parts
from jdsr.datasets.selection import Entry, Selection, local_file
from jdsr.datasets.store import FORMAT, StoredPicture, pixel_digest
from jdsr.datasets.survey import damaged_jpegs, some, with_16_bits
from jdsr.datasets.truth import cut_strip
from jdsr.datasets.truth_cache import (
    DAMAGED,
    RELEASED,
    Truth,
    TruthCache,
    describe_circumstances,
    make_truth,
    save_truth,
    verdict_key,
    whole_truths,
    with_thumbnail,
)
from jdsr.errors import JdsrError
from jdsr.files.read import printable

MAX_STRIPS = 100
MAX_LISTED = 20
DARK = 0.3  # of white: 14-bit values in a 16-bit file stay below this, even where halving overshoots


@dataclass(frozen=True)
class Kept:
    entry: Entry
    truth: Truth
    input: Truth | None = None  # of a captured pair


LeftOut = list[tuple[Entry, str]]


def prepare(
    fetched: Selection, settings: PrepareSettings, runtime: DataRuntime, output: Path, mapper: Mapper | None = None
) -> None:
    downloads, cache = Downloads(runtime), TruthCache(runtime)
    circumstances = describe_circumstances(fetched.entries, settings.model_dump())
    judged = _earlier_verdicts(fetched.entries, circumstances, downloads, cache)
    entries = [entry for entry in fetched.entries if entry not in judged]
    failures = _make_missing(entries, downloads, cache, mapper or on_cores(runtime.workers))
    kept, unusable = _filter(entries, failures, settings.min_side, cache)
    notes = [*fetched.notes, *_depth_notes(kept, fetched.sources)]
    kept, unusable = _pair_up(kept, unusable, judged)
    _check_share([entry for entry in fetched.entries if entry.role != "input"], unusable, settings.max_left_out)
    _show(unusable)
    kept, leaked = _drop_leaks(kept, settings.leak_similarity, cache)
    _show(leaked)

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
    about: dict[str, object] = {"notes": notes, "sources": fetched.sources, "prepare": settings.model_dump()}
    # With these, `select` can put the arrays into another machine's cache.
    probe = probe_parts((part for entry in fetched.entries for part in truth_parts(entry)), runtime)
    about |= {"circumstances": circumstances, "probe": dump_probe(probe)}
    earlier = [(entry, why) for entry, why in judged.items() if entry.role != "input"]
    left_out = sorted([*unusable, *leaked, *earlier], key=lambda item: (item[0].source, item[0].id))
    _write(output, kept, left_out, about)


def _earlier_verdicts(
    entries: list[Entry], circumstances: str, downloads: Downloads, cache: TruthCache
) -> dict[Entry, str]:
    """Pictures that a pulled dataset left out stay out, while this machine has nothing to judge them by."""
    absent = [e for e in entries if not (downloads.picture(e) if e.download else local_file(e).is_file())]
    reasons = {entry: why for entry in absent if (why := cache.verdicts(entry).get(verdict_key(entry, circumstances)))}
    found = cache.find(list(reasons))
    return {entry: reason for entry, reason in reasons.items() if entry not in found}


def _make_missing(entries: list[Entry], downloads: Downloads, cache: TruthCache, mapper: Mapper) -> dict[Path, str]:
    """Returns the reason for each array that could not be made."""
    for _ in range(2):  # once more for downloads that turn out to be damaged
        # DVC may have restored `fetch` from its cache, or the files may have been deleted since.
        download_missing(entries, downloads, cache)
        jobs = truth_jobs(entries, downloads, cache)
        print(f"Preparing {len(jobs):,} of {len(entries):,} pictures; the rest are cached", flush=True)
        reasons = run_all(mapper, make_truth, jobs, "prepare")
        if DAMAGED not in reasons:
            break
    return {job.array: reason for job, reason in zip(jobs, reasons, strict=True) if reason}


def _filter(
    entries: list[Entry], failures: dict[Path, str], min_side: int, cache: TruthCache
) -> tuple[list[Kept], LeftOut]:
    found, kept, left_out = cache.find(entries), [], []
    # 0.2.0 accepted damaged JPEGs, so the files behind its arrays are checked.
    released = [e for e in found if e.folder and found[e].array in [cache.array(e, name) for name in RELEASED]]
    broken = damaged_jpegs(released)
    for entry in entries:
        if entry in broken:
            left_out.append((entry, broken[entry]))
        elif not (truth := found.get(entry)):
            left_out.append((entry, failures[cache.arrays(entry)[0]]))
        elif min(truth.height, truth.width) < min_side and entry.role != "input":
            size = f"{truth.width}x{truth.height}{' once halved' if entry.halvings else ''}"
            left_out.append((entry, f"too small: {size}, and prepare.min_side is {min_side}"))
        else:
            kept.append(Kept(entry, truth))
    return kept, left_out


def _pair_up(kept: list[Kept], unusable: LeftOut, judged: dict[Entry, str]) -> tuple[list[Kept], LeftOut]:
    """Give each captured target its input. From here on a pair is one picture, and is left out as a whole."""
    inputs = {(each.entry.source, each.entry.id): each.truth for each in kept if each.entry.role == "input"}
    reasons = {(e.source, e.id): why for e, why in judged.items()}
    reasons |= {(e.source, e.id): f"its input {e.path}: {why}" for e, why in unusable if e.role == "input"}
    paired, left_out = [], [(entry, why) for entry, why in unusable if entry.role != "input"]
    for picture in kept:
        entry, key = picture.entry, (picture.entry.source, picture.entry.id)
        if entry.role == "target" and key not in inputs:
            left_out.append((entry, reasons[key]))
        elif entry.role != "input":
            paired.append(replace(picture, input=inputs.get(key)))
    return paired, left_out


def _depth_notes(kept: list[Kept], sources: dict[str, dict[str, Any]]) -> list[str]:
    """Name the 16-bit files of the user's that use only the bottom of their range."""
    own = [each for each in kept if each.entry.folder and sources.get(each.entry.source, {}).get("bits") != 16]
    names = defaultdict(list)
    for entry in with_16_bits([each.entry for each in own if _is_dark(each.truth)]):
        names[entry.source].append(printable(entry.path))
    notes = [
        f"{source}: of 16 bits but nearly black, as 10-, 12- or 14-bit values in such a file are: {some(ids)}; "
        f"set the `bits` of source '{source}' to their depth, or to 16 if they are simply dark"
        for source, ids in names.items()
    ]
    for note in notes:
        print(f"note: {note}")
    return notes


def _is_dark(truth: Truth) -> bool:
    return all(row.max() < DARK * np.iinfo(row.dtype).max for row in np.load(truth.array, mmap_mode="r"))


def _check_share(entries: list[Entry], unusable: LeftOut, limit: float) -> None:
    totals = Counter(entry.source for entry in entries)
    for source, count in Counter(entry.source for entry, _ in unusable).items():
        if count / totals[source] > limit:
            _show(unusable, len(unusable))  # there will be no summary to list them
            raise JdsrError(
                f"source '{source}': {count:,} of {totals[source]:,} pictures are unreadable or too small, "
                f"more than prepare.max_left_out ({limit:g}); mend or remove them, or raise that share"
            )


def _drop_leaks(pictures: list[Kept], similarity: float, cache: TruthCache) -> tuple[list[Kept], LeftOut]:
    draw, truths = partial(with_thumbnail, cache.generations("thumbnail")), list({p.truth for p in pictures})
    drawn = dict(zip(truths, run_all(on_cores(cache.runtime.workers), draw, truths, "thumbnails"), strict=True))
    train = [picture for picture in pictures if picture.entry.split == "train"]
    held_out = [picture for picture in pictures if picture.entry.split != "train"]
    leaks = find_leaks(
        [drawn[p.truth].thumbnail for p in train], [drawn[p.truth].thumbnail for p in held_out], similarity
    )
    # Equal pixels always count, even those of a picture without edges.
    digests = {picture.truth.digest: position for position, picture in enumerate(held_out)}
    leaks |= {row: digests[p.truth.digest] for row, p in enumerate(train) if p.truth.digest in digests}
    twins = {train[row].entry: held_out[position].entry for row, position in sorted(leaks.items())}
    left_out = [(entry, f"same picture as {twin.source}/{twin.id} ({twin.split})") for entry, twin in twins.items()]
    return [picture for picture in pictures if picture.entry not in twins], left_out


def _hold_out_strips(pictures: list[Kept], min_side: int) -> list[Kept]:
    """Validate a handful of photographs on their own edges. Lending a whole one would later change its split."""
    result = [picture for picture in pictures if picture.entry.split == "test"]
    train = [picture for picture in pictures if picture.entry.split == "train"]
    if len(train) <= MAX_STRIPS and not any(picture.input for picture in train):
        result += [part for picture in train for part in _cut_strip(picture, min_side)]
    if all(picture.entry.split != "valid" for picture in result):
        raise JdsrError("no picture is left for validation; add photographs, or a source with `split: valid`")
    return result


def _cut_strip(picture: Kept, min_side: int) -> list[Kept]:
    entry, truth = picture.entry, picture.truth
    pieces, parts = cut_strip(np.load(truth.array, mmap_mode="r"), min_side), []
    for part, pixels in zip((entry, replace(entry, id=f"{entry.id} (strip)", split="valid")), pieces, strict=False):
        array = truth.array.with_stem(f"{truth.array.stem}-{pixel_digest(pixels)}")
        parts.append(Kept(part, whole_truths([array]).get(array) or save_truth(array, pixels, truth.grey)))
    return parts or [picture]


def _show(left_out: LeftOut, most: int = MAX_LISTED) -> None:
    for entry, reason in left_out[:most]:
        print(f"left out {entry.source}/{entry.id}: {reason}", file=sys.stderr)
    if len(left_out) > most:
        print(f"left out {len(left_out) - most:,} more; the dataset's summary lists all", file=sys.stderr)


def _write(output: Path, pictures: list[Kept], left_out: LeftOut, about: dict[str, object]) -> None:
    def store(entry: Entry, truth: Truth, input: Truth | None = None) -> dict[str, object]:
        # With its input's digest, since one target may have been captured in several ways.
        file = f"{truth.digest}-{input.digest}.npy" if input else f"{truth.digest}.npy"
        link(truth.array, output / file)
        facts = (entry.id, entry.source, entry.split, file, truth.height, truth.width, truth.grey, truth.digest)
        stored = StoredPicture(*facts, input.digest if input else None)
        return {key: value for key, value in asdict(stored).items() if value is not None}

    inputs = [store(picture.entry, picture.input) for picture in pictures if picture.input]
    index = {
        "format": FORMAT,
        "pictures": [store(picture.entry, picture.truth, picture.input) for picture in pictures],
        **({"inputs": inputs} if inputs else {}),
        "left_out": [{"id": e.id, "source": e.source, "split": e.split, "reason": reason} for e, reason in left_out],
        **about,
    }
    write_json(output / "index.json", index)
