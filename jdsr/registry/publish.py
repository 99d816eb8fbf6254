"""Logging the report to the runs that it is about."""

from pathlib import Path

from jdsr.base.hashing import hash_file
from jdsr.errors import JdsrError
from jdsr.tracking.store import Store

REPORT_TAG = "jdsr.report"


def publish_report(store: Store, report: Path, run_ids: list[str]) -> int:
    """Return how many runs lacked this page."""
    if not report.is_file():
        raise JdsrError(f"{report}: not found; run `dvc repro` to make it")
    digest = hash_file(report)
    lacking = [run_id for run_id in run_ids if store.client.get_run(run_id).data.tags.get(REPORT_TAG) != digest]
    for run_id in lacking:
        store.client.log_artifact(run_id, str(report))
        store.client.set_tag(run_id, REPORT_TAG, digest)
    return len(lacking)
