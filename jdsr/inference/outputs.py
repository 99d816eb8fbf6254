"""Which file each input becomes, and the promise that no original is overwritten, nor anything else unasked."""

import itertools
import os
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jdsr.errors import JdsrError
from jdsr.files.read import JUNK_FOLDERS, find_pictures, is_raw
from jdsr.files.write import DEVELOP, EITHER_COMMAND, FORMATS, format_of, made_by

NAMES_IN_A_NOTE = 5
NO_PICTURES = frozenset(
    {".xmp", ".pp3", ".dop", ".aae", ".txt", ".md", ".json", ".csv", ".yaml", ".toml", ".lock", ".py", ".ini", ".db"}
)
SOFTWARE_MARKS = frozenset({"dvc.yaml", "pyvenv.cfg", "conda-meta"})


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    refusal: str | None = None  # why it must not be done


@dataclass(frozen=True, eq=False)
class Result:
    pixels: np.ndarray  # upright HWC
    write: Callable[[Path], None]
    notes: tuple[str, ...] = ()  # what the user should hear of its source


def output_kind(path: Path) -> str:
    return "dng" if path.suffix.lower() == ".dng" else format_of(path)


def check_output(output: Path, source: Path | None, overwrite: bool) -> None:
    """For one output that the user named."""
    if refusal := _named_refusal(output, source, overwrite):
        raise JdsrError(refusal)


def plan_jobs(
    inputs: list[Path],
    out: str,
    command: str,
    wanted: Callable[[Path], bool],
    kind: str | None,
    default_kind: str,
    overwrite: bool,
) -> list[Job]:
    """`wanted` picks among a folder's pictures and other files, and `kind` is the format that the user asked for."""
    target = Path(out)
    if len(inputs) == 1 and not inputs[0].is_dir() and not target.is_dir() and not out.endswith(("/", "\\")):
        if not target.suffix:
            target = target.with_suffix(f".{kind or default_kind}")
        if kind not in (None, output_kind(target)):
            raise JdsrError(f"{target}: the name does not match --format {kind}; change one, or leave out --format")
        return [Job(inputs[0], target, _named_refusal(target, inputs[0], overwrite))]
    if target.is_file() or (target.suffix.lower() in (*FORMATS, ".dng") and not target.exists()):
        raise JdsrError(f"{target}: names a file, but a folder or several files go into a folder; give -o a folder")

    listed = {given: find_pictures(given) for given in inputs if given.is_dir()}
    found: dict[Path, tuple[Path, Path]] = {}  # each source once, with its path under the folder that it was found in
    for given in inputs:
        if given in listed:
            for path in _choose(given, _wanted_files(given, listed[given], wanted, command), target, command):
                found.setdefault(path.resolve(), (path, path.relative_to(given)))
        else:
            found.setdefault(given.resolve(), (given, Path(given.name)))
    outputs = _name_outputs(dict(found.values()), target, kind or default_kind)

    sources = {_identity(source) for source in outputs}
    # Links lead out of a folder, so each picture's own folder counts too.
    folders = {_identity(path.parent) for path in itertools.chain(outputs, *listed.values())}
    linked = {_identity(path) for path in itertools.chain(*listed.values())}
    trees = {_identity(given) for given in listed}

    def is_being_read(output: Path) -> bool:
        inside = any(_identity(parent) in trees for parent in output.resolve().parents)
        return inside or _identity(output.parent) in folders or _identity(output) in linked

    return [
        Job(source, output, _refusal(output, sources, output.exists() and is_being_read(output), overwrite))
        for source, output in outputs.items()
    ]


def _wanted_files(folder: Path, pictures: list[Path], wanted: Callable[[Path], bool], command: str) -> list[Path]:
    """All others that may be pictures are named, but for the command's own results."""
    others = _other_files(folder, pictures)
    # Only `develop` reads files that are no pictures by their names: dumps.
    taken = set(filter(wanted, pictures + others if command == DEVELOP else pictures))
    left = [path for path in pictures if path not in taken and _maker(path) != command]
    _note(left, "these options are for another kind of file", "see --help")
    _note([path for path in others if path not in taken], "not known as pictures by their names")
    return sorted(taken)


