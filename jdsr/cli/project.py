"""The commands that make and tend a project."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path


def init_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if need be; nothing in it is overwritten")
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="train on these pictures, not on the samples")


def run_init(arguments: argparse.Namespace) -> None:
    from jdsr.project.init import create_project

    create_project(arguments.folder, arguments.photos)
    print(f"Made a project in {arguments.folder}. To train:\n  cd {shlex.quote(str(arguments.folder))}\n  dvc repro")


def upgrade_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: this folder")


def run_upgrade(arguments: argparse.Namespace) -> None:
    from jdsr.project.upgrade import upgrade_project

    done = upgrade_project(arguments.folder)
    print(f"The project has jdsr {done.version}: {len(done.written)} files written, {len(done.removed)} removed.")
    if done.to_merge:
        print("Your edits are kept, but jdsr has changed these files too, and the project may fail until they match.")
        print("Before `dvc repro`, carry your edits into the new file and move it over yours:")
        for name, beside in done.to_merge.items():
            print(f"  {name} (new: {beside})")
    if done.stranded:
        print("You edited these files, which jdsr no longer runs. Carry your edits over, then delete them:")
        for name, home in done.stranded.items():
            print(f"  {name}" + (f" (its code is now in {home})" if home else ""))
    if done.still_imported:
        print("These old files stay while your code imports them. Change the imports, then upgrade again:")
        for name, user in done.still_imported.items():
            print(f"  {name} (for {user})")


def use_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("profile", help="a profile in params.yaml, such as quick, paper or photos")
    parser.add_argument("folder", nargs="?", type=Path, help="for the photos profile: where your photographs are")


def run_use(arguments: argparse.Namespace) -> None:
    from jdsr.errors import JdsrError
    from jdsr.project.profiles import PHOTOS, use_photos, use_profile

    if arguments.folder is None:
        saved = use_profile(Path("params.yaml"), arguments.profile)
    elif arguments.profile == PHOTOS:
        saved = use_photos(Path("params.yaml"), arguments.folder)
    else:
        raise JdsrError(f"only the {PHOTOS} profile takes a folder; leave it out")
    if saved:
        print(f"Your own `active` block is now the profile {saved}; `jdsr use {saved}` brings it back")
    print(f"`dvc repro` now runs the {arguments.profile} profile")
    if Path(".dvc").is_dir() and any(Path("results").glob("*/train/run.json")):
        # The other profile's stages have just left the pipeline, and `dvc push` and `dvc gc` would forget their runs.
        command = [sys.executable, "-m", "dvc", "repro", "--quiet", "--single-item", "--force", "keep"]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        if subprocess.run(command, env=os.environ | {"PATH": path}).returncode:
            print("Run `dvc repro keep` before `dvc push` or `dvc gc`, so that they see every finished run")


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
