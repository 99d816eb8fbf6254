"""Choose a dataset's pictures and their splits."""

from jdsr.datasets.sources import Sources, select
from jdsr.layout import dataset_folder
from jdsr.settings import Params
from stages.common import run_stage


def main(params: Params, dataset: str) -> None:
    sources = params.get(Sources, f"active.datasets.{dataset}.sources")
    select(sources).write(dataset_folder(dataset) / "selection.json")


if __name__ == "__main__":
    run_stage(main)
