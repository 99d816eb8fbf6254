"""`jdsr check`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, default=Path("params.yaml"), help="default: params.yaml")


def run(arguments: argparse.Namespace) -> None:
    from jdsr.check import check_params
    from jdsr.settings import Params

    params = Params(arguments.file)
    profiles = params.get(dict, "profiles")
    paths = [f"profiles.{name}" for name in profiles]
    check_params(params, paths if params.get(dict, "active") in profiles.values() else [*paths, "active"])
    print(f"{arguments.file} is sound: {', '.join(profiles)}; the active profile is {params.get(str, 'active.name')}")
