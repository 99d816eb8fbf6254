"""The stages that turn a dataset's sources into training pairs."""

from jdsr.settings import Params


def run_select(params: Params, dataset: str) -> None:
    from jdsr.base.layout import dataset_folder
    from jdsr.base.marks import set_mark
    from jdsr.datasets.cache import DataRuntime
    from jdsr.datasets.definition import read_dataset
    from jdsr.datasets.select import select_dataset

    select_dataset(dataset_folder(dataset), read_dataset(params, dataset), params.get(DataRuntime, "runtime.data"))
    set_mark(f"select@{dataset}")


def run_fetch(params: Params, dataset: str) -> None:
    from jdsr.base.layout import dataset_folder
    from jdsr.datasets.cache import DataRuntime
    from jdsr.datasets.fetch import fetch
    from jdsr.datasets.selection import Selection

    folder = dataset_folder(dataset)
    runtime = params.get(DataRuntime, "runtime.data")
    fetch(Selection.read(folder / "selection.json"), runtime).write(folder / "fetched.json")


def run_prepare(params: Params, dataset: str) -> None:
    from functools import partial

    from jdsr.base.layout import dataset_folder
    from jdsr.cluster.session import ClusterSettings
    from jdsr.cluster.tasks import map_on_cluster
    from jdsr.datasets.cache import DataRuntime
    from jdsr.datasets.definition import read_dataset
    from jdsr.datasets.prepare import prepare
    from jdsr.datasets.selection import Selection

    folder = dataset_folder(dataset)
    settings = read_dataset(params, dataset).prepare
    runtime = params.get(DataRuntime, "runtime.data")
    cluster = params.get(ClusterSettings, "runtime.cluster")
    mapper = partial(map_on_cluster, cluster) if cluster.address else None
    prepare(Selection.read(folder / "fetched.json"), settings, runtime, folder / "truth", mapper)


def run_mosaic(params: Params, dataset: str) -> None:
    from jdsr.base.layout import dataset_folder
    from jdsr.datasets.cache import DataRuntime
    from jdsr.datasets.mosaic import make_inputs
    from jdsr.task import Task

    task = params.get(Task, f"active.datasets.{dataset}.task")
    make_inputs(dataset_folder(dataset), task, params.get(DataRuntime, "runtime.data"))


def run_patches(params: Params, dataset: str) -> None:
    from jdsr.base.layout import dataset_folder
    from jdsr.datasets.definition import PatchSettings
    from jdsr.datasets.patches import make_patches

    make_patches(dataset_folder(dataset), params.get(PatchSettings, f"active.datasets.{dataset}.patches"))
