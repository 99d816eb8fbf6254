"""Getting each selected picture into the cache of ground truth, wherever its file is."""

from pathlib import Path

from jdsr.datasets.cache import DataRuntime, Mapper, run_all
from jdsr.datasets.download.downloads import Downloads
from jdsr.datasets.selection import Entry, local_file
from jdsr.datasets.truth import TruthJob, cache_key, is_cached, make_truth


def truth_array(entry: Entry, runtime: DataRuntime) -> Path:
    """Named by content and recipe alone, so datasets and renamed files share it."""
    return runtime.folder("truth") / f"{cache_key(entry.sha256, float(entry.halvings), entry.step)}.npy"


def make_missing_truth(entries: list[Entry], downloads: Downloads, mapper: Mapper) -> dict[Path, str]:
    """Returns the reason for each array that could not be made."""
    jobs = truth_jobs(entries, downloads)
    print(f"Preparing {len(jobs):,} of {len(entries):,} pictures; the rest are cached", flush=True)
    reasons = run_all(mapper, make_truth, jobs, "prepare")
    return {job.array: reason for job, reason in zip(jobs, reasons, strict=True) if reason}


def truth_jobs(entries: list[Entry], downloads: Downloads) -> list[TruthJob]:
    """One job for each array that is not in the cache."""
    jobs = {}
    for entry in entries:
        if not is_cached(array := truth_array(entry, downloads.runtime)):
            file = (downloads.picture(entry) or downloads.path(entry.download)) if entry.download else local_file(entry)
            jobs[array] = TruthJob(file, str(entry.sha256), entry.halvings, entry.step, array)
    return list(jobs.values())
