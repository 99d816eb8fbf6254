"""The select stage. It also looks after what DVC cannot see: damage, and changes of behaviour."""

import io
import os
import tempfile
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

from jdsr.base.atomic import write_bytes
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import DatasetSettings, PrepareSettings, Sources, still
from jdsr.datasets.download.downloads import Downloads
from jdsr.datasets.probes import probe_parts, probe_patches, probe_shrink, truth_parts, write_stamp
from jdsr.datasets.selection import Absent, Selection, Source, local_file
from jdsr.datasets.truth_cache import TruthCache, describe_circumstances, verdict_key
from jdsr.datasets.upkeep import mend
from jdsr.errors import JdsrError


def select_dataset(folder: Path, settings: DatasetSettings, runtime: DataRuntime) -> None:
    mend(folder, runtime)
    _write_outputs(folder, settings, runtime)


def selection_stands(folder: Path, settings: DatasetSettings, runtime: DataRuntime) -> bool:
    """Mend the dataset, and tell whether the stage would leave its outputs as they are."""
    mend(folder, runtime)
    stored = _outputs(folder)
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()) as said:
        for name, content in stored.items():
            write_bytes(scratch / name, content)
        _write_outputs(Path(scratch), settings, runtime)
        stands = _outputs(Path(scratch)) == stored
    if stands:  # or else the stage will speak for itself
        print(f"{folder.name}: {said.getvalue()}", end="")
    return stands


def _outputs(folder: Path) -> dict[Path, bytes]:
    files = [*folder.glob("selection.json"), *folder.glob("stamps/*.json")]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def _write_outputs(folder: Path, settings: DatasetSettings, runtime: DataRuntime) -> None:
    path = folder / "selection.json"
    selection = select(settings.sources, Selection.read(path) if path.is_file() else None)
    _check_absent(selection, settings.prepare, runtime)
    selection.write(path)

    task, stamps = settings.task, folder / "stamps"
    parts = ["thumbnail", "rules", *(part for entry in selection.entries for part in truth_parts(entry))]
    write_stamp(stamps / "prepare.json", probe_parts(parts, runtime), settings.prepare)
    shrinks = [probe_shrink(task, scale, runtime) for scale in task.scales]
    write_stamp(stamps / "mosaic.json", {part: value for probe in shrinks for part, value in probe.items()}, task)
    write_stamp(stamps / "patches.json", probe_patches(task, settings.patches, runtime), task, settings.patches)


def select(sources: Sources, earlier: Selection | None = None) -> Selection:
    # Sorted, because to DVC the order of keys is no change.
    parts = [_select_or_recall(name, sources[name], earlier) for name in sorted(sources)]
    selection = Selection(
        [entry for part in parts for entry in part.entries],
        [note for part in parts for note in part.notes],
        {name: sources[name].model_dump(mode="json") for name in sorted(sources)},
    )
    counts: Counter[str] = Counter()
    for entry in selection.entries:
        counts[entry.split] += entry.count * (entry.role != "input")
    print(f"Selected {counts['train']:,} training, {counts['valid']:,} validation and {counts['test']:,} test pictures")
    for note in selection.notes:
        print(f"note: {note}")
    return selection


def _select_or_recall(name: str, source: Source, earlier: Selection | None) -> Selection:
    try:
        return source.select(name)
    except Absent as absent:
        entries = [entry for entry in earlier.entries if entry.source == name] if earlier else []
        if not earlier or not entries:
            raise JdsrError(f"{absent}. In a clone, `dvc pull` may bring the prepared pictures instead") from None
        if not still(earlier.sources.get(name, {}), source) or not source.could_give(entries):
            raise JdsrError(f"{absent}. To go on from the prepared data, undo the change to that source") from None
        print(f"note: source '{name}' is not on this machine; going on from its {len(entries):,} prepared pictures")
        return Selection(entries, [note for note in earlier.notes if note.startswith(f"{name}: ")])


def _check_absent(selection: Selection, prepare: PrepareSettings, runtime: DataRuntime) -> None:
    """Stop before DVC deletes ground truth that this machine could not make again."""
    absent = [entry for entry in selection.entries if entry.folder and not os.path.lexists(local_file(entry))]
    if not absent:
        return
    cache = TruthCache(runtime)
    circumstances = describe_circumstances(Downloads(runtime).known(selection.entries), prepare.model_dump())
    found = cache.find(absent)
    if lost := [e for e in absent if e not in found and verdict_key(e, circumstances) not in cache.verdicts(e)]:
        raise JdsrError(
            f"{lost[0].folder}: needed to prepare {lost[0].id} again ({len(lost):,} pictures in all), since an array "
            "is missing, or the settings or the reader have changed; bring the photographs here, undo the change, "
            "or run `dvc pull`"
        )
