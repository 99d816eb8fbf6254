"""RAISE (Dang-Nguyen et al. 2015), selected from its manifest so that only the wanted pictures are downloaded."""

import codecs
import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from pydantic import Field, model_validator

from jdsr.base.layout import in_workspace
from jdsr.datasets.selection import Absent, Download, Entry, Selection, Source, draw
from jdsr.datasets.store import Split
from jdsr.errors import JdsrError

FORM = "https://loki.disi.unitn.it/RAISE/download.html"
SUFFIXES = {"tiff": "TIF", "nef": "NEF"}
BYTES_A_PIXEL = {"tiff": 3, "nef": 1.4}  # uncompressed 8-bit colour; a little above the manifest's mean file size
MAX_BYTES = 100_000_000  # the whole of RAISE takes about 5 MB
DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class Row:
    id: str
    url: str
    pixels: int
    landscape: bool


class RaiseSource(Source):
    kind: Literal["raise"]
    manifest: str = Field("data/RAISE_all.csv", min_length=1)
    format: Literal["tiff", "nef"] = "tiff"
    min_megapixels: float = Field(16, ge=0)
    landscapes: int = Field(4000, ge=0)
    others: int = Field(2000, ge=0)
    valid: int = Field(20, ge=0)
    test: int = Field(50, ge=0)
    seed: int = 0
    halvings: float = Field(1, ge=0, le=6)

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if not self.landscapes + self.others + self.valid + self.test:
            raise ValueError("selects no picture; raise landscapes, others, valid or test")
        return self

    def select(self, name: str) -> Selection:
        large = [row for row in self._rows(name) if row.pixels > self.min_megapixels * 1e6]
        if len(large) < self.test + self.valid + bool(self.landscapes + self.others):
            raise JdsrError(
                f"{self.manifest}: {len(large)} pictures are above {self.min_megapixels:g} megapixels, too few for "
                f"{self.test} test and {self.valid} validation pictures and training; lower those settings"
            )
        ranked = sorted(large, key=lambda row: draw(self.seed, row.id))
        # From opposite ends, so that changing one count leaves the other split alone.
        end = len(ranked) - self.valid
        test, free, valid = ranked[: self.test], ranked[self.test : end], ranked[end:]
        landscapes, others = [row for row in free if row.landscape], [row for row in free if not row.landscape]
        wanted = self.landscapes + self.others
        train = (landscapes[: self.landscapes] + others + landscapes[self.landscapes :])[:wanted]

        notes = []
        if len(landscapes) < self.landscapes or len(others) < self.others:
            taken = sum(row.landscape for row in train)
            notes.append(
                f"{name}: asked for {self.landscapes:,} landscapes and {self.others:,} others; of the manifest's "
                f"{len(large):,} pictures above {self.min_megapixels:g} megapixels, training gets {taken:,} landscapes "
                f"and {len(train) - taken:,} others, {wanted - len(train):,} short in all"
            )
        splits: dict[Split, list[Row]] = {"train": train, "valid": valid, "test": test}
        entries = [self._entry(name, row, split) for split, rows in splits.items() for row in rows]
        return Selection(sorted(entries, key=lambda entry: entry.id), notes)

    def could_give(self, entries: list[Entry]) -> bool:
        counts = Counter(entry.split for entry in entries)
        suffixes = {entry.download and entry.download.name.split(".")[-1] for entry in entries}
        return (
            (counts["valid"], counts["test"], suffixes) == (self.valid, self.test, {SUFFIXES[self.format]})
            and counts["train"] <= self.landscapes + self.others
            and all(entry.pixels > self.min_megapixels * 1e6 for entry in entries)
            and super().could_give(entries)
        )

    def _rows(self, name: str) -> list[Row]:
        path = in_workspace(self.manifest)
        if not path.is_file():
            raise Absent(
                f"{self.manifest}: RAISE's manifest is not there. Accept its terms at {FORM}, ask for all the images, "
                f"and save the CSV or zip at this path, or set the `manifest` of source '{name}' to it"
            )
        return read_manifest(path, self.format)

    def _entry(self, name: str, row: Row, split: Split) -> Entry:
        size = round(row.pixels * BYTES_A_PIXEL[self.format])
        download = Download(f"RAISE/{row.id}.{SUFFIXES[self.format]}", row.url, size)
        return self.entry(name, row.id, split, download=download, pixels=row.pixels)


def read_manifest(path: Path, address_column: str) -> list[Row]:
    """One row for each picture, sorted by id."""
    rows: dict[str, Row] = {}
    try:
        for line, cells in _table(_text(path), ["file", address_column, "image size", "keywords"]):
            row = _parse(line, *cells)
            if rows.setdefault(row.id, row) != row:
                raise ValueError(f"line {line} lists {row.id} again, with other values; delete one of the two rows")
    except ValueError as error:
        raise JdsrError(f"{path}: {error}") from None
    except (csv.Error, zipfile.BadZipFile) as error:
        raise JdsrError(f"{path}: damaged ({error}); download it again") from None
    return [rows[id] for id in sorted(rows)]


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"is past the limit of {MAX_BYTES // 10**6} MB, so it cannot be the manifest; check the path")
    if content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [name for name in archive.namelist() if PurePosixPath(name.lower()).match("[!.]*.csv")]
            if len(names) != 1 or archive.getinfo(names[0]).file_size > MAX_BYTES:
                raise ValueError("does not hold exactly one CSV file of a manifest's size; give the CSV itself")
            content = archive.read(names[0])
    # The cells that we read are ASCII, so only a spreadsheet's UTF-16 needs telling apart.
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return content.decode(encoding, errors="replace")


def _table(text: str, columns: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The line number and the wanted cells of each row below the header, which also tells the delimiter."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        for _, row in zip(range(MAX_TITLE_ROWS), rows, strict=False):
            header = [" ".join(cell.lower().replace("_", " ").split()) for cell in row]
            if set(columns) <= set(header):
                places = [header.index(column) for column in columns]
                for cells in rows:
                    if any(cells[len(header) :]):
                        raise ValueError(f"line {reader.line_num} has more cells than the header; save it as CSV again")
                    if any(cells) and cells != row:
                        yield reader.line_num, [cells[place] if place < len(cells) else "" for place in places]
                return
    raise ValueError(f"has no header with the columns {', '.join(columns)}; use the manifest that RAISE hands out")


def _parse(line: int, id: str, url: str, size: str, keywords: str) -> Row:
    sides = re.search(r"(\d+)\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d+)", size)
    fix = "mend or delete that row"
    # The id becomes a file name in the cache.
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", id):
        raise ValueError(f"line {line}: '{id}' is not a name like r000da54ft; {fix}")
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"line {line}: '{url}' is not an http address; {fix}")
    if not sides:
        raise ValueError(f"line {line}: '{size}' is not a size like L (4928 x 3264); {fix}")
    landscape = "landscape" in re.findall(r"\w+", keywords.lower())
    return Row(id.lower(), url, int(sides[1]) * int(sides[2]), landscape)
