"""Evaluating one experiment of params.yaml, from its files to its results folder."""

from pathlib import Path

from jdsr.base.hashing import hash_file
from jdsr.base.layout import dataset_folder, evaluate_folder, train_folder
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.evaluation.contender import baselines
from jdsr.evaluation.evaluate import evaluate
from jdsr.evaluation.protocol import CLASSICAL_ONLY, EvaluateSettings
from jdsr.evaluation.scores import MODEL, Scores
from jdsr.models.network import Network
from jdsr.models.weights import load_weights, read_description
from jdsr.settings import Params
from jdsr.training.record import WEIGHTS


def evaluate_experiment(params: Params, experiment: str) -> Scores:
    where = f"active.experiments.{experiment}"
    settings = params.get(EvaluateSettings, f"{where}.evaluate")
    dataset = Dataset(dataset_folder(params.get(str, f"{where}.dataset")))
    network_file = params.get(str, f"{where}.network.file")
    weights = train_folder(experiment) / WEIGHTS
    network = load_weights(weights, network_file)
    try:
        others = baselines(dataset.task, settings.demosaicers, _compared(settings.compare_with, network_file))
    except JdsrError as error:
        raise JdsrError(f"{where}.evaluate: {error}") from None
    demonstration = params.get(bool, "active.demonstration")
    return evaluate(network, hash_file(weights), others, dataset, settings, evaluate_folder(experiment), demonstration)


def _compared(weights: str, network_file: str) -> dict[str, Network]:
    """The other weights, named for their experiment or their file. They may share this experiment's own code."""
    if weights == CLASSICAL_ONLY:
        return {}
    path = Path(weights)
    network = read_description(path).network
    if not network.is_built_in and network.file != network_file:
        raise JdsrError(f"{path}: made by {network.file}; compare with a built-in network, or this experiment's")
    name = path.parent.parent.name if path.parts[-2:] == ("train", WEIGHTS) else path.stem
    return {weights if name in (MODEL, "bicubic", "") else name: load_weights(path, network.file)}
