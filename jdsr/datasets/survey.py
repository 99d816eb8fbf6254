"""What each of the user's files needs of the reader, known from its header. An edit then redoes only those files.

A file's *kind* names those parts, joined by +: its format, and then any of the steps below.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

from jdsr.datasets.file_hashes import UNREADABLE, hash_files
from jdsr.datasets.selection import Entry, local_file
from jdsr.errors import JdsrError

# It is converted to sRGB. Each format has its own ways to state a colour space.
COLOURS = {kind: f"{kind}-colours" for kind in ("png", "jpeg", "tiff", "webp", "heif", "avif", "jxl")}
PAGES = "pages"  # its picture follows a thumbnail
BITS = {depth: f"{depth}bits" for depth in range(9, 16)}  # its 16-bit samples hold values of this depth
DEEP, SEVERAL = "deep", "several"  # further findings, which are no parts
NAMES_IN_A_NOTE = 3


def with_kinds(entries: list[Entry], bits: int | None) -> list[Entry]:
    surveyed = []
    for entry, findings in zip(entries, _remembered_findings(entries), strict=True):
        parts = [BITS.get(bits or 16) if part == DEEP else part for part in findings if part != SEVERAL]
        kind = "+".join(filter(None, parts))
        surveyed.append(entry if kind in (entry.file_kind, UNREADABLE) else replace(entry, kind=kind))
    return surveyed


def with_several_pictures(entries: list[Entry]) -> list[str]:
    return [entry.id for entry, found in zip(entries, _remembered_findings(entries), strict=True) if SEVERAL in found]


def with_16_bits(entries: list[Entry]) -> list[Entry]:
    return [entry for entry, found in zip(entries, _remembered_findings(entries), strict=True) if DEEP in found]


def parts_of(entry: Entry) -> list[str]:
    return entry.file_kind.split("+")


def damaged_jpegs(entries: list[Entry]) -> dict[Entry, str]:
    """Why each is refused. Finding out takes less than decoding, and is remembered."""
    jpegs = [entry for entry in entries if parts_of(entry)[0] == "jpeg"]
    faults = hash_files([local_file(entry) for entry in jpegs], _jpeg_fault, ".jdsr/jpeg_faults.json")
    return {entry: fault for entry, fault in zip(jpegs, faults, strict=True) if fault not in ("", UNREADABLE)}


def some(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_IN_A_NOTE:,} more" if names[NAMES_IN_A_NOTE:] else ""
    return ", ".join(names[:NAMES_IN_A_NOTE]) + more


def _remembered_findings(entries: list[Entry]) -> list[list[str]]:
    reader = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].glob("files/*.py")))))
    memory = f".jdsr/file_kinds/{reader.hexdigest()[:16]}.json"
    return [found.split() for found in hash_files([local_file(entry) for entry in entries], _findings, memory)]


def _findings(file: Path) -> str:
    # On use: `jdsr train` reads no picture files.
    from jdsr.files.profiles import is_srgb
    from jdsr.files.read import kind_of, open_picture

    if (kind := kind_of(file)) == "raw":
        return kind
    try:
        with open_picture(file) as stored:
            holds = {
                PAGES: stored.follows_thumbnail,
                DEEP: stored.bits == 16,
                COLOURS.get(kind, ""): not is_srgb(stored.icc),
                SEVERAL: stored.has_more,
            }
    except JdsrError:
        return kind  # `prepare` says why
    return " ".join([kind, *(finding for finding in holds if holds[finding])])


def _jpeg_fault(file: Path) -> str:
    from jdsr.files.jpeg import check_jpeg
    from jdsr.files.read import reading

    content = file.read_bytes()
    try:
        with reading(file):
            check_jpeg(content)
    except JdsrError as error:
        return str(error).removeprefix(f"{file}: ")
    return ""
