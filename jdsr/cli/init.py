"""`jdsr init`: start a project that trains its own models."""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if need be; nothing in it is overwritten")
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="train on these pictures, not on the samples")


def run(arguments: argparse.Namespace) -> None:
    from jdsr.project import create_project

    create_project(arguments.folder, arguments.photos)
    print(f"Made a project in {arguments.folder}. To train:\n  cd {shlex.quote(str(arguments.folder))}\n  dvc repro")
