"""Writes that leave the old file or the whole new one, never a part; and reading such files back."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jdsr.errors import DISK_FULL, JdsrError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as written:  # Windows syncs only a file that is open for writing
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno in DISK_FULL:
            error.filename = str(path)  # a failed write names no file, or else the hidden one
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, indent=1, allow_nan=False) + "\n").encode())


def read_json(path: Path, newest_format: int, fix: str) -> dict[str, Any]:
    """A stored object with a `format`. `fix` says how to make it again."""
    if not path.is_file():
        raise JdsrError(f"{path}: not found; {fix}")
    try:
        values = json.loads(path.read_bytes())
        is_newer = values["format"] > newest_format
    except (ValueError, KeyError, TypeError):
        raise JdsrError(f"{path}: damaged or cut short; {fix}") from None
    if is_newer:
        raise JdsrError(f"{path}: format {values['format']}, but this jdsr reads up to {newest_format}; upgrade jdsr")
    return values
