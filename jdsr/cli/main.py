"""The `jdsr` command. Each subcommand is a module here with `add_arguments` and `run`, imported only when used."""

import argparse
import importlib
import sys

from jdsr.errors import short_errors
from jdsr.memory import collect_rarely

COMMANDS = {
    "develop": "camera raws or mosaics to colour pictures of twice the size",
    "upscale": "enlarge ordinary photographs four times",
    "init": "start a project that trains its own models",
    "use": "choose the profile that `dvc repro` runs",
    "check": "check every profile in params.yaml",
    "train": "train one experiment without Ray, alone or under torchrun",
    "adopt": "go on with a training that an upgrade would start again",
    "score": "score a model, or another tool's output, against ground truth",
    "register": "register a trained experiment in MLflow",
    "models": "list registered versions, aliases and scores",
    "promote": "make a version the champion if it earns that, or roll back",
    "export": "write a model as ONNX",
    "ui": "open MLflow's web interface, for this machine alone",
}


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="jdsr", description="Joint demosaicing and super-resolution.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            module = importlib.import_module(f"jdsr.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv or ["--help"])
    collect_rarely()
    with short_errors():
        return arguments.run(arguments) or 0
