"""`jdsr adopt`: keep a training across an upgrade."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", help="an experiment of the active profile, whose dataset is already in data/")
    parser.add_argument("key", help="its earlier run: a folder's name in runtime.train.storage/EXPERIMENT")


def run(arguments: argparse.Namespace) -> None:
    from jdsr.errors import JdsrError
    from jdsr.hashing import SOURCE_ROOT
    from jdsr.settings import Params
    from jdsr.starts import pin_start
    from jdsr.training.adopt import adopt
    from jdsr.training.job import read_job
    from jdsr.training.runtime import TrainRuntime

    params, own = Params(), Path("jdsr")
    # The key must be that of the code which `dvc repro` runs.
    if own.is_dir() and not own.samefile(SOURCE_ROOT / own):
        raise JdsrError("this project runs its own copy of jdsr/; upgrade that, and run `python -m jdsr adopt` here")
    pin_start(params, arguments.experiment)
    job = read_job(params, arguments.experiment)
    step = adopt(job, params.get(TrainRuntime, "runtime.train").storage_root, arguments.key)
    print(f"{job.name}: now at step {step} of {job.recipe.steps}; `dvc repro` goes on from there")
