"""The one reader of picture files. Each decoder is imported on use, so that listing a folder is instant."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from jdsr.errors import JdsrError
from jdsr.files.picture import Picture, Stored, check_size, from_samples, upright

PICTURE_SUFFIXES = frozenset(
    {".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
    | {".avif", ".heic", ".heif", ".hif", ".jxl", ".gif", ".tga", ".pbm", ".pgm", ".pnm", ".ppm"}
    | {".j2c", ".j2k", ".jp2", ".jpf", ".jpx", ".apng", ".avifs", ".heics", ".dib", ".jif", ".mpo"}
    # Not readable, but pictures, whose loss the user must hear of.
    | {".bpg", ".dpx", ".exr", ".hdr", ".jls", ".jxr", ".pam", ".pcx", ".pfm", ".psb", ".psd", ".qoi", ".wdp", ".xcf"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".bay", ".cap", ".cr2", ".cr3", ".crw", ".cs1", ".dcr", ".dcs", ".dng", ".drf", ".eip", ".erf"}
    | {".fff", ".iiq", ".k25", ".kc2", ".kdc", ".mdc", ".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".ori"}
    | {".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".sti", ".x3f", ".gpr"}
)
# How each kind of file starts.
SIGNATURES = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF",
    "bmp": rb"BM",
    "gif": rb"GIF8",
    "pnm": rb"P[1-6]\s",
    "avif": rb"....ftyp(....)*?avi[fs]",
    "heif": rb"....ftyp(hei|hev|mif|msf)",
    "jxl": rb"\xff\x0a|....JXL ",
    "jp2": rb"\xff\x4f\xff\x51|....jP  ",
}
READABLE = "JPEG, PNG, TIFF, WebP, HEIC, AVIF, JPEG XL, JPEG 2000, GIF, BMP, PNM, TGA or a camera raw"
# Archivers and file servers keep previews and deleted files in these.
JUNK_FOLDERS = frozenset({"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN"})
PROJECT_MARKS = ("dvc.yaml", "params.yaml", "stages")
PROJECT_FOLDERS = frozenset({"data", "results", "report", "mlflow", "dvc_plots", "jdsr"})


def is_raw(path: Path) -> bool:
    """Most raws are TIFF files inside, so only the name tells them apart."""
    return path.suffix.lower() in RAW_SUFFIXES


def find_pictures(folder: Path) -> list[Path]:
    """Every picture and raw at any depth, sorted. Hidden files, sidecars and what projects make are passed over."""
    if not folder.is_dir():
        raise JdsrError(f"{folder}: no such folder; check the path")
    found: list[Path] = []
    visited: set[Path] = set()
    # Links are followed last, so that a new link never renames a picture that has a path without it.
    roots = [folder]
    for root in roots:
        for parent, folders, names in os.walk(root, onerror=_refuse_folder):
            real = Path(parent).resolve()
            inside, folders[:] = sorted(name for name in folders if name[0] != "." and name not in JUNK_FOLDERS), []
            if real in visited:  # links can form a loop
                continue
            visited.add(real)
            for child in (Path(parent, name) for name in inside):
                if not child.is_symlink():
                    folders += [] if _is_generated(child) else [child.name]
                elif not _leads_into_generated(child, folder):
                    roots.append(child)
            paths = (Path(parent, name) for name in names if not name.startswith("."))
            found += [path for path in paths if is_raw(path) or path.suffix.lower() in PICTURE_SUFFIXES]
    return sorted(found)


def _is_generated(folder: Path) -> bool:
    """A jdsr project's outputs or code, or a Python environment. Their pictures are nobody's photographs."""
    if folder.name in PROJECT_FOLDERS and all((folder.parent / name).exists() for name in PROJECT_MARKS):
        return True
    # Not Path.exists, which raises for a folder that may not be entered.
    return any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))


def _leads_into_generated(link: Path, folder: Path) -> bool:
    target, asked_for = link.resolve(), folder.resolve()
    return any(_is_generated(above) for above in (target, *target.parents) if not asked_for.is_relative_to(above))


def printable(name: str) -> str:
    """A file's name as text that can be written anywhere. Old disks hold names that are not valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_picture(path: Path) -> Picture:
    """Decode a picture at its own depth, or develop a raw with LibRaw."""
    if is_raw(path):
        return _read_raw(path)
    with open_picture(path) as stored:
        samples = upright(stored.decode(), stored.orientation)
    picture = from_samples(samples, stored.icc, None if stored.bits in (8, 16) else stored.bits)
    return replace(picture, shot=stored.shot, hdr=stored.hdr, notes=stored.notes)


@contextmanager
def open_picture(path: Path) -> Iterator[Stored]:
    """Read the header of any picture but a raw."""
    with reading(path), path.open("rb") as file:
        stored = _open(path, file)
        check_size(path, stored.height, stored.width)
        yield stored


def kind_of(path: Path) -> str:
    """By content where that tells, since pictures from the web often bear the wrong suffix."""
    if is_raw(path):
        return "raw"
    with path.open("rb") as file:
        start = file.read(48)
    unsigned = "tga" if path.suffix.lower() == ".tga" else "other"
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, start, re.DOTALL)), unsigned)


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


def _read_raw(path: Path) -> Picture:
    from jdsr.files.raw import read_raw

    with reading(path):
        return read_raw(path)


def _open(path: Path, file: BinaryIO) -> Stored:
    from jdsr.files.decoders import OPENERS

    if (kind := kind_of(path)) not in OPENERS:
        raise JdsrError(f"{path}: {'not a picture that jdsr reads' if file.read(1) else 'empty'}; use {READABLE}")
    return OPENERS[kind](path, file)


def _refuse_folder(error: OSError) -> None:
    # A disk's root holds lost+found, which only the administrator may list.
    if Path(error.filename).name != "lost+found":
        raise JdsrError(f"{error.filename}: cannot be listed ({error.strerror}); make it readable or move it away")
