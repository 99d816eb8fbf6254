"""Download the selected pictures."""

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.fetch import fetch
from jdsr.datasets.selection import Selection
from jdsr.layout import dataset_folder
from jdsr.settings import Params
from stages.common import run_stage


def main(params: Params, dataset: str) -> None:
    folder = dataset_folder(dataset)
    runtime = params.get(DataRuntime, "runtime.data")
    fetch(Selection.read(folder / "selection.json"), runtime).write(folder / "fetched.json")


if __name__ == "__main__":
    run_stage(main)
