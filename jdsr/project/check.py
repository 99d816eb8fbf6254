"""Checking the whole of params.yaml, and that its parts fit one another."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from jdsr.base.layout import train_folder
from jdsr.cluster.session import ClusterSettings
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import PatchSettings, PrepareSettings, Sources
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.models.build import NetworkSettings, build_network
from jdsr.registry.experiment import RegisterSettings
from jdsr.settings import Params, Settings, parse, suggest
from jdsr.task import Task
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS
from jdsr.training.worker import TrainRuntime


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
        raise ValueError("a name also names stages and folders; use letters, digits, - and _, and start with no _ or -")
    return name


Name = Annotated[str, AfterValidator(_plain_name)]


class Runtime(Settings):
    cluster: ClusterSettings
    data: DataRuntime
    train: TrainRuntime
    tracking: TrackingRuntime


class DatasetEntry(Settings):
    sources: Sources
    prepare: PrepareSettings
    task: Task
    patches: PatchSettings


class ExperimentEntry(Settings):
    dataset: str
    network: NetworkSettings
    train: Recipe
    evaluate: EvaluateSettings
    register_: RegisterSettings = Field(alias="register")


class Profile(Settings):
    name: str
    demonstration: bool
    datasets: dict[Name, DatasetEntry] = Field(min_length=1)
    experiments: dict[Name, ExperimentEntry] = Field(min_length=1)


class Document(Settings):
    format: Literal[1]
    runtime: Runtime
    profiles: dict[Name, Any]
    active: Any


def check_params(params: Params, profile_paths: list[str]) -> None:
    """Raise one error that lists every fault in the runtime section and in these profiles."""
    faults: list[str] = []
    with _noting(faults, "params.yaml"):
        parse(Document, params.values, "")
    for where in profile_paths:
        with _noting(faults, where):
            profile = params.get(Profile, where)
            for name, dataset in profile.datasets.items():
                with _noting(faults, f"{where}.datasets.{name}.patches"):
                    dataset.patches.check_task(dataset.task)
                    dataset.patches.check_sources(dataset.sources)
            for name in profile.experiments:
                with _noting(faults, f"{where}.experiments.{name}"):
                    _check_experiment(profile, name, f"{where}.experiments.{name}")
    if faults:
        raise JdsrError("\n".join(["params.yaml needs mending", *faults]))


def _check_experiment(profile: Profile, name: str, where: str) -> None:
    experiment = profile.experiments[name]
    if experiment.dataset not in profile.datasets:
        fix = suggest(experiment.dataset, list(profile.datasets))
        raise JdsrError(f"{where}.dataset: this profile has no dataset '{experiment.dataset}'; {fix}")
    dataset = profile.datasets[experiment.dataset]
    network = build_network(experiment.network, dataset.task, f"{where}.network")
    for scale in dataset.task.scales:
        if dataset.patches.size % (multiple := scale * network.geometry.multiple):
            raise ValueError(
                f"this network needs the patches.size of {experiment.dataset} to be a multiple of {multiple}"
            )
    outputs = [(train_folder(other) / WEIGHTS).resolve() for other in profile.experiments]
    if experiment.train.start_from and Path(experiment.train.start_from).resolve() in outputs:
        raise JdsrError(f"{where}.train.start_from: this run would replace that file; copy it, and name the copy")
    try:
        experiment.evaluate.check_task(dataset.task)
    except ValueError as error:
        raise JdsrError(f"{where}.evaluate: {error}") from None


@contextmanager
def _noting(faults: list[str], where: str) -> Iterator[None]:
    try:
        yield
    except JdsrError as error:
        faults.append(str(error))
    except ValueError as error:
        faults.append(f"{where}: {error}")
