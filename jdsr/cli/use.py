"""`jdsr use`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("profile", help="a profile in params.yaml, such as quick, paper or photos")
    parser.add_argument("folder", nargs="?", type=Path, help="for the photos profile: where your photographs are")


def run(arguments: argparse.Namespace) -> None:
    from jdsr.errors import JdsrError
    from jdsr.profiles import PHOTOS, use_photos, use_profile

    if arguments.folder is None:
        use_profile(Path("params.yaml"), arguments.profile)
    elif arguments.profile == PHOTOS:
        use_photos(Path("params.yaml"), arguments.folder)
    else:
        raise JdsrError(f"only the {PHOTOS} profile takes a folder; leave it out")
    print(f"`dvc repro` now runs the {arguments.profile} profile")
