"""Downloading what a selection still needs, and completing it with the hash of every file."""

import errno
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import PurePosixPath

from filelock import FileLock
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.disk import MORE_ROOM, check_disk
from jdsr.datasets.downloads import Downloads
from jdsr.datasets.originals import truth_array, truth_jobs
from jdsr.datasets.selection import Download, Entry, Selection
from jdsr.datasets.truth import is_cached, make_truth
from jdsr.errors import JdsrError

MAX_FAILURES_IN_A_ROW = 8  # one missing file does not stop the others, but a dead host does


def fetch(selection: Selection, runtime: DataRuntime) -> Selection:
    downloads = Downloads(runtime)
    download_missing(selection.entries, downloads)
    return Selection(_completed(selection.entries, downloads), selection.notes)


def download_missing(entries: list[Entry], downloads: Downloads) -> None:
    """Afterwards each picture has either its file or its ground truth on this machine."""
    grouped = defaultdict(list)
    for entry in entries:
        if entry.download:
            grouped[entry.download].append(entry)
    wanted = {
        download: users
        for download, users in grouped.items()
        if _is_missing(download, users, downloads) or _is_surplus(download, downloads)
    }
    if not wanted:
        return
    total = check_disk(wanted, downloads)
    try:
        with tqdm(desc="fetch", total=total, unit="B", unit_scale=True, delay=2, mininterval=1) as progress:
            failures = _fetch_all(wanted, downloads, progress.update)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise JdsrError(f"{downloads.runtime.cache}: the disk is full; {MORE_ROOM}. What was fetched is kept") from None
    if failures:
        listed = "\n".join(sorted(failures)[:MAX_FAILURES_IN_A_ROW])
        raise JdsrError(f"could not fetch {len(failures):,} of {len(wanted):,} files; what arrived is kept\n{listed}")


def _fetch_all(
    wanted: dict[Download, list[Entry]], downloads: Downloads, on_bytes: Callable[[int], object]
) -> list[str]:
    stop = threading.Event()

    def fetch_one(download: Download) -> None:
        entries = wanted[download]
        # Projects may share one cache.
        with FileLock(downloads.path(download, ".lock")):
            if _is_missing(download, entries, downloads):
                downloads.obtain(download, None if download.unpack else entries[0].sha256, on_bytes, stop)
            if _is_surplus(download, downloads):
                reasons = [make_truth(job) for job in truth_jobs(_completed(entries, downloads), downloads)]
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


def _is_missing(download: Download, entries: list[Entry], downloads: Downloads) -> bool:
    if not entries[0].sha256 and not downloads.record(download):
        return True
    return not all(
        is_cached(truth_array(entry, downloads.runtime)) or downloads.picture(entry)
        for entry in _completed(entries, downloads)
    )


def _is_surplus(download: Download, downloads: Downloads) -> bool:
    return downloads.runtime.low_disk and not download.unpack and downloads.path(download).is_file()


def _completed(entries: list[Entry], downloads: Downloads) -> list[Entry]:
    """One entry for each picture, with the hash of its file."""
    completed = []
    for entry in entries:
        if entry.sha256 or not entry.download:
            completed.append(entry)
            continue
        record = downloads.record(entry.download)
        assert record
        if not entry.download.unpack:
            completed.append(replace(entry, sha256=record.sha256))
            continue
        paths = sorted(path for path in record.members if path.startswith(f"{entry.path}/"))[: entry.count]
        if len(paths) < entry.count:
            raise JdsrError(
                f"{entry.download.name}: holds {len(paths)} pictures in {entry.path}, not {entry.count}; "
                f"lower the `count` of source '{entry.source}', or use the published archive"
            )
        completed += [
            replace(entry, id=PurePosixPath(path).stem, path=path, sha256=record.members[path], count=1)
            for path in paths
        ]
    return completed
