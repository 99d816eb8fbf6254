"""The commands that work on MLflow's store."""

import argparse
import json
import os
import socket
import sys
from typing import Any

from jdsr.base.hashing import hash_file
from jdsr.base.layout import evaluate_folder, train_folder
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import SCORES, read_scores
from jdsr.registry.decisions import read_decisions
from jdsr.registry.experiment import Experiment, read_experiment
from jdsr.registry.promotion import promote, roll_back
from jdsr.registry.register import register
from jdsr.registry.versions import CANDIDATE, SCORE_PREFIX, Model, Version, get_model, model_names
from jdsr.settings import Params
from jdsr.tracking.credentials import public_address
from jdsr.tracking.store import in_project, open_store, tracking_here
from jdsr.training.record import WEIGHTS, read_record

FORMAT = 1
HEADINGS = ["model", "version", "aliases", "valid dB", "classical", "validation", "commit", "test dB"]
LOOPBACK = "127.0.0.1"


def register_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXPERIMENT", help="of the active profile; it is scored first if need be")


def run_register(arguments: argparse.Namespace) -> None:
    params = Params()
    experiment = read_experiment(params, arguments.experiment)
    read_record(train_folder(experiment.name))  # says so if nothing was trained
    if not _is_scored(experiment):
        from jdsr.project.evaluations import evaluate_experiment

        evaluate_experiment(params, experiment.name)
    with open_store(tracking_here()) as store:
        register(store, experiment)


def _is_scored(experiment: Experiment) -> bool:
    folder = evaluate_folder(experiment.name)
    if not (folder / SCORES).is_file():
        return False
    scores, weights = read_scores(folder), hash_file(train_folder(experiment.name) / WEIGHTS)
    wanted = weights, experiment.evaluate, experiment.demonstration
    return (scores.weights_sha256, scores.settings, scores.demonstration) == wanted


def models_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="show this model alone, with each decision about it")
    parser.add_argument("--json", action="store_true", help="print all lineage, scores and decisions as JSON")


def run_models(arguments: argparse.Namespace) -> None:
    with open_store(tracking_here(), create=False) as store:
        models = [get_model(store, name) for name in ([arguments.name] if arguments.name else model_names(store))]
    models = [model for model in models if model.versions]
    if arguments.json:
        print(json.dumps({"format": FORMAT, "models": {model.name: _details(model) for model in models}}, indent=1))
    elif not models:
        print("jdsr has registered nothing here; run `dvc repro`")
    else:
        _print_table([HEADINGS, *(_row(model, version) for model in models for version in model.versions.values())])
        for decision in read_decisions(models[0]) if arguments.name else []:
            print(f"{decision.time[:19]}Z {decision}")


def _scores(version: Version) -> dict[str, float]:
    names = sorted(name for name in version.tags if name.startswith(SCORE_PREFIX))
    return {name.removeprefix(SCORE_PREFIX): float(version.tags[name]) for name in names}


def _details(model: Model) -> dict[str, Any]:
    versions = [
        {
            "version": version.number,
            "run_id": version.run_id,
            **version.lineage.model_dump(),
            "scores": _scores(version),
        }
        for version in model.versions.values()
    ]
    decisions = [decision.model_dump() for decision in read_decisions(model)]
    return {"aliases": model.aliases, "versions": versions, "decisions": decisions}


def _row(model: Model, version: Version) -> list[str]:
    lineage = version.lineage
    psnr = {name.removesuffix(".psnr"): value for name, value in _scores(version).items() if name.endswith(".psnr")}
    return [
        model.name,
        f"{version.number}{' (demonstration)' if lineage.demonstration else ''}",
        ", ".join(sorted(alias for alias, number in model.aliases.items() if number == version.number)),
        f"{lineage.valid_psnr:.2f}",
        f"{lineage.classical_psnr:.2f}",
        lineage.validation[:8],
        lineage.git_commit[:8] + ("+" if lineage.git_dirty else ""),
        ", ".join(f"{name} {value:.2f}" for name, value in psnr.items() if name != "valid"),
    ]


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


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


def ui_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (default: 5000)")


def run_ui(arguments: argparse.Namespace) -> None:
    runtime, port = tracking_here(), arguments.port
    with open_store(runtime) as store:
        if store.sqlite is None:
            print(f"This project's runs are not kept here, but at {public_address(runtime.address)}")
            return
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError):
        raise JdsrError(f"port {port} is taken or not allowed; choose another with `jdsr ui --port N`") from None
    print(f"MLflow is starting at http://{LOOPBACK}:{port}; Ctrl-C stops it", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", store.sqlite.uri, "--registry-store-uri", store.sqlite.uri]
    command += ["--default-artifact-root", store.sqlite.artifacts, "--no-serve-artifacts"]
    # The job runner takes over a gigabyte of memory, for features that this project does not use.
    os.execve(sys.executable, command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ})
