"""Content hashes of the user's files, read again only when a file's size or times change."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_file
from jdsr.base.layout import in_workspace

MEMORY = ".jdsr/file_hashes.json"
SETTLED_SECONDS = 2  # the coarsest file system clock: a younger file could change again and keep its times
UNREADABLE = "unreadable"  # in place of a hash; `prepare` leaves the file out and says why


def hash_files(files: list[Path]) -> list[str]:
    memory = in_workspace(MEMORY)
    known = json.loads(memory.read_bytes()) if memory.is_file() else {}
    learned = {}

    def hash_one(file: Path) -> str:
        try:
            status = file.stat()
            # The change time too, since photo editors can put the modification time back.
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            old_stamp, sha256 = known.get(str(file), (None, ""))
            if stamp != old_stamp:
                settled = time.time() - status.st_ctime > SETTLED_SECONDS
                sha256 = hash_file(file)
                if settled:
                    learned[str(file)] = (stamp, sha256)
        except OSError:
            return UNREADABLE
        return sha256

    try:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(hash_one, files))
    finally:
        if learned:
            write_json(memory, known | learned)
