"""Reading RAISE's manifest: the CSV, the zip that it comes in, or either as a spreadsheet saves it."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from jdsr.errors import JdsrError

MAX_BYTES = 100_000_000  # the whole of RAISE takes about 5 MB
DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class Row:
    id: str
    url: str
    pixels: int
    landscape: bool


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
    from charset_normalizer import from_bytes  # on use: `select` starts on every run, whatever its sources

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
    return str(from_bytes(content).best() or "")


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