def _other_files(folder: Path, pictures: list[Path]) -> list[Path]:
    """In the folders that hold pictures, and in those below that hold no project or environment."""
    parents = {path.parent for path in pictures}
    for parent, folders, names in os.walk(folder):
        parents.add(Path(parent))
        is_software = not SOFTWARE_MARKS.isdisjoint(folders + names)
        folders[:] = [name for name in folders if not is_software and name[0] != "." and name not in JUNK_FOLDERS]
    files = {path for parent in parents for path in parent.glob("[!.]*") if path.suffix.lower() not in NO_PICTURES}
    return sorted(path for path in files - set(pictures) if path.is_file())


def _maker(path: Path) -> str | None:
    return None if is_raw(path) and path.suffix.lower() != ".dng" else made_by(path)


def _choose(folder: Path, pictures: list[Path], target: Path, command: str) -> list[Path]:
    """A folder's pictures, less earlier results and all that lies in an output folder within it."""
    target, nested = target.resolve(), folder.resolve() in target.resolve().parents
    chosen: list[Path] = []
    results: list[Path] = []
    among_results: list[Path] = []
    for path in pictures:
        maker, in_target = _maker(path), path.resolve().is_relative_to(target)
        if nested and in_target:
            (results if maker else among_results).append(path)
        # The other command's results are inputs: what was developed may be upscaled.
        elif maker == command or (maker == EITHER_COMMAND and target == folder.resolve()):
            results.append(path)
        else:
            chosen.append(path)
    if not chosen:  # results alone, on their way to another folder, can only be meant as inputs
        chosen = [path for path in results if not path.resolve().is_relative_to(target)]
        results = [path for path in results if path.resolve().is_relative_to(target)]
    _note(results, "made by jdsr")
    _note(among_results, "in the output folder, though not known as jdsr's results")
    if not chosen:
        raise JdsrError(f"{folder}: holds no file for this command; check the folder, and --help for what it takes")
    return chosen


def _note(passed_over: list[Path], reason: str, advice: str = "name a file to have it read") -> None:
    if passed_over:
        names = ", ".join(map(str, passed_over[:NAMES_IN_A_NOTE]))
        more = f" and {len(passed_over) - NAMES_IN_A_NOTE} more" if len(passed_over) > NAMES_IN_A_NOTE else ""
        print(f"note: passed over, as {reason}: {names}{more}; {advice}", file=sys.stderr)


def _name_outputs(names: dict[Path, Path], target: Path, kind: str) -> dict[Path, Path]:
    """`a.jpg` becomes `a.png`. Beside an `a.tif` it becomes `a.jpg.png`, and after another `a.jpg`, `a.jpg-2.png`."""
    stems = Counter(_folded(name.with_suffix("")) for name in names.values())
    outputs, taken = {}, set()
    for source, name in names.items():
        stem = name if stems[_folded(name.with_suffix(""))] > 1 else name.with_suffix("")
        candidates = (target / f"{stem}{f'-{count}' if count > 1 else ''}.{kind}" for count in itertools.count(1))
        outputs[source] = next(path for path in candidates if _folded(path) not in taken)
        taken.add(_folded(outputs[source]))
    return outputs


def _named_refusal(output: Path, source: Path | None, overwrite: bool) -> str | None:
    """A named output is the user's choice, unless it is the source's twin, as the camera's JPEG is a raw's."""
    if source is None:
        return _refusal(output, set(), False, overwrite)
    same_stem = _folded(Path(output.stem)) == _folded(Path(source.stem))
    twin = same_stem and _identity(output.parent) == _identity(source.parent)
    return _refusal(output, {_identity(source)}, twin, overwrite)


def _refusal(output: Path, sources: set[tuple[int, int] | None], among_inputs: bool, overwrite: bool) -> str | None:
    output_kind(output)
    if not output.exists():
        return None
    if output.is_dir():
        return f"{output}: is a folder; name another output"
    if _identity(output) in sources:
        return f"{output}: is an input, and inputs are never overwritten; name another output"
    if among_inputs and not made_by(output):
        return (
            f"{output}: lies among the inputs and is not known as a result of jdsr, so it is never overwritten; "
            "name another output, or move this file away"
        )
    return None if overwrite else f"{output}: exists; add --overwrite to replace it"


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every link to a file and every spelling of its name."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None


def _folded(path: Path) -> str:
    """Many disks take names that differ only in letter case, or in how accents are encoded, for one name."""
    return unicodedata.normalize("NFC", str(path)).casefold()
