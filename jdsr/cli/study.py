"""`jdsr study`: an experiment under many settings and seeds, through DVC's queue, and one table of the results."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path


def study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", help="an experiment of the active profile")
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="KEY=A,B",
        help="as in network.width=16,32 train.seed=0,1,2; with none, only the table of the finished runs is made",
    )
    parser.add_argument("--name", help="of the study, its table and its runs; default: the experiment's")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; default: 1")


def run_study(arguments: argparse.Namespace) -> None:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    from jdsr.base.layout import STUDIES
    from jdsr.errors import JdsrError
    from jdsr.project.studies import combinations, finished_trials, queue_study
    from jdsr.report.study import study_sheet, write_study
    from jdsr.settings import Params

    params, experiment, name, queued = Params(), arguments.experiment, arguments.name or arguments.experiment, []
    params.get(dict, f"active.experiments.{experiment}")
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
        raise JdsrError(f"--name {name}: also names files; use letters, digits, - and _")
    if arguments.jobs < 1:
        raise JdsrError("--jobs: must be at least 1")
    try:
        if arguments.settings:
            with Repo() as repo:
                queued = queue_study(repo, name, experiment, combinations(params, experiment, arguments.settings))
            path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
            command = [sys.executable, "-m", "dvc", "exp", "run", "--run-all", "--jobs", str(arguments.jobs)]
            subprocess.run(command, env=os.environ | {"PATH": path})
        with Repo() as repo:
            trials = finished_trials(repo, name, experiment, any_commit=not queued)
    except DvcException as error:
        raise JdsrError(f"DVC: {error}") from None
    if trials:
        sheet = study_sheet(name, experiment, trials)
        write_study(name, experiment, sheet)
        print(f"\n{sheet.markdown()}\n\nThis is {STUDIES / name}.md, .csv and .tex. `dvc repro` puts it in the report.")
        print("To register a run, write its settings into params.yaml and run `dvc repro`, which finds it trained.")
        print("`dvc exp apply` would also put your code and all of results/ back to when the study was queued.")
    if failed := [each for each in queued if each not in {trial.result.name for trial in trials}]:
        raise JdsrError(f"{', '.join(failed)} did not finish; see `dvc queue logs {failed[0]}`, then run this again")
    if not trials:
        raise JdsrError(f"the study {name} has no finished run; give it settings, or see `dvc queue status`")
