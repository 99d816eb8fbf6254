"""Content hashes of many files, each read again only when its size or times change."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_file
from jdsr.base.layout import in_workspace

SETTLED_SECONDS = 2  # the coarsest file system clock: a younger file could change again and keep its times
UNREADABLE = "unreadable"  # in place of a hash


def hash_files(
    files: list[Path], how: Callable[[Path], str] = hash_file, memory: str = ".jdsr/file_hashes.json"
) -> list[str]:
    if not files:
        return []
    known = recall(in_workspace(memory))
    learned = {}

    def hash_one(file: Path) -> str:
        try:
            status, name = file.stat(), str(file.absolute())
            # The change time too, since photo editors can put the modification time back.
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            old_stamp, digest = known.get(name, (None, ""))
            if stamp != old_stamp:
                settled = time.time() - status.st_ctime > SETTLED_SECONDS
                digest = how(file)
                if settled:
                    learned[name] = (stamp, digest)
        except OSError:
            return UNREADABLE
        return digest

    try:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(hash_one, files))
    finally:
        if learned:
            with suppress(OSError):  # it only saves time, so a read-only folder is no fault
                write_json(in_workspace(memory), known | learned)


def recall(path: Path) -> dict[str, Any]:
    """A JSON object that can be made again, so a damaged one counts as none."""
    try:
        values = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return values if isinstance(values, dict) else {}
