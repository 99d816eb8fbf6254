"""Index the training patches and summarise the dataset."""

from jdsr.datasets.patches import PatchSettings, make_patches
from jdsr.layout import dataset_folder
from jdsr.settings import Params
from stages.common import run_stage


def main(params: Params, dataset: str) -> None:
    make_patches(dataset_folder(dataset), params.get(PatchSettings, f"active.datasets.{dataset}.patches"))


if __name__ == "__main__":
    run_stage(main)
