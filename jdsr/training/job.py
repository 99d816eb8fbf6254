"""One experiment's training: what identifies it, how it begins, and what it leaves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from jdsr.base.code import hash_code
from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import dataset_folder, start_weights
from jdsr.datasets.store import Dataset, fingerprint, read_index
from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.network import Network
from jdsr.models.weights import load_weights, save_weights
from jdsr.settings import Params
from jdsr.training.checkpoints import Checkpoints
from jdsr.training.loop import Journal, train
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS, Listener, RunRecord, write_record
from jdsr.training.storage import open_storage
from jdsr.training.worker import Worker


@dataclass(frozen=True)
class Job:
    """Plain values and absolute paths, so that it can travel to workers."""

    name: str
    network: NetworkSettings
    recipe: Recipe
    data: Path
    start: Path | None
    settings: dict[str, Any]
    data_key: str  # of all that training reads from the dataset
    code_key: str
    key: str  # of the settings, data and code; only a run with the same key is ever resumed

    def checkpoints(self, storage_root: str) -> Checkpoints:
        return Checkpoints(open_storage(f"{storage_root}/{self.name}/{self.key}"))

    def first_network(self) -> Network:
        torch.manual_seed(self.recipe.seed)
        where = f"active.experiments.{self.name}"
        network = build_network(self.network, Dataset(self.data).task, f"{where}.network")
        if self.recipe.initial == "identity":
            network.start_as_identity()
        if self.start:
            own_file = None if self.network.is_built_in else self.network.file
            source = load_weights(self.start, own_file)
            if source.architecture != network.architecture and network.grow_from(source):
                return network
            # Shapes alone would let through a change of strides or of the skip.
            same = own_file or (type(source), source.architecture) == (type(network), network.architecture)
            if not same or _shapes(source) != _shapes(network):
                raise JdsrError(
                    f"{where}.train.start_from: {self.recipe.start_from} is a {type(source).__name__} network with "
                    f"{source.architecture}, for {source.task.describe()}; give this experiment the same"
                )
            network.load_state_dict(source.state_dict())
        return network

    def run(self, worker: Worker, storage_root: str, tell: Listener) -> None:
        if _code_key(self.network) != self.code_key:
            raise JdsrError(f"{self.name}: the training code has changed since this run began; undo that to resume it")
        try:
            train(self.first_network(), self.data, self.recipe, self.checkpoints(storage_root), worker, tell)
        except torch.OutOfMemoryError:
            raise JdsrError("out of GPU memory; set runtime.train.micro_batch lower, which keeps the result") from None

    def journal(self, storage_root: str) -> Journal | None:
        """What the newest whole checkpoint remembers."""
        state = self.checkpoints(storage_root).load_newest()
        return Journal(**state["journal"]) if state else None

    def save_best(self, journal: Journal, path: Path) -> None:
        network = build_network(self.network, Dataset(self.data).task)
        network.load_state_dict(journal.best_weights)
        save_weights(path, network, self.settings["network"]["file"], {"run": self.key, "step": journal.best_step})

    def write_result(self, journal: Journal, folder: Path) -> None:
        if not journal.best_weights or not any("loss" in row for row in journal.history):
            raise JdsrError(f"{self.name}: no step gave a finite loss and score; lower train.learning_rate")
        dataset = Dataset(self.data)
        self.save_best(journal, folder / WEIGHTS)
        record = RunRecord(
            key=self.key,
            settings=self.settings,
            data={"train": fingerprint(dataset.split("train")), "valid": fingerprint(dataset.split("valid"))},
            precision=journal.precision,
            best_step=journal.best_step,
            best_validation_psnr=journal.best_psnr,
            seconds=journal.seconds,
        )
        write_record(folder, record, journal.history)


def read_job(params: Params, name: str) -> Job:
    where = f"active.experiments.{name}"
    network, recipe = params.get(NetworkSettings, f"{where}.network"), params.get(Recipe, f"{where}.train")
    dataset = Dataset(dataset_folder(params.get(str, f"{where}.dataset")).resolve())
    architecture = build_network(network, dataset.task, f"{where}.network").architecture
    start = start_weights(name).resolve() if recipe.start_from else None
    settings = {
        "network": {"file": network.file, **architecture.model_dump(mode="json")},
        "task": dataset.task.model_dump(mode="json"),
        "train": recipe.model_dump(mode="json"),
        "patch_size": dataset.patch_size,
    }
    data_key, code_key = _data_key(dataset), _code_key(network)
    key = hash_value([settings, data_key, start and hash_file(start), code_key])
    if not network.is_built_in:
        network = network.model_copy(update={"file": str(network.path)})  # Ray's workers run in another folder
    return Job(name, network, recipe, dataset.folder, start, settings, data_key, code_key, key)


def _shapes(network: Network) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in network.state_dict().items()}


def _code_key(network: NetworkSettings) -> str:
    own = network.own_code()
    return hash_value([hash_code(Path(__file__)), own.fingerprint() if own else hash_code(network.path)])


def _data_key(dataset: Dataset) -> str:
    """Test pictures are no part of it, so adding a test set trains nothing again."""
    pictures = [(p.split, p.file, p.digest) for p in dataset.pictures if p.split != "test"]
    shrinking = read_index(dataset.folder / "inputs/index.json")  # the task, and a hash of the code that applied it
    return hash_value([pictures, shrinking, dataset.patch_size, hash_file(dataset.folder / "patches/index.npy")])
