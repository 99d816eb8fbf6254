"""Getting a damaged output out of DVC's cache.

An output is usually a hard link to DVC's copy, so damage reaches both. DVC trusts its copies by name: it would
restore the damaged one instead of running the stage, or link it in place of a good file that was just made.
"""

import filecmp
from pathlib import Path

from jdsr.base.hashing import hash_file


def discard_damaged(files: list[Path]) -> None:
    """Delete these outputs, and DVC's copies with the same damage. `dvc repro` or `dvc pull` then renews them."""
    files = [file for file in files if file.is_file()]
    if files and Path(".dvc").is_dir():
        from dvc.repo import Repo  # slow to import, and seldom needed

        with Repo() as repo:
            copies = list(Path(repo.cache.local.path).glob("??/*"))
        by_size: dict[int, list[Path]] = {}
        for file in files:
            by_size.setdefault(file.stat().st_size, []).append(file)
        for copy in copies:
            alike = (filecmp.cmp(copy, file, shallow=False) for file in by_size.get(copy.stat().st_size, []))
            if any(alike) and hash_file(copy, "md5") != copy.parent.name + copy.stem:
                copy.unlink()
    for file in files:
        file.unlink()
