"""The commands that make and tend a project."""

import argparse
import shlex
from pathlib import Path


def init_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if need be; nothing in it is overwritten")
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="train on these pictures, not on the samples")


def run_init(arguments: argparse.Namespace) -> None:
    from jdsr.project.init import create_project

    create_project(arguments.folder, arguments.photos)
    print(f"Made a project in {arguments.folder}. To train:\n  cd {shlex.quote(str(arguments.folder))}\n  dvc repro")


def use_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("profile", help="a profile in params.yaml, such as quick, paper or photos")
    parser.add_argument("folder", nargs="?", type=Path, help="for the photos profile: where your photographs are")


def run_use(arguments: argparse.Namespace) -> None:
    from jdsr.errors import JdsrError
    from jdsr.project.profiles import PHOTOS, use_photos, use_profile

    if arguments.folder is None:
        use_profile(Path("params.yaml"), arguments.profile)
    elif arguments.profile == PHOTOS:
        use_photos(Path("params.yaml"), arguments.folder)
    else:
        raise JdsrError(f"only the {PHOTOS} profile takes a folder; leave it out")
    print(f"`dvc repro` now runs the {arguments.profile} profile")


def check_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, default=Path("params.yaml"), help="default: params.yaml")


def run_check(arguments: argparse.Namespace) -> None:
    from jdsr.project.check import check_params
    from jdsr.settings import Params

    params = Params(arguments.file)
    profiles = params.get(dict, "profiles")
    paths = [f"profiles.{name}" for name in profiles]
    check_params(params, paths if params.get(dict, "active") in profiles.values() else [*paths, "active"])
    print(f"{arguments.file} is sound: {', '.join(profiles)}; the active profile is {params.get(str, 'active.name')}")
