"""Checking the whole of params.yaml, and that its parts fit one another."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from jdsr.base.device import DeviceName
from jdsr.cluster.session import ClusterSettings
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import DatasetSettings
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.imaging.chain import check_degradations
from jdsr.inference.loading import load_model
from jdsr.models.build import NetworkSettings, check_network
from jdsr.models.network import Network
from jdsr.models.weights import read_description, save_weights
from jdsr.project.evaluations import check_evaluation
from jdsr.project.experiments import check_order
from jdsr.project.resolve import shipped_names
from jdsr.project.starts import earlier_experiment, find_other_weights, find_start
from jdsr.registry.experiment import RegisterSettings
from jdsr.settings import Params, Settings, parse, suggest
from jdsr.task import Task
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.batches import check_batches
from jdsr.training.job import Design
from jdsr.training.objective import try_out
from jdsr.training.outside import Outside, moved
from jdsr.training.recall import begun_runs, finished_runs
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS, Run, Start
from jdsr.training.request import complete_network
from jdsr.training.worker import TrainRuntime

WITH_WEIGHTS = ("teacher", "perceptual", "lpips")  # which only the active profile may ask for


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
        raise ValueError("a name also names stages and folders; use letters, digits, - and _, and start with no _ or -")
    return name


Name = Annotated[str, AfterValidator(_plain_name)]


class Runtime(Settings):
    device: DeviceName | None = None
    cluster: ClusterSettings
    data: DataRuntime
    train: TrainRuntime
    tracking: TrackingRuntime


class ExperimentEntry(Settings):
    dataset: str
    network: dict[str, Any] = Field(default_factory=dict)  # with a start, it need say only what differs
    train: Recipe
    evaluate: EvaluateSettings = EvaluateSettings()
    register_: RegisterSettings = Field(RegisterSettings(), alias="register")


class Profile(Settings):
    name: str
    demonstration: bool
    datasets: dict[Name, DatasetSettings] = Field(min_length=1)
    experiments: dict[Name, ExperimentEntry] = Field(min_length=1)


class Document(Settings):
    format: Literal[1]
    runtime: Runtime
    recipes: Any = None  # blocks for the profiles to merge, which are checked there
    profiles: dict[Name, Any]
    active: Any


def check_params(params: Params, profile_paths: list[str], tried: int | None = None) -> None:
    """Raise one error that lists every fault in the runtime section and in these profiles.

    With `tried`, only so many experiments, from the first, are built and tried out.
    """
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
                with _noting(faults, steps := f"{where}.datasets.{name}.task.degradations"):
                    check_degradations(dataset.task.degradations, dataset.task.scales, steps)
            checker = Checker(params, profile, where, is_active=params.get(dict, where) == params.values.get("active"))
            for name in list(profile.experiments)[:tried]:
                with _noting(faults, f"{where}.experiments.{name}"):
                    checker.check(name)
    if faults:
        raise JdsrError("\n".join(["params.yaml needs mending", *faults]))


@dataclass
class Checker:
    """Builds a profile's networks in order, as training would begin them."""

    params: Params
    profile: Profile
    where: str
    is_active: bool  # another profile's files may be on another machine, and its registry too
    built: dict[str, tuple[NetworkSettings, Network]] = field(default_factory=dict)

    def check(self, name: str) -> None:
        experiment, where = self.profile.experiments[name], f"{self.where}.experiments.{name}"
        if not (dataset := self.profile.datasets.get(experiment.dataset)):
            fix = suggest(experiment.dataset, list(self.profile.datasets))
            raise JdsrError(f"{where}.dataset: this profile has no dataset '{experiment.dataset}'; {fix}")
        check_batches(dataset.task, experiment.train, f"{where}.train")
        network = self._first_network(name, dataset.task, where)
        if network:
            size = min(dataset.patches.size, experiment.train.validation_crop)
            check_network(network, self.built[name][0], size, f"{where}.network")
        for scale in dataset.task.scales:
            if network and dataset.patches.size % (multiple := scale * network.geometry.multiple):
                raise ValueError(
                    f"this network needs the patches.size of {experiment.dataset} to be a multiple of {multiple}"
                )
        self._try_plugins(name, dataset, where)
        datasets, entries = self.profile.datasets, self.profile.experiments.items()
        tasks = {other: datasets[entry.dataset].task for other, entry in entries if entry.dataset in datasets}
        check_evaluation(self.params, self.where, name, tasks, self.is_active)

    def _first_network(self, name: str, task: Task, where: str) -> Network | None:
        """None if the start cannot be looked at, and need not be."""
        experiment, names = self.profile.experiments[name], list(self.profile.experiments)
        model, start, settings, source = experiment.train.start_from, Start(), None, None
        if model and (earlier := earlier_experiment(model, names)):
            check_order(earlier, name, names, f"{where}.train.start_from")
            if earlier not in self.built:
                return None
            settings, source = self.built[earlier]
        elif model:
            if self._is_elsewhere(model):
                return None
            start = find_start(model, names)
            if (start.shipped or start.problem) and _has_begun(self.params, name, experiment):
                return None  # that run needs its start no more, and a new one is checked as it begins
            if not start.path:
                raise JdsrError(f"{where}.train.start_from: {start.problem}")
            settings = read_description(start.path).network
        complete = complete_network(experiment.network, settings, where, experiment.train.start_partly)
        design = Design(where, complete, task, experiment.train)
        network = design.first_network(start.path)
        if source:
            design.take_over(network, source)
        self.built[name] = design.network, network
        return network

    def _try_plugins(self, name: str, dataset: DatasetSettings, where: str) -> None:
        """All but those whose weights cannot be looked at, and need not be."""
        recipe, names = self.profile.experiments[name].train, list(self.profile.experiments)
        for key, plugin in [*(("loss", loss) for loss in recipe.loss), ("choose_by", recipe.choose_by)]:
            if plugin is None or not (self.is_active or plugin.file or plugin.name not in WITH_WEIGHTS):
                continue
            outside = Outside.of(None, plugin)
            with tempfile.TemporaryDirectory() as scratch:
                found = find_other_weights(outside, names)
                for model in outside.models:
                    if earlier := earlier_experiment(model, names):
                        check_order(earlier, name, names, f"{where}.train.{key}")
                        found[model] = self._untrained(earlier, Path(scratch))
                problem = next((each.problem for each in found.values() if each.problem), None)
                if problem and not any(finished_runs(name)):
                    raise JdsrError(f"{where}.train.{key}: {problem}")
                if len(places := {named: each.path for named, each in found.items() if each.path}) == len(found):
                    try_out(
                        moved(plugin, places, load_model), dataset.task, dataset.patches.size, f"{where}.train.{key}"
                    )

    def _untrained(self, experiment: str, folder: Path) -> Start:
        """Weights that stand in for an earlier experiment's result."""
        if experiment not in self.built:
            return Start()
        settings, network = self.built[experiment]
        save_weights(folder / WEIGHTS, network, settings.file)
        return Start(folder / WEIGHTS)

    def _is_elsewhere(self, model: str) -> bool:
        return not (self.is_active or model in shipped_names() or Path(model).expanduser().is_file())


def _has_begun(params: Params, name: str, experiment: ExperimentEntry) -> bool:
    runs: list[Run] = [record for _, record in finished_runs(name)]
    runs += [earlier.run for earlier in begun_runs(name, params.get(TrainRuntime, "runtime.train").storage_root)]
    return any(
        run.settings["train"].get("start_from") == experiment.train.start_from
        and experiment.network.items() <= run.settings["network"].items()
        for run in runs
    )


@contextmanager
def _noting(faults: list[str], where: str) -> Iterator[None]:
    try:
        yield
    except JdsrError as error:
        faults.append(str(error))
    except ValueError as error:
        faults.append(f"{where}: {error}")
