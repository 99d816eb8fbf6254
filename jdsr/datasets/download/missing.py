"""Downloading what some pictures still need, after a check that the disk has room for it."""

import errno
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed

from filelock import FileLock
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from jdsr.datasets.download.downloads import Downloads, by_download
from jdsr.datasets.selection import Download, Entry, local_file
from jdsr.datasets.truth_cache import TruthCache, TruthJob, make_truth
from jdsr.errors import JdsrError

MAX_FAILURES_IN_A_ROW = 8  # one missing file does not stop the others, but a dead host does
WITH_INPUTS = 1.25  # the inputs at x2 are a quarter of the ground truth
MORE_ROOM = "free some space, move runtime.data.cache to a larger disk, or set runtime.data.low_disk to true"


def download_missing(
    entries: list[Entry], downloads: Downloads, cache: TruthCache, spare_left_out: bool = False
) -> None:
    """Afterwards each picture has either its file or its ground truth on this machine."""
    grouped = by_download(entries)
    known = downloads.known([entry for users in grouped.values() for entry in users])
    without_file = [entry for entry in known if not downloads.picture(entry)]
    spared = {*cache.find(without_file), *(entry for entry in without_file if spare_left_out and cache.verdicts(entry))}
    wanted = {
        download: users
        for download, users in grouped.items()
        if _is_missing(download, users, downloads, spared) or _is_surplus(download, downloads)
    }
    if not wanted:
        return
    total = check_disk(wanted, downloads)
    try:
        with tqdm(desc="fetch", total=total, unit="B", unit_scale=True, delay=2, mininterval=1) as progress:
            failures = _fetch_all(wanted, downloads, cache, spared, progress.update)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise JdsrError(f"{downloads.runtime.cache}: the disk is full; {MORE_ROOM}. What was fetched is kept") from None
    if failures:
        listed = "\n".join(sorted(failures)[:MAX_FAILURES_IN_A_ROW])
        raise JdsrError(f"could not fetch {len(failures):,} of {len(wanted):,} files; what arrived is kept\n{listed}")


def _fetch_all(
    wanted: dict[Download, list[Entry]],
    downloads: Downloads,
    cache: TruthCache,
    spared: set[Entry],
    on_bytes: Callable[[int], object],
) -> list[str]:
    stop = threading.Event()

    def fetch_one(download: Download) -> None:
        entries = wanted[download]
        # Projects may share one cache.
        with FileLock(downloads.path(download, ".lock")):
            known = downloads.known(entries)
            if _is_missing(download, entries, downloads, {*spared.intersection(known), *cache.find(known)}):
                downloads.obtain(download, None if download.unpack else entries[0].sha256, on_bytes, stop)
            if _is_surplus(download, downloads):
                reasons = [make_truth(job) for job in truth_jobs(downloads.known(entries), downloads, cache)]
                # An unusable file stays, or every run of `prepare` would download it again.
                if not any(reasons):
                    downloads.path(download).unlink()

    failures, in_a_row = [], 0
    with threadpool_limits(1), ThreadPoolExecutor(downloads.runtime.connections) as pool:
        try:
            for future in as_completed([pool.submit(fetch_one, download) for download in wanted]):
                try:
                    future.result()
                    in_a_row = 0
                except JdsrError as error:
                    failures.append(str(error))
                    in_a_row += 1
                    if in_a_row == MAX_FAILURES_IN_A_ROW:
                        break
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return failures


def truth_jobs(entries: list[Entry], downloads: Downloads, cache: TruthCache) -> list[TruthJob]:
    """One job for each array that is not in the cache."""
    found, jobs = cache.find(entries), {}
    for entry in entries:
        if entry not in found:
            file = (downloads.picture(entry) or downloads.path(entry.download)) if entry.download else local_file(entry)
            array = cache.arrays(entry)[0]
            jobs[array] = TruthJob(entry, file, array, bool(entry.download) and file.is_relative_to(downloads.folder))
    return list(jobs.values())


def _is_missing(download: Download, entries: list[Entry], downloads: Downloads, spared: set[Entry]) -> bool:
    known, record = downloads.known(entries), downloads.record(download)
    if len(known) < sum(entry.count for entry in entries) and not (record and record.sha256):
        return True
    return not all(entry in spared or downloads.picture(entry) for entry in known)


def _is_surplus(download: Download, downloads: Downloads) -> bool:
    return downloads.runtime.low_disk and not download.unpack and downloads.path(download).is_file()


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
