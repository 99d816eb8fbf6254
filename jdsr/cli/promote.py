"""`jdsr promote`: move the alias `champion`, or say why not."""

import argparse
from typing import Any

from jdsr.errors import JdsrError
from jdsr.settings import Params
from jdsr.tracking.experiment import Experiment, read_experiment
from jdsr.tracking.promotion import promote, roll_back
from jdsr.tracking.registry import CANDIDATE, get_model
from jdsr.tracking.store import in_project, open_store, tracking_here


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the registered model, which is its experiment's name")
    parser.add_argument("version", metavar="VERSION", nargs="?", help=f"a number or an alias (default: {CANDIDATE})")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--force", action="store_true", help="promote whatever the scores say, and record that")
    how.add_argument("--rollback", action="store_true", help="bring back the champion before this one")


def run(arguments: argparse.Namespace) -> None:
    name = arguments.name
    if arguments.rollback and arguments.version:
        raise JdsrError(f"--rollback takes no version; to choose one, run `jdsr promote {name} VERSION --force`")
    with open_store(tracking_here(), create=False) as store:
        if arguments.rollback:
            print(f"{name}: {roll_back(store, name)}")
            return
        version = get_model(store, name).version(arguments.version or CANDIDATE)
        decision = promote(store, version, _experiment_here(name), arguments.force)
    if decision and decision.action == "refused":
        raise JdsrError(f"{name}: {decision}")
    print(f"{name}: {decision}" if decision else f"{version} is the champion already")


def _experiment_here(name: str) -> Experiment | None:
    """The model's experiment, if this project has it and has prepared its pictures."""
    if not in_project() or name not in (params := Params()).get(dict[str, Any], "active.experiments"):
        return None
    experiment = read_experiment(params, name)
    return experiment if (experiment.dataset.folder / "truth").is_dir() else None
