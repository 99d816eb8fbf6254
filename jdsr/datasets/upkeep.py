"""Keeping the cache and the datasets in step: each mends the other, and what no dataset uses can go."""

import os
import re
import time
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from jdsr.base.atomic import write_json
from jdsr.base.dvc_cache import discard_damaged
from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import in_workspace
from jdsr.datasets.cache import DataRuntime, link
from jdsr.datasets.definition import PrepareSettings
from jdsr.datasets.download.downloads import Downloads
from jdsr.datasets.file_hashes import recall
from jdsr.datasets.mosaic import InputCache, record_digest, released_inputs
from jdsr.datasets.probes import generations, load_probe, of_parts, truth_parts
from jdsr.datasets.selection import Entry, Selection
from jdsr.datasets.store import Dataset, StoredPicture, damaged, read_index
from jdsr.datasets.truth_cache import (
    RELEASED,
    Truth,
    TruthCache,
    describe_circumstances,
    save_truth,
    verdict_key,
    whole_truths,
)

INDEXES = ("selection.json", "fetched.json", "stamps/*.json", "*/index.json", "patches/summary.json")
IN_WORK_SECONDS = 3600  # a younger partial file may belong to a running stage


def mend(folder: Path, runtime: DataRuntime) -> None:
    """Discard a dataset's damaged files, so that their stages run again, and put the others into the cache.

    DVC deletes outputs before it runs their stage. In a clone they may be the only copy of the pictures.
    """
    _sign_in(runtime)
    discard_damaged([file for pattern in INDEXES for file in folder.glob(pattern) if not recall(file)])
    fetched = _selected(folder / "fetched.json")
    Downloads(runtime).learn(fetched)
    if not (folder / "truth/index.json").is_file():
        return
    dataset = Dataset(folder)
    has_inputs = (folder / "inputs/index.json").is_file()
    digests = dataset.truth_digests(dataset.pictures + dataset.captured)
    digests |= dataset.input_digests(dataset.pictures) if has_inputs else {}
    digests |= dataset.patch_digests() if (folder / "patches/summary.json").is_file() else {}
    if broken := [file for file in damaged(digests) if file.is_file()]:
        print(f"{broken[0]}: damaged, so it is made again ({len(broken):,} such files in all)")
        discard_damaged(broken)
    _save_truth(dataset, fetched, TruthCache(runtime))
    if has_inputs and not dataset.task.is_captured:
        _save_inputs(dataset, runtime)


def unused_files(runtime: DataRuntime) -> list[Path]:
    """The cache's files that no dataset uses, of any profile or of any project that shares the cache."""
    projects = {in_workspace(".")}
    for file in sorted(runtime.folder("projects").glob("[!.]*.json")):
        project = in_workspace(runtime.cache) / recall(file).get("folder", "unknown")
        if not project.is_dir():
            print(f"note: the data cache is spared, since {project} uses it too; if that is gone, delete {file}")
            return []
        projects.add(project)
    folders = [file.parent for project in projects for file in project.glob("data/*/selection.json")]
    arrays = {array for folder in folders for array in _arrays_in_use(folder, runtime)}
    digests = {digest for folder in folders for digest in _digests_in_use(folder)}
    selected = [(folder, entry) for folder in folders for entry in _selected(folder / "selection.json")]
    downloads = {entry.download.name for _, entry in selected if entry.download}
    # A `folder` source may point at what an archive left in the cache.
    sources = {(folder.parents[1] / Path(e.folder).expanduser()).resolve() for folder, e in selected if e.folder}

    def is_unused(part: str, file: Path) -> bool:
        name = file.relative_to(runtime.folder(part))
        if file.name.startswith(".partial-"):
            return time.time() - file.stat().st_mtime > IN_WORK_SECONDS
        if part == "downloads":  # COLLECTION/NAME.SUFFIX, and whatever adds to that name
            is_ours = (runtime.folder("checksums") / name.parts[0]).is_dir()
            download = ".".join(name.as_posix().split(".")[:2])
            return is_ours and download not in downloads and sources.isdisjoint(file.parents)
        if not re.fullmatch(r"[0-9a-f-]{16,33}\.(npy|json|out)", str(name)):
            return False
        return file.with_suffix(".npy") not in arrays and recall(file.with_suffix(".json")).get("digest") not in digests

    files = [(part, file) for part in ("downloads", "truth", "inputs") for file in runtime.folder(part).rglob("*")]
    return sorted(file for part, file in files if file.is_file() and is_unused(part, file))


def _sign_in(runtime: DataRuntime) -> None:
    """Tell `unused_files` in other projects that this one uses the cache."""
    cache, project = in_workspace(runtime.cache), in_workspace(".")
    folder = os.path.relpath(project, cache) if cache.is_relative_to(project) else str(project)  # it may move
    if not recall(file := runtime.folder("projects") / f"{hash_value(folder)}.json"):
        write_json(file, {"folder": folder})


def _selected(path: Path) -> list[Entry]:
    return Selection.read(path).entries if path.is_file() else []


