"""`jdsr clean`: list what only takes room, and delete it when told to."""

import argparse
import os
import shutil

from jdsr.settings import Params


def clean_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--delete", action="store_true", help="delete what is listed; without this, nothing is")


def run_clean(arguments: argparse.Namespace) -> None:
    from jdsr.project.clean import find_surplus, no_training

    with no_training():
        surplus = find_surplus(Params())
        total = sum(item.size for item in surplus)
        for item in surplus:
            place = os.path.relpath(os.path.commonpath(item.paths))
            print(f"{item.size / 1e6:10,.1f} MB  {item.what} ({place})")
        if not surplus:
            print("Nothing here only takes room")
        elif not arguments.delete:
            print(f"Nothing was deleted. `jdsr clean --delete` deletes these {total / 1e6:,.1f} MB")
        else:
            for path in (path for item in surplus for path in item.paths):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            print(f"Deleted {total / 1e6:,.1f} MB. DVC's cache may hold copies: `dvc repro && dvc gc -w` frees those")
