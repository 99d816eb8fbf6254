"""Shrink the ground truth into the networks' inputs."""

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.mosaic import make_inputs
from jdsr.layout import dataset_folder
from jdsr.settings import Params
from jdsr.task import Task
from stages.common import run_stage


def main(params: Params, dataset: str) -> None:
    task = params.get(Task, f"active.datasets.{dataset}.task")
    make_inputs(dataset_folder(dataset), task, params.get(DataRuntime, "runtime.data"))


if __name__ == "__main__":
    run_stage(main)