def _save_truth(dataset: Dataset, entries: list[Entry], cache: TruthCache) -> None:
    index = read_index(dataset.folder / "truth/index.json")
    is_released = index["format"] == 1
    prepare = _released_settings(dataset.folder) if is_released else index["prepare"]
    circumstances = describe_circumstances(entries, prepare or {})
    if prepare is None or index.get("circumstances", circumstances) != circumstances:
        return  # `fetch` has run since, so its list is not of these pictures
    probe = load_probe(index.get("probe", {}))
    made_by = {
        parts: RELEASED if is_released else generations("+".join(parts), of_parts(probe, parts), cache.runtime)
        for parts in {truth_parts(entry) for entry in entries}
    }
    places = {entry: cache.array(entry, made_by[truth_parts(entry)][0]) for entry in entries}
    found = cache.find(entries)
    outdated = whole_truths([array for entry, array in places.items() if entry not in found])
    pictures = {(picture.source, picture.id): picture for picture in dataset.pictures}
    inputs = {(picture.source, picture.id): picture for picture in dataset.captured}
    reasons = {(item["source"], item["id"]): item["reason"] for item in index["left_out"]}
    for entry, array in places.items():
        stored = inputs if entry.role == "input" else pictures
        pieces = [piece for id in (entry.id, f"{entry.id} (strip)") if (piece := stored.get((entry.source, id)))]
        cached = found.get(entry) or outdated.get(array)
        if not pieces and not cached:
            file, key = array.with_suffix(".out"), verdict_key(entry, circumstances)
            if key not in (verdicts := recall(file)):
                write_json(file, verdicts | {key: reasons[entry.source, entry.id]})
        elif pieces and (not cached or (len(pieces) == 1 and cached.digest != pieces[0].digest)):
            _save_picture(dataset, pieces, array)


def _save_picture(dataset: Dataset, pieces: list[StoredPicture], array: Path) -> None:
    first, files = pieces[0], list(dataset.truth_digests(pieces))
    if not all(file.is_file() for file in files):
        return
    if len(pieces) == 1:
        link(files[0], array)
        Truth(array, first.height, first.width, first.grey, first.digest).write()
    else:  # a validation strip was cut off the longer side
        across = first.height == pieces[1].height and first.width + pieces[1].width >= first.height
        save_truth(array, np.concatenate([np.load(file) for file in files], int(across)), first.grey)


def _released_settings(folder: Path) -> dict[str, Any] | None:
    """0.2.0 left the `prepare` settings only in dvc.lock, which also tells whether fetched.json is the one it read."""
    fetched, lock = folder / "fetched.json", Path("dvc.lock")
    if not (fetched.is_file() and lock.is_file()):
        return None
    stage = YAML(typ="safe").load(lock)["stages"].get(f"prepare@{folder.name}", {})
    if hash_file(fetched, "md5") not in [dependency.get("md5") for dependency in stage.get("deps", [])]:
        return None
    settings = stage.get("params", {}).get("params.yaml", {}).get(f"active.datasets.{folder.name}.prepare", {})
    return PrepareSettings(**settings).model_dump()


def _save_inputs(dataset: Dataset, runtime: DataRuntime) -> None:
    index = read_index(dataset.folder / "inputs/index.json")
    for scale in dataset.task.scales:
        names = {picture: f"x{scale}/{picture.file}" for picture in dataset.pictures}
        files = {p: file for p, name in names.items() if (file := dataset.folder / "inputs" / name).is_file()}
        if index["format"] == 1:
            for picture, file in files.items():
                if not (array := released_inputs(dataset.task, scale, picture, runtime)[0]).is_file():
                    link(file, array)
            continue
        cache = InputCache(dataset.task, scale, load_probe(index["probes"][str(scale)]), runtime)
        found = {picture: digest for picture, (_, digest) in cache.find(list(files)).items()}
        for picture, file in files.items():
            if found.get(picture) != (digest := index["digests"][names[picture]]):
                link(file, cache.arrays(picture)[0])
                record_digest(cache.arrays(picture)[0], digest)


def _digests_in_use(folder: Path) -> set[str]:
    index = recall(folder / "truth/index.json")
    truth = {picture["digest"] for picture in index.get("pictures", []) + index.get("inputs", [])}
    return truth | set(recall(folder / "inputs/index.json").get("digests", {}).values())


def _arrays_in_use(folder: Path, runtime: DataRuntime) -> set[Path]:
    """Those that no digest in the dataset names. Any generation counts: another project's code may differ."""
    cache, dataset = TruthCache(runtime), Dataset(folder)
    pictures = dataset.pictures if recall(folder / "truth/index.json") else []
    stored = {(picture.source, picture.id) for picture in pictures}
    entries = Downloads(runtime).known(_selected(folder / "selection.json")) + _selected(folder / "fetched.json")
    names = RELEASED + [file.stem for file in runtime.folder("generations").glob("*/*.json")]
    arrays = {
        cache.array(entry, name)
        for entry in set(entries)
        if entry.download or (entry.source, entry.id) not in stored or (entry.source, f"{entry.id} (strip)") in stored
        for name in names
    }
    if recall(folder / "inputs/index.json").get("format") == 1:
        task = dataset.task
        arrays |= {a for scale in task.scales for p in pictures for a in released_inputs(task, scale, p, runtime)}
    return arrays
