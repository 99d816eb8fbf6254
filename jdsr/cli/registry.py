"""The commands that work on MLflow's store."""

import argparse
import json
import os
import socket
import sys
from collections.abc import Iterator
from typing import Any

from filelock import FileLock

from jdsr.base.layout import in_workspace
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import LOWER_IS_BETTER
from jdsr.evaluation.scores import MODEL, VALID, figure, rounded
from jdsr.project.evaluations import evaluate_experiment, rival_weights
from jdsr.registry.experiment import Experiment, aligned, are_scores_of, beaten_by, means_of, read_experiment
from jdsr.registry.promotion import promote, roll_back
from jdsr.registry.register import register
from jdsr.registry.versions import CANDIDATE, Model, Version, all_models, get_model, stored_scores
from jdsr.settings import Params
from jdsr.tracking.runs import flatten
from jdsr.tracking.store import Store, in_project, open_store, public_address, tracking_here

FORMAT = 1
HEADINGS = ["model", "version", "aliases", "valid dB", "classical", "validation", "commit", "test dB"]
LOOPBACK = "127.0.0.1"


def register_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXPERIMENT", help="of the active profile; it is scored first if need be")


def run_register(arguments: argparse.Namespace) -> None:
    from jdsr.project.experiments import check_result  # on use: it imports torch

    params, runtime = Params(), tracking_here()
    experiment = read_experiment(params, arguments.experiment, rival_weights)
    check_result(params, experiment.name)
    if (experiment.dataset.folder / "truth").is_dir():  # without the pictures, the scores in results/ must do
        with FileLock(in_workspace(f".jdsr/scoring-{experiment.name}.lock")):  # a second command finds it done
            evaluate_experiment(params, experiment.name)
    runtime.announce("The run, its scores and the model")
    with open_store(runtime) as store:
        register(store, experiment)


def models_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="show this model alone, with each decision about it")
    parser.add_argument("--json", action="store_true", help="print all lineage, scores and decisions as JSON")


def run_models(arguments: argparse.Namespace) -> None:
    with open_store(tracking_here(), create=False) as store:
        models = [get_model(store, arguments.name)] if arguments.name else all_models(store)
        listed = [(model, [Listed(store, each) for each in model.versions.values()]) for model in models]
    listed = [(model, versions) for model, versions in listed if versions]
    if arguments.json:
        details = {model.name: _details(model, versions) for model, versions in listed}
        print(json.dumps({"format": FORMAT, "models": details}, indent=1))
    elif not listed:
        print("jdsr has registered nothing here; run `dvc repro`")
    else:
        print(aligned([HEADINGS, *(each.row(model) for model, versions in listed for each in versions)]))
        for model, versions in listed:
            for line in _remarks(model, versions, with_decisions=bool(arguments.name)):
                print(line)


class Listed:
    """A version with the scores that its run holds."""

    def __init__(self, store: Store, version: Version) -> None:
        self.version, self.lineage, self.is_ensemble = version, version.lineage, False
        self.scores, self.lower_is_better = version.tagged_scores(), LOWER_IS_BETTER
        if (scores := stored_scores(store, version.run_id)) and are_scores_of(scores, version.lineage):
            means = flatten({name: rounded(methods[scores.subject]) for name, methods in means_of(scores).items()})
            self.scores, self.lower_is_better = dict(sorted(means)) | self.scores, scores.lower_is_better
            self.lineage = version.lineage.model_copy(update={"beaten_by": beaten_by(scores)})
            self.is_ensemble = scores.subject != MODEL

    def row(self, model: Model) -> list[str]:
        lineage, number = self.lineage, self.version.number
        marks = [lineage.demonstration and "demonstration", lineage.warning and "no success"]
        psnr = {name.removesuffix(".psnr"): value for name, value in self.scores.items() if name.endswith(".psnr")}
        return [
            model.name,
            str(number) + "".join(f" ({mark})" for mark in marks if mark),
            ", ".join(sorted(alias for alias, target in model.aliases.items() if target == number)),
            f"{lineage.valid_psnr:.2f}",
            f"{lineage.classical_psnr:.2f}",
            lineage.validation[:8],
            lineage.git_commit[:8] + ("+" if lineage.git_dirty else ""),
            ", ".join(f"{name} {value:.2f}" for name, value in psnr.items() if name != VALID),
        ]


def _details(model: Model, listed: list[Listed]) -> dict[str, Any]:
    versions = [
        {
            "version": each.version.number,
            "run_id": each.version.run_id,
            **each.lineage.model_dump(),
            "scores": each.scores,
            "lower_is_better": each.lower_is_better,
            "scores_are_of_self_ensemble": each.is_ensemble,
        }
        for each in listed
    ]
    decisions = [decision.model_dump() for decision in model.decisions()]
    return {"aliases": model.aliases, "versions": versions, "decisions": decisions}


def _remarks(model: Model, listed: list[Listed], with_decisions: bool) -> Iterator[str]:
    for each in listed:
        if each.lineage.warning:
            yield f"{each.version} is not a success: {each.lineage.warning}"
        for metric, is_lower in each.lower_is_better.items():
            role = "; it chooses the champion" if metric == each.lineage.chosen_by else ""
            if (role or metric not in LOWER_IS_BETTER) and f"{VALID}.{metric}" in each.scores:
                score = figure(metric, each.scores[f"{VALID}.{metric}"])
                yield f"{each.version}: {score} on validation ({'lower' if is_lower else 'higher'} is better{role})"
        if each.is_ensemble:
            yield f"{each.version}: these are the scores of its self-ensemble, which it does not run when served"
    for decision in model.decisions() if with_decisions else []:
        yield f"{decision.time[:19]}Z {decision}"
    if unfinished := model.unfinished():
        yield (
            f"{model.name}: the decision on version {unfinished.version} may not be carried out yet; "
            f"if its command was interrupted, run that again"
        )


def promote_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the registered model, which is its experiment's name")
    parser.add_argument("version", metavar="VERSION", nargs="?", help=f"a number or an alias (default: {CANDIDATE})")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--force", action="store_true", help="promote whatever the scores say, and record that")
    how.add_argument("--rollback", action="store_true", help="bring back the champion before this one")


def run_promote(arguments: argparse.Namespace) -> None:
    name = arguments.name
    if arguments.rollback and arguments.version:
        raise JdsrError(f"--rollback takes no version; to choose one, run `jdsr promote {name} VERSION --force`")
    (runtime := tracking_here()).announce("The decision and its reason")
    with open_store(runtime, create=False) as store:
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
    experiment = read_experiment(params, name, rival_weights)
    return experiment if (experiment.dataset.folder / "truth").is_dir() else None


def ui_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (default: 5000)")


def run_ui(arguments: argparse.Namespace) -> None:
    runtime, port = tracking_here(), arguments.port
    with open_store(runtime) as store:
        if store.sqlite is None:
            print(f"This project's runs are not kept here, but at {public_address(runtime.address)}")
            return
        experiment = store.client.get_experiment_by_name(runtime.experiment)
    # MLflow's first page shows traces of language models, of which there are none.
    page = f"/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning" if experiment else ""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError):
        raise JdsrError(f"port {port} is taken or not allowed; choose another with `jdsr ui --port N`") from None
    print(f"MLflow is starting at http://{LOOPBACK}:{port}{page} (Ctrl-C stops it)", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", store.sqlite.uri, "--registry-store-uri", store.sqlite.uri]
    command += ["--default-artifact-root", store.sqlite.artifacts, "--no-serve-artifacts"]
    # The job runner takes over a gigabyte of memory, for features that this project does not use.
    os.execve(sys.executable, command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ})
