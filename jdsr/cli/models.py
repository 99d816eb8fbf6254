"""`jdsr models`: what the registry holds."""

import argparse
import json
from typing import Any

from jdsr.tracking.decisions import read_decisions
from jdsr.tracking.registry import SCORE_PREFIX, Model, Version, get_model, model_names
from jdsr.tracking.store import open_store, tracking_here

FORMAT = 1
HEADINGS = ["model", "version", "aliases", "valid dB", "classical", "validation", "commit", "test dB"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="show this model alone, with each decision about it")
    parser.add_argument("--json", action="store_true", help="print all lineage, scores and decisions as JSON")


def run(arguments: argparse.Namespace) -> None:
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
