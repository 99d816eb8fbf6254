"""Decode, halve and filter the pictures into ground truth."""

from functools import partial

from jdsr.cluster.settings import ClusterSettings
from jdsr.cluster.tasks import map_on_cluster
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
    cluster = params.get(ClusterSettings, "runtime.cluster")
    mapper = partial(map_on_cluster, cluster) if cluster.address else None
    prepare(Selection.read(folder / "fetched.json"), settings, runtime, folder / "truth", mapper)


if __name__ == "__main__":
    run_stage(main)
