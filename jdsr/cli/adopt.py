"""`jdsr adopt`: keep a training across an upgrade."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", help="an experiment of the active profile, whose dataset is already in data/")
    parser.add_argument("key", help="its earlier run: a folder's name in runtime.train.storage/EXPERIMENT")


def run(arguments: argparse.Namespace) -> None:
    from jdsr.settings import Params
    from jdsr.starts import pin_start
    from jdsr.training.adopt import adopt
    from jdsr.training.job import read_job
    from jdsr.training.runtime import TrainRuntime

    params = Params()
    pin_start(params, arguments.experiment)
    job = read_job(params, arguments.experiment)
    step = adopt(job, params.get(TrainRuntime, "runtime.train").storage_root, arguments.key)
    print(f"{job.name}: now at step {step} of {job.recipe.steps}; `dvc repro` goes on from there")
