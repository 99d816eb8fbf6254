"""The one reader of picture files. Each decoder is imported on use, so that listing a folder is instant."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jdsr.errors import JdsrError
from jdsr.files.picture import Picture

PICTURE_SUFFIXES = frozenset(
    {".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
    | {".avif", ".heic", ".heif", ".hif", ".jxl"}  # not readable, but photographs, whose loss the user must hear of
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".bay", ".cap", ".cr2", ".cr3", ".crw", ".cs1", ".dcr", ".dcs", ".dng", ".drf", ".eip", ".erf"}
    | {".fff", ".iiq", ".k25", ".kc2", ".kdc", ".mdc", ".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".ori"}
    | {".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".sti", ".x3f"}
)
# Archivers and file servers keep previews and deleted files in these.
JUNK_FOLDERS = frozenset({"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN"})


def is_raw(path: Path) -> bool:
    """Most raws are TIFF files inside, so only the name tells them apart."""
    return path.suffix.lower() in RAW_SUFFIXES


def find_pictures(folder: Path) -> list[Path]:
    """Every picture and raw at any depth, sorted. Hidden files and folders, and sidecars, are passed over."""
    if not folder.is_dir():
        raise JdsrError(f"{folder}: no such folder; check the path")
    found: list[Path] = []
    visited: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:  # links can form a loop
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in JUNK_FOLDERS)
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if is_raw(path) or path.suffix.lower() in PICTURE_SUFFIXES]
    return sorted(found)


def printable(name: str) -> str:
    """A file's name as text that can be written anywhere. Old disks hold names that are not valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_picture(path: Path) -> Picture:
    """Decode a picture at its own depth, or develop a raw with LibRaw."""
    with reading(path):
        return _decode(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in decoding this file as a fault of the file."""
    if not path.is_file():
        raise JdsrError(f"{path}: no such file; check the path")
    try:
        yield
    except (JdsrError, MemoryError, ImportError):
        raise
    except PermissionError:
        raise JdsrError(f"{path}: permission denied; make the file readable") from None
    except Exception as error:  # decoders meet damage with errors of every type
        raise JdsrError(f"{path}: damaged or cut short ({error}); copy or export it again") from None


def _decode(path: Path) -> Picture:
    if is_raw(path):
        from jdsr.files.raw import read_raw

        return read_raw(path)
    # By content, since pictures from the web often bear the wrong suffix.
    with path.open("rb") as file:
        start = file.read(12)
    from jdsr.files.decoders import TIFF_STARTS, read_bitmap, read_tiff

    return read_tiff(path) if start.startswith(TIFF_STARTS) else read_bitmap(path, start)


def _refuse_folder(error: OSError) -> None:
    # A disk's root holds lost+found, which only the administrator may list.
    if Path(error.filename).name != "lost+found":
        raise JdsrError(f"{error.filename}: cannot be listed ({error.strerror}); make it readable or move it away")
