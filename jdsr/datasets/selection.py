"""The list of pictures that `select` writes and `fetch` completes. It holds no path of this machine."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from jdsr.base.atomic import write_json
from jdsr.errors import JdsrError

FORMAT = 1

Split = Literal["train", "valid", "test"]


@dataclass(frozen=True)
class Download:
    name: str  # COLLECTION/FILE: its place in the cache, whichever address it came from
    url: str
    size: int  # in bytes; an estimate, for the disk check alone
    checksum: str | None = None  # ALGORITHM:HEX
    unpack: str | None = None  # of an archive: a pattern for the members to keep


@dataclass(frozen=True)
class Entry:
    """One picture, which lies in a folder, a package or a download.

    Until `fetch` has looked inside an archive, one entry stands for the first `count` pictures of its folder `path`.
    """

    id: str
    source: str
    split: Split
    halvings: float
    step: float
    path: str = ""  # within the folder, package or archive
    folder: str | None = None  # as the user typed it
    package: str | None = None
    download: Download | None = None
    sha256: str | None = None  # of the file; a download has none before `fetch`
    count: int = 1
    pixels: int = 0  # an estimate for each picture, for the disk check alone


@dataclass(frozen=True)
class Selection:
    entries: list[Entry]
    notes: list[str]  # what the user should know, such as a shortfall

    def write(self, path: Path) -> None:
        write_json(path, {"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise JdsrError(f"{path}: not found; run `dvc repro` to make it")
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise JdsrError(f"{path}: format {stored['format']}, but this jdsr reads {FORMAT}; run `dvc repro`")
        entries = [
            Entry(**entry | {"download": entry["download"] and Download(**entry["download"])})
            for entry in stored["entries"]
        ]
        return cls(entries, stored["notes"])
