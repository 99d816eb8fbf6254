"""The `jdsr` command. A subcommand is `NAME_options` and `run_NAME` in a module here, imported only when used."""

import argparse
import importlib
import sys
from pathlib import Path

from jdsr.base.device import DEVICES, on_device
from jdsr.base.process import collect_rarely
from jdsr.errors import short_errors

COMMANDS = {
    "develop": ("develop", "camera raws or mosaics to colour pictures of twice the size"),
    "upscale": ("upscale", "enlarge ordinary photographs"),
    "init": ("project", "start a project that trains its own models"),
    "upgrade": ("project", "bring a project up to the installed jdsr, keeping your edits"),
    "use": ("project", "choose the profile that `dvc repro` runs"),
    "check": ("project", "check every profile in params.yaml"),
    "clean": ("clean", "list what only takes room on the disk, or delete it"),
    "train": ("train", "train one experiment without Ray, alone or under torchrun"),
    "selftest": ("selftest", "check that this machine's GPU computes rightly, and time it"),
    "study": ("study", "train one experiment under many settings and seeds, and make one table"),
    "score": ("score", "score a model, or another tool's output, against ground truth"),
    "register": ("registry", "register a trained experiment in MLflow"),
    "models": ("registry", "list registered versions, aliases and scores"),
    "promote": ("registry", "make a version the champion if it earns that, or roll back"),
    "import": ("importing", "make a model of another project's checkpoint or ONNX file"),
    "export": ("export", "write a model as ONNX, or as weights of half the size"),
    "ui": ("registry", "open MLflow's web interface, for this machine alone"),
}
COMPUTING = ("develop", "upscale", "score", "train", "selftest")  # these take --device


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="jdsr", description="Joint demosaicing and super-resolution.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (home, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            module = importlib.import_module(f"jdsr.cli.{home}")
            getattr(module, f"{name}_options")(command)
            command.set_defaults(run=getattr(module, f"run_{name}"))
            if name in COMPUTING:
                command.add_argument("--device", choices=DEVICES, help="default: runtime.device, or a GPU if any")
    arguments = parser.parse_args(argv or ["--help"])
    collect_rarely()
    with short_errors(), on_device(_device(arguments)):
        return arguments.run(arguments) or 0


def _device(arguments: argparse.Namespace) -> str | None:
    if "device" not in arguments or arguments.device or not Path("params.yaml").is_file():
        return vars(arguments).get("device")
    from jdsr.project.device import device_here

    return device_here()
