"""Decode, halve and filter the pictures into ground truth."""

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.prepare import PrepareSettings, prepare
from jdsr.datasets.selection import Selection
from jdsr.layout import dataset_folder
from jdsr.settings import Params
from stages.common import run_stage


def main(params: Params, dataset: str) -> None:
    folder = dataset_folder(dataset)
    settings = params.get(PrepareSettings, f"active.datasets.{dataset}.prepare")
    runtime = params.get(DataRuntime, "runtime.data")
    prepare(Selection.read(folder / "fetched.json"), settings, runtime, folder / "truth")


if __name__ == "__main__":
    run_stage(main)
