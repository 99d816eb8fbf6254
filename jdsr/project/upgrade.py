"""Bringing a project up to the installed jdsr, with every edit and file of the user's kept."""

import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from jdsr.base.atomic import atomic_path, read_json
from jdsr.base.code import imports
from jdsr.errors import JdsrError
from jdsr.project.init import (
    MANIFEST_FORMAT,
    MANIFESTS,
    PACKAGE,
    USERS_FILES,
    fingerprint,
    is_a_projects_copy,
    project_files,
    version_of,
    write_manifest,
)

OUTPUT_FOLDERS = ("data", "results", "report", "mlflow")  # large, and without code


@dataclass(frozen=True)
class Upgrade:
    """What was done. Paths are relative to the project."""

    version: str
    written: list[Path]
    removed: list[Path]
    to_merge: dict[Path, Path]  # an edited file, and our new version beside it
    stranded: dict[Path, Path | None]  # an edited file that jdsr no longer has, and where its code went
    still_imported: dict[Path, Path]  # an old file of ours, and a file that needs it


def upgrade_project(folder: Path) -> Upgrade:
    """Safe to run again, which also finishes an upgrade that was interrupted."""
    _check_places(folder)
    files = project_files()
    version = version_of(files)
    given = _given_hashes(folder, version)
    ours = {name: fingerprint(source) for name, source in files.items() if name not in USERS_FILES}
    present = {name: _state(folder / name) for name in sorted({*given, *ours}) if os.path.lexists(folder / name)}
    edited = [name for name, state in present.items() if state != ours.get(name) and state not in given[name]]

    written = [name for name in ours if name not in edited and present.get(name) != ours[name]]
    to_merge = {}
    for name in filter(ours.__contains__, edited):
        beside = _place_beside(folder, name, given[name] | {ours[name]})
        # Nothing is to merge if we have not changed the file, or if the user has dealt with this version of it.
        if ours[name] not in given[name] or (folder / beside).exists():
            to_merge[name] = beside
    stranded = {name: _new_home(folder / name, files) for name in edited if name not in ours}
    gone = {name for name in present if name not in ours}
    needed = _imported(folder, gone, [name for name in _python_files(folder) if name in edited or name not in present])
    removed = sorted(gone - {*edited, *needed})

    # In this order, whatever an interruption leaves behind is known as ours on the next run.
    _copy(folder, {beside: files[name] for name, beside in to_merge.items()})
    write_manifest(folder, files)
    _copy(folder, {name: files[name] for name in written})
    for name in removed:
        _remove(folder, name)
    return Upgrade(version, written, removed, to_merge, stranded, {name: needed[name] for name in sorted(needed)})


def _check_places(folder: Path) -> None:
    if not (folder / "dvc.yaml").is_file() or not (folder / "jdsr").is_dir():
        raise JdsrError(f"{folder}: not a jdsr project; give a folder that `jdsr init` made")
    if (folder / "pyproject.toml").is_file() and b'"jdsr"\nversion = "0.1.' in (folder / "pyproject.toml").read_bytes():
        raise JdsrError(
            f"{folder}: jdsr 0.1 made it, and left no way to tell its files from your edits; run `jdsr init` "
            "elsewhere, and put its jdsr/, stages/, dvc.yaml and pyproject.toml in place of yours"
        )
    if (folder / "jdsr").samefile(PACKAGE) or is_a_projects_copy():
        raise JdsrError(
            f"{PACKAGE}: the running jdsr is a project's own copy, so it has nothing newer to give. Install the new "
            "jdsr with pip and run `jdsr upgrade`, not `python -m jdsr upgrade`; then repeat any `pip install -e .`"
        )


def _given_hashes(folder: Path, version: str) -> defaultdict[Path, set[str]]:
    """Each content that jdsr has given each file. 0.2.0 wrote no manifest, so the package carries one for it."""
    given: defaultdict[Path, set[str]] = defaultdict(set)
    for path in [*(PACKAGE.parent / MANIFESTS).glob("*.json"), *(folder / MANIFESTS).glob("[!.]*.json")]:
        manifest = read_json(path, MANIFEST_FORMAT, "restore it from git, or delete it")
        if _numbers(manifest["version"]) > _numbers(version):
            raise JdsrError(f"{folder}: has jdsr {manifest['version']}, but {version} is installed; install the newer")
        for name, digest in manifest["files"].items():
            if not Path(name).anchor and ".." not in Path(name).parts:
                given[Path(name)].add(digest)
    return given


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def _state(path: Path) -> str:
    """A link or a folder in a file's place is the user's doing, and matches no fingerprint."""
    return fingerprint(path) if path.is_file() and not path.is_symlink() else ""


def _place_beside(folder: Path, name: Path, replaceable: set[str]) -> Path:
    """NAME.new, or NAME.new2 and so on where the user has worked in that file too."""
    places = (Path(f"{name}.new{count if count > 1 else ''}") for count in itertools.count(1))
    return next(p for p in places if not os.path.lexists(folder / p) or _state(folder / p) in replaceable)


def _new_home(old: Path, files: dict[Path, Path]) -> Path | None:
    """Our file that defines most of the old one's public functions and classes."""

    def defined(path: Path) -> set[bytes]:
        is_code = path.suffix == ".py" and path.is_file()
        return set(re.findall(rb"^(?:def|class) ([A-Za-z]\w*)", path.read_bytes(), re.M)) if is_code else set()

    names = defined(old) - {b"main"}
    shared, home = max((len(names & defined(source)), name) for name, source in files.items())
    return home if shared else None


def _python_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        here = Path(parent).relative_to(folder)
        folders[:] = [name for name in folders if not name.startswith(".") and str(here / name) not in OUTPUT_FOLDERS]
        if here.parts and ("pyvenv.cfg" in names or "conda-meta" in folders):  # a Python environment
            folders.clear()
        else:
            yield from (here / name for name in sorted(names) if name.endswith(".py"))


def _imported(folder: Path, gone: set[Path], users: list[Path]) -> dict[Path, Path]:
    """The old files that the user's code imports, at any depth. Removing them would break that code."""
    needed: dict[Path, Path] = {}
    waiting = [(name, name) for name in users if name not in gone]
    while waiting:
        name, user = waiting.pop()
        with suppress(SyntaxError, ValueError, OSError):  # such a file cannot run in any case
            for level, parts in imports(folder / name):
                module = Path(*(name.parts[:-level] if level else ()), *parts)
                if (file := Path(f"{module}.py")) in gone and file not in needed:
                    needed[file] = user
                    waiting.append((file, user))
    return needed


def _copy(folder: Path, sources: dict[Path, Path]) -> None:
    """All are written before any takes its place, so that a full disk leaves no mix of two versions."""
    with ExitStack() as stack:
        for name, source in sources.items():
            shutil.copyfile(source, stack.enter_context(atomic_path(folder / name)))


def _remove(folder: Path, name: Path) -> None:
    (folder / name).unlink()
    for parent in name.parents[:-1]:
        if {entry.name for entry in (folder / parent).iterdir()} <= {"__pycache__"}:
            shutil.rmtree(folder / parent)
