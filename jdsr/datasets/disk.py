"""The disk that a fetch will take, checked before its first byte."""

import shutil

from jdsr.datasets.downloads import Downloads
from jdsr.datasets.selection import Download, Entry
from jdsr.errors import JdsrError

WITH_INPUTS = 1.25  # the inputs at x2 are a quarter of the ground truth
MORE_ROOM = "free some space, move runtime.data.cache to a larger disk, or set runtime.data.low_disk to true"


def check_disk(wanted: dict[Download, list[Entry]], downloads: Downloads) -> int:
    """Say what is needed and stop if it is not there. Returns the bytes still to download."""
    runtime = downloads.runtime
    remaining = {download: _remaining(download, downloads) for download in wanted}
    singles = sorted((size for download, size in remaining.items() if not download.unpack), reverse=True)
    needed = sum(singles[: runtime.connections] if runtime.low_disk else singles)
    # An archive lies beside its pictures until they are all unpacked.
    needed += sum(size + download.size for download, size in remaining.items() if download.unpack)
    pixels = sum(entry.count * entry.pixels / 4**entry.halvings for entries in wanted.values() for entry in entries)
    needed += round(3 * pixels * WITH_INPUTS)

    downloads.folder.mkdir(parents=True, exist_ok=True)
    free, total = shutil.disk_usage(downloads.folder).free, sum(remaining.values())
    plan = (
        f"{len(wanted):,} files to fetch, about {_size(total)} to download; with the prepared pictures "
        f"that needs about {_size(needed)} in {runtime.cache}, where {_size(free)} are free"
    )
    if needed > free:
        raise JdsrError(f"{plan}; {MORE_ROOM}")
    print(plan, flush=True)
    return total


def _remaining(download: Download, downloads: Downloads) -> int:
    part = downloads.path(download, ".part")
    return 0 if downloads.on_disk(download) else max(download.size - (part.stat().st_size if part.is_file() else 0), 0)


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
