"""The list of pictures that `select` writes and `fetch` completes. It holds no path of this machine."""

import unicodedata
from abc import abstractmethod
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from jdsr.base.atomic import read_json, write_json
from jdsr.base.hashing import hash_value
from jdsr.base.layout import in_workspace
from jdsr.datasets.store import Split
from jdsr.errors import JdsrError
from jdsr.settings import Settings

FORMAT = 2  # 1 did not hold the sources' settings
KINDS_BY_SUFFIX = {
    **{".png": "png", ".webp": "webp", ".bmp": "bmp", ".tif": "tiff", ".tiff": "tiff"},
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "jpeg"),
}


class Absent(JdsrError):
    """A source's folder or manifest is not on this machine."""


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
    kind: str | None = None  # of a file whose content belies its suffix
    role: Literal["input", "target"] | None = None  # in a captured pair, whose two entries have one id

    @property
    def file_kind(self) -> str:
        """Which part of the reader decodes it."""
        from jdsr.files.read import is_raw  # on use: `jdsr train` reads no picture files

        name = Path(self.path or (self.download.name if self.download else ""))
        if self.download and self.download.unpack:
            name = Path(self.download.unpack)
        return self.kind or ("raw" if is_raw(name) else KINDS_BY_SUFFIX.get(name.suffix.lower(), "other"))


@dataclass(frozen=True)
class Selection:
    entries: list[Entry]
    notes: list[str]  # what the user should know, such as a shortfall
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)  # the settings that chose these pictures

    def write(self, path: Path) -> None:
        write_json(path, {"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = read_json(path, FORMAT, "run `dvc repro` to make it")
        entries = [
            Entry(**entry | {"download": entry["download"] and Download(**entry["download"])})
            for entry in stored["entries"]
        ]
        return cls(entries, stored["notes"], stored.get("sources", {}))


class Source(Settings):
    """What every kind of source has in common."""

    halvings: float = Field(0, ge=0, le=6)  # of the sides, to the ground truth; 0.5 divides them by 1.41
    step: float = Field(1.25, ge=1.05, le=2)  # of each progressive halving

    @abstractmethod
    def select(self, name: str) -> Selection:
        """This source's pictures and their splits, without downloading or decoding any."""

    def could_give(self, entries: list[Entry]) -> bool:
        """Whether these settings fit an earlier selection, as far as its entries show. Format 1 holds no more."""
        return all((entry.halvings, entry.step) == (self.halvings, self.step) for entry in entries)

    def entry(self, name: str, id: str, split: Split, **place: Any) -> Entry:
        return Entry(id, name, split, self.halvings, self.step, **place)


def draw(seed: int, id: str) -> float:
    """A number in [0, 1) that depends on nothing else, so that other pictures never move this one."""
    # macOS and Linux spell the same accented file name with different code points.
    return int(hash_value([seed, unicodedata.normalize("NFC", id)])[:12], 16) / 16**12


def package_folder(package: str) -> Path:
    return Path(str(files(package)))


def local_file(entry: Entry) -> Path:
    return (package_folder(entry.package) if entry.package else in_workspace(str(entry.folder))) / entry.path
