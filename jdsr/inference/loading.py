"""A model's file, of either kind, as a network to apply or to score."""

from pathlib import Path

from jdsr.errors import JdsrError
from jdsr.models.network import Network
from jdsr.models.weights import load_weights, read_description
from jdsr.task import Task


def load_model(path: Path, network_file: str | None = None) -> Network:
    """jdsr weights, or an ONNX file. `network_file` is the user's word that this code may be run."""
    if path.suffix.lower() != ".onnx":
        return load_weights(path, network_file)
    if network_file:
        raise JdsrError(f"{path}: an ONNX file holds its own network; leave out the network file")
    from jdsr.inference.onnx_file import OnnxNetwork  # on use: ONNX Runtime is slow to import

    return OnnxNetwork(path)


def model_task(path: Path) -> Task:
    """Without running any of the user's code."""
    return (load_model(path) if path.suffix.lower() == ".onnx" else read_description(path)).task
