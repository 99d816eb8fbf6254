"""The downloaded files, and the record of what each held, which outlives the file."""

import os
import shutil
import tarfile
import threading
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

from jdsr.base.atomic import atomic_path, write_json
from jdsr.base.hashing import hash_file
from jdsr.base.layout import in_workspace
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.file_hashes import recall
from jdsr.datasets.selection import Download, Entry
from jdsr.errors import JdsrError


@dataclass(frozen=True)
class Record:
    sha256: str | None  # None for an archive that is known only from a dataset, as are some of its members
    checksum: str | None  # the published one that the file met
    members: dict[str, str]  # of an archive: the sha256 of each unpacked picture


class Downloads:
    def __init__(self, runtime: DataRuntime) -> None:
        self.runtime = runtime
        self.folder, self.records = runtime.folder("downloads"), runtime.folder("checksums")

    def path(self, download: Download, suffix: str = "") -> Path:
        return self.folder / f"{download.name}{suffix}"

    def record(self, download: Download) -> Record | None:
        stored = recall(self._record_path(download))
        record = Record(**stored) if stored else None
        return record if record and download.checksum in (None, record.checksum) else None

    def learn(self, fetched: list[Entry]) -> None:
        """Record the hashes that a dataset states, where this machine has none, as in a clone."""
        for download, entries in by_download(fetched).items():
            record = self.record(download)
            members = {entry.path: str(entry.sha256) for entry in entries if download.unpack}
            if not record or (not record.sha256 and members.keys() - record.members.keys()):
                members |= record.members if record else {}
                learned = Record(None if download.unpack else entries[0].sha256, download.checksum, members)
                write_json(self._record_path(download), asdict(learned))

    def known(self, entries: list[Entry]) -> list[Entry]:
        """One entry for each picture whose file's hash is known, with that hash."""
        known = []
        for entry in entries:
            if entry.sha256 or not entry.download:
                known.append(entry)
            elif (record := self.record(entry.download)) and entry.download.unpack:
                paths = sorted(path for path in record.members if path.startswith(f"{entry.path}/"))[: entry.count]
                known += [
                    replace(entry, id=PurePosixPath(path).stem, path=path, sha256=record.members[path], count=1)
                    for path in paths
                ]
            elif record:
                known.append(replace(entry, sha256=record.sha256))
        return known

    def on_disk(self, download: Download) -> Path | None:
        """Our own file, or else the user's copy, which is read in place and never changed."""
        own = self.path(download)
        return own if own.is_file() else self._local_copies.get(own.name.lower())

    def picture(self, entry: Entry) -> Path | None:
        assert entry.download
        if not entry.download.unpack:
            return self.on_disk(entry.download)
        member = self.path(entry.download, ".unpacked") / entry.path
        return member if member.is_file() else None

    def obtain(
        self, download: Download, sha256: str | None, on_bytes: Callable[[int], object], stop: threading.Event
    ) -> None:
        """Get, check, unpack and record one file. `sha256` is what an earlier fetch found, perhaps elsewhere."""
        from jdsr.datasets.download.transfer import Transfer  # slow to import, and `select` needs only the records

        own = self.path(download)
        if file := self.on_disk(download):
            found = self._verify(download, file, sha256, str(file), "replace or remove it")
        else:
            part, file = self.path(download, ".part"), own
            url = f"{self.runtime.mirror.rstrip('/')}/{own.name}" if self.runtime.mirror else download.url
            Transfer(url, part, self.runtime, on_bytes, stop).run()
            try:
                found = self._verify(download, part, sha256, own.name, "it was discarded; run again or use a mirror")
            except JdsrError:
                part.unlink()
                raise
            with part.open("rb") as written:
                os.fsync(written.fileno())
            part.replace(own)
        members = self._unpack(download, file) if download.unpack else {}
        write_json(self._record_path(download), asdict(Record(found, download.checksum, members)))
        if download.unpack:
            own.unlink(missing_ok=True)

    def _verify(self, download: Download, file: Path, sha256: str | None, label: str, fix: str) -> str:
        from jdsr.datasets.download.transfer import is_web_page

        with file.open("rb") as opened:
            if is_web_page(opened.read(512)):
                raise JdsrError(f"{label}: is a web page, not the file; {fix}")
        found = hash_file(file)
        if download.checksum:
            algorithm, published = download.checksum.split(":")
            actual = found if algorithm == "sha256" else hash_file(file, algorithm)
            if actual != published:
                raise JdsrError(f"{label}: its {algorithm} is {actual}, but the published one is {published}; {fix}")
            return found
        record = self.record(download)
        if any(earlier not in (None, found) for earlier in (sha256, record and record.sha256)):
            raise JdsrError(
                f"{label}: differs from the file that was first fetched; {fix}. To accept the new one, "
                f"delete {self._record_path(download)} and run `dvc repro --force --single-item fetch`"
            )
        return found

    def _unpack(self, download: Download, archive: Path) -> dict[str, str]:
        folder = self.path(download, ".unpacked")
        try:
            return unpack(archive, str(download.unpack), folder)
        except BadArchive as error:
            shutil.rmtree(folder, ignore_errors=True)
            self.path(download).unlink(missing_ok=True)
            raise JdsrError(f"{PurePosixPath(download.name).name}: {error}; get it from another place") from None

    def _record_path(self, download: Download) -> Path:
        return self.records / f"{download.name}.json"

    @cached_property
    def _local_copies(self) -> dict[str, Path]:
        copies: dict[str, Path] = {}
        for typed in self.runtime.local_copies:
            folder = in_workspace(typed)
            # Passing over an unmounted disk would start days of downloading.
            if not folder.is_dir():
                raise JdsrError(f"runtime.data.local_copies: {typed} is not a folder; mount it or remove the entry")
            for parent, _, names in sorted(os.walk(folder)):
                for name in names:
                    copies.setdefault(name.lower(), Path(parent, name))
        return copies


def by_download(entries: list[Entry]) -> dict[Download, list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        if entry.download:
            grouped[entry.download].append(entry)
    return grouped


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
