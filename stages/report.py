"""Write one page over all experiments, and the tables that `dvc plots` draws."""

from jdsr.atomic import write_bytes
from jdsr.layout import REPORT
from jdsr.report.page import render_report
from jdsr.report.plots import write_plots
from jdsr.report.results import read_result
from jdsr.settings import Params
from stages.common import run_stage


def main(params: Params) -> None:
    results = [
        read_result(experiment, params.get(str, f"active.experiments.{experiment}.dataset"))
        for experiment in params.get(dict, "active.experiments")
    ]
    write_bytes(REPORT, render_report(params.get(str, "active.name"), results).encode())
    for result in results:
        write_plots(REPORT.with_name("plots"), result)
    print(f"open {REPORT} in a browser")


if __name__ == "__main__":
    run_stage(main)
