from typing import Any

from jdsr.layout import REPORT
from jdsr.settings import Params
from jdsr.tracking.publish import publish_report
from jdsr.tracking.receipt import registered_run
from jdsr.tracking.store import TrackingRuntime, open_store
from stages.common import run_stage


def main(params: Params) -> None:
    run_ids = [registered_run(name) for name in params.get(dict[str, Any], "active.experiments")]
    with open_store(params.get(TrackingRuntime, "runtime.tracking"), create=False) as store:
        added = publish_report(store, REPORT, run_ids)
    print(f"{REPORT} is in {len(run_ids)} MLflow runs, {added} of them newly")


if __name__ == "__main__":
    run_stage(main)
