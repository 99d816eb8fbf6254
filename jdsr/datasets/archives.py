"""Taking the wanted pictures out of a zip or tar archive."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from jdsr.base.atomic import atomic_path
from jdsr.base.hashing import hash_file


class BadArchive(Exception):
    pass


def unpack(archive: Path, pattern: str, folder: Path) -> dict[str, str]:
    """Write the plain files that match `pattern` under `folder`, and return the sha256 of each by its name."""
    hashes = {}
    try:
        with _members(archive) as members:
            for name in members:
                if name.is_absolute() or ".." in name.parts:
                    raise BadArchive(f"its entry '{name}' points outside the archive's folder")
            for name, opener in members.items():
                if opener and name.match(pattern) and not name.name.startswith("."):
                    with opener() as member, atomic_path(folder / name) as file, file.open("wb") as copy:
                        shutil.copyfileobj(member, copy)
                    hashes[str(name)] = hash_file(folder / name)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError):
        raise BadArchive("it is damaged, or not an archive") from None
    if not hashes:
        raise BadArchive(f"it holds no {pattern}")
    return hashes


@contextmanager
def _members(archive: Path) -> Iterator[dict[PurePosixPath, Callable[[], Any] | None]]:
    """Every entry's name, with a way to open it if it is a plain file. Links are never made."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            yield {PurePosixPath(e.filename): None if e.is_dir() else partial(zipped.open, e) for e in zipped.filelist}
    else:
        with tarfile.open(archive) as tar:
            yield {PurePosixPath(e.name): partial(tar.extractfile, e) if e.isfile() else None for e in tar}
