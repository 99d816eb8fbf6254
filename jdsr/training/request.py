"""An experiment as params.yaml asks for it, and how that differs from a stored run."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jdsr.base.hashing import hash_value
from jdsr.base.probe import Proof
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings, with_defaults
from jdsr.models.weights import read_description
from jdsr.settings import parse
from jdsr.task import Task
from jdsr.training.job import REVISION, Design, Job
from jdsr.training.outside import LoadModel
from jdsr.training.recipe import Recipe
from jdsr.training.record import Run, RunRecord, Start


@dataclass(frozen=True)
class Request:
    """An experiment as params.yaml has it, with its prepared data."""

    name: str
    asked: dict[str, Any]  # its `network` block, which the start's weights complete
    recipe: Recipe
    dataset: Dataset
    start: Start
    other_weights: dict[str, Start]  # a teacher's and the like, by their names
    load_model: LoadModel

    @cached_property
    def training_data(self) -> str:
        return self.dataset.training_key()

    @cached_property
    def design(self) -> Design:
        """Of a run that begins today."""
        if self.start.problem:
            raise JdsrError(f"active.experiments.{self.name}.train.start_from: {self.start.problem}")
        return self._design(read_description(self.start.path).network if self.start.path else None)

    def design_for(self, run: Run) -> Design:
        return self._design(NetworkSettings(**run.settings["network"])) if self._keeps_start(run) else self.design

    def settings(self, design: Design) -> dict[str, Any]:
        return {
            "network": with_defaults(design.network, f"{design.where}.network"),
            "task": self.dataset.task.model_dump(mode="json"),
            "train": self.recipe.model_dump(mode="json"),
            "patch_size": self.dataset.patch_size,
        }

    def setting_changes(self, run: Run) -> list[str]:
        """The keys in which this differs from the run, whatever the number of steps."""
        theirs = run.settings
        try:
            ours = self.settings(self.design_for(run))
            same_file = theirs["network"]["file"] == ours["network"]["file"]
            # Read as today's settings, so that a key which has been added since has its default.
            network = with_defaults(NetworkSettings(**theirs["network"])) if same_file else theirs["network"]
            task, recipe = parse(Task, theirs["task"], "task"), parse(Recipe, theirs["train"], "train")
        except JdsrError:
            return ["the settings"]
        pairs = {
            "network": (ours["network"], network),
            "task": (ours["task"], task.model_dump(mode="json")),
            "train": (self.recipe.decisive(), recipe.decisive()),
            "patches": ({"size": ours["patch_size"]}, {"size": theirs["patch_size"]}),
        }
        # A task leaves out the degradations that it does not have, so a key may be on either side alone.
        return [
            f"{block}.{key}" for block, (new, old) in pairs.items() for key in new | old if new.get(key) != old.get(key)
        ]

    def changes(self, run: Run) -> list[str]:
        """Why this asks for other weights than the run would reach in as many steps. Nothing, if it does not."""
        changes = self.setting_changes(run)
        if not self._keeps_start(run) and (self.start.problem or run.start_sha256 != self.start.sha256):
            changes.append("the start")
        if not changes:
            changes = [f"the weights of {name}" for name in self.other_weights if not self._has_same(name, run)]
        if not changes and run.training_data != self.training_data:
            changes.append("the training data")
        return changes or self.design_for(run).code_changes(run)

    def new_run(self, earlier: Run | None = None) -> Run:
        """A run of these settings, from today's start or else from that of an earlier run which it takes over."""
        design = self.design_for(earlier) if earlier else self.design
        if problems := [each.problem for each in self.other_weights.values() if each.problem]:
            raise JdsrError(f"{design.where}.train: {problems[0]}")
        partly = None if earlier else design.partial_start(self.start.path)
        run = Run(
            key="",
            settings=self.settings(design),
            training_data=self.training_data,
            start_sha256=earlier.start_sha256 if earlier else self.start.sha256,
            own_code=design.own_code(),
            other_weights={name: str(each.sha256) for name, each in self.other_weights.items()},
            partial_start=earlier.partial_start if earlier else asdict(partly) if partly else None,
            revision=REVISION,
            proof=Proof(code=design.code(), probe=design.probe),
        )
        # Without the probe, whose last digits differ between machines.
        return run.model_copy(update={"key": hash_value(run.model_dump(exclude={"proof": {"probe"}}))})

    def job(self, run: Run) -> Job:
        design = self.design_for(run)
        places = self._weights_places() | {name: own.file for name, own in design.outside.own_code().items()}
        start = self.start.path.resolve() if self.start.path and self.start.sha256 == run.start_sha256 else None
        data = self.dataset.folder.resolve()
        return Job(self.name, run, design.network, self.recipe, data, start, places, self.load_model, design.code())

    def _keeps_start(self, run: Run) -> bool:
        """A run outlives its start: a shipped model that has since been bettered, or weights that are gone."""
        named = run.settings["train"].get("start_from") == self.recipe.start_from
        return named and (self.start.shipped or self.start.problem is not None)

    def _has_same(self, name: str, run: Run) -> bool:
        """A finished run outlives its teacher too. One that has steps left needs the very same."""
        today, is_finished = self.other_weights[name], isinstance(run, RunRecord) and run.steps == self.recipe.steps
        outlives = is_finished and (today.shipped or today.problem is not None)
        return outlives or (today.sha256 is not None and today.sha256 == run.other_weights.get(name))

    def _weights_places(self) -> dict[str, Path]:
        return {name: each.path.resolve() for name, each in self.other_weights.items() if each.path}

    def _design(self, start: NetworkSettings | None) -> Design:
        where = f"active.experiments.{self.name}"
        design = Design(
            where, complete_network(self.asked, start, where, self.recipe.start_partly), self.dataset.task, self.recipe
        )
        return design.moved(self._weights_places(), self.load_model)


def complete_network(
    asked: dict[str, Any], start: NetworkSettings | None, where: str, partly: bool = False
) -> NetworkSettings:
    """An experiment's `network`, with what it leaves out taken from its start."""
    if start and not start.is_built_in and "file" not in asked:
        raise JdsrError(
            f"{where}.network.file: missing; the start was made by {start.file}, so name that if you trust it"
        )
    other_kind = (
        start and asked.get("file", start.file) != start.file and (partly or NetworkSettings(**asked).is_built_in)
    )
    inherited = start.model_dump() if start and not other_kind else {}
    if "name" in inherited and asked.get("name", inherited["name"]) != inherited["name"]:
        inherited = {}  # another class has other settings
    if start and not inherited and not NetworkSettings(**start.model_dump() | asked).is_built_in:
        # The layers that it takes over still expect the values that they were trained on.
        inherited = {key: value for key, value in start if key == "value_range" and value != 1}
    return parse(NetworkSettings, inherited | asked, f"{where}.network")
