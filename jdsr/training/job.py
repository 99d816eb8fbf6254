"""One experiment's training: how its network begins, and the job that workers are given."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch

from jdsr.base.code import SOURCE_ROOT, hash_code
from jdsr.base.probe import Probe
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.network import Network
from jdsr.models.partial import PartlyLoaded, load_partly
from jdsr.models.weights import load_weights, read_description
from jdsr.models.wrapped import Wrapped
from jdsr.task import Task
from jdsr.training.learner import parameter_groups
from jdsr.training.loop import Journal, train
from jdsr.training.objective import try_out
from jdsr.training.outside import LoadModel, Outside, moved, plugins_in
from jdsr.training.probing import take_probe
from jdsr.training.recipe import Recipe
from jdsr.training.record import Listener, Run
from jdsr.training.storage import Checkpoints, Storage, open_storage
from jdsr.training.worker import Worker

REVISION = 1  # raise it for an edit that changes the weights in a way that no probe shows


@dataclass(frozen=True)
class Design:
    """A network for a task, and how to train it. `where` is the experiment's dotted path, for messages."""

    where: str
    network: NetworkSettings
    task: Task
    recipe: Recipe

    @property
    def outside(self) -> Outside:
        return Outside.of(self.network.file, self.task, self.recipe)

    def moved(self, places: Mapping[str, Path], load_model: LoadModel) -> "Design":
        """With the outside files, by their names in the settings, at these paths."""
        network, task, recipe = moved((self.network, self.task, self.recipe), places, load_model)
        return replace(self, network=network, task=task, recipe=recipe)

    def try_plugins(self, patch_size: int) -> None:
        """Raises if a loss or the metric would not work in training."""
        for loss in self.recipe.loss:
            try_out(loss, self.task, patch_size, f"{self.where}.train.loss")
        if self.recipe.choose_by:
            try_out(self.recipe.choose_by, self.task, patch_size, f"{self.where}.train.choose_by")

    def new_network(self) -> Network:
        torch.manual_seed(self.recipe.seed)
        network = build_network(self.network, self.task, f"{self.where}.network")
        key = "layer_rates"
        try:
            parameter_groups(network, self.recipe)
            if self.recipe.initial == "identity":
                key = "initial"
                network.start_as_identity()
        except ValueError as error:
            raise JdsrError(f"{self.where}.train.{key}: {error}") from None
        return network

    def first_network(self, start: Path | None) -> Network:
        network = self.new_network()
        if start and self.recipe.start_partly:
            self._take_partly(network, safetensors.torch.load_file(start))
        elif start:
            self.take_over(network, load_weights(start, self._file_for(start)))
        return network

    def partial_start(self, start: Path | None) -> PartlyLoaded | None:
        if not (start and self.recipe.start_partly):
            return None
        return self._take_partly(self.new_network(), safetensors.torch.load_file(start))

    def take_over(self, network: Network, source: Network) -> None:
        if self.recipe.start_partly:
            self._take_partly(network, source.state_dict())
        # Shapes alone would let through a change of strides or of the skip.
        elif _layout(source) == _layout(network):
            network.load_state_dict(source.state_dict())
        elif not (_sides(source) == _sides(network) and network.grow_from(source)):
            raise JdsrError(
                f"{self.where}.train.start_from: {self.recipe.start_from} is a {_kind(source)} network with "
                f"{source.architecture}, for {source.task.describe()}; give this experiment the same, leave out "
                "its network, or set train.start_partly: true to take the layers that fit"
            )

    def own_code(self) -> str | None:
        return self.outside.fingerprint()

    def code(self) -> dict[str, str]:
        """Of ours. Networks and plug-ins are loaded by name, so no import leads to them."""
        own = [file for code in self.outside.own_code().values() for file in code.files.values()]
        modules = {each.BUILT_IN for each in plugins_in([self.task, self.recipe]) if not each.file}
        plugged = [SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py") for module in modules]
        teachers = SOURCE_ROOT.glob("jdsr/models/*.py") if self.outside.models else []
        return hash_code(Path(__file__), self.network.path, *own, *plugged, *teachers)

    @cached_property
    def probe(self) -> Probe:
        network, own = self.new_network(), self.network.own_code()
        with own.blamed() if own else nullcontext():
            return take_probe(network, self.recipe, is_own=own is not None)

    def code_changes(self, run: Run) -> list[str]:
        """What today's code would do otherwise than the code that the run began with."""
        if run.own_code != self.own_code():
            return [f"the code of {' or '.join(dict.fromkeys(self.outside.code))}"]
        if run.revision != REVISION or run.proof is None:
            return ["jdsr's way of training"]
        return [f"the code's {part}" for part in run.proof.changed_parts(self.code(), lambda: self.probe)]

    def _take_partly(self, network: Network, weights: dict[str, torch.Tensor]) -> PartlyLoaded:
        if not (taken := load_partly(network, weights)).loaded:
            raise JdsrError(
                f"{self.where}.train.start_from: no layer of {self.recipe.start_from} has the name and shape of one "
                "in this network; give this experiment the start's width, or remove the start"
            )
        return taken

    def _file_for(self, start: Path) -> str | None:
        """Weights never choose code to run, so a start of the user's own is built from this experiment's file."""
        if self.network.is_built_in and not (made_by := read_description(start).network).is_built_in:
            raise JdsrError(
                f"{self.where}.train.start_from: {self.recipe.start_from} was made by {made_by.file}; "
                "if you trust that file, name it as network.file"
            )
        return None if self.network.is_built_in else self.network.file


@dataclass(frozen=True)
class Job:
    """Plain values and absolute paths, so that it can travel to workers."""

    name: str
    run: Run
    network: NetworkSettings
    recipe: Recipe
    data: Path
    start: Path | None  # also None where a checkpoint has taken the start's place
    places: dict[str, Path]  # of the other outside files, by their names in the settings
    load_model: LoadModel
    code: dict[str, str]  # as it was when the job was made

    def storage(self, root: str) -> Storage:
        return open_storage(f"{root}/{self.name}/{self.run.key}")

    def design(self) -> Design:
        """With its outside files named as in params.yaml, which only holds in the project's folder."""
        return Design(f"active.experiments.{self.name}", self.network, Dataset(self.data).task, self.recipe)

    def train(self, worker: Worker, storage_root: str, tell: Listener) -> None:
        design = self.design().moved(self.places, self.load_model)
        dataset = Dataset(self.data, design.task)
        # A worker that restarts reads the code afresh.
        if (design.code(), design.own_code()) != (self.code, self.run.own_code) and design.code_changes(self.run):
            raise JdsrError(f"{self.name}: the training code has changed since this run began; undo that to resume it")
        try:
            checkpoints = Checkpoints(self.storage(storage_root))
            train(design.first_network(self.start), dataset, design.recipe, checkpoints, worker, tell)
        except (MemoryError, RuntimeError) as error:
            # On a CPU, torch has no class for this.
            if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "can't allocate" not in str(error):
                raise
            raise JdsrError(
                "out of memory; set runtime.train.micro_batch lower, which keeps the result, "
                "or lower train.batch, train.validation_crop or patches.size"
            ) from None

    def journal(self, storage_root: str) -> Journal | None:
        """What the newest whole checkpoint remembers."""
        state = Checkpoints(self.storage(storage_root)).load_newest()
        return Journal(**state["journal"]) if state else None


def _kind(network: Network) -> str:
    return type(network.net if isinstance(network, Wrapped) else network).__name__


def _sides(network: Network) -> tuple[int, ...]:
    task = network.task
    return task.scale, task.period, task.input_channels, task.output_channels


def _layout(network: Network) -> object:
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    return type(network).__name__, network.architecture.model_dump(), shapes
