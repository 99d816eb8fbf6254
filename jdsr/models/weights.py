"""Weights files: safetensors that describe their own network and task."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import Field
from safetensors import SafetensorError, safe_open

from jdsr.base.atomic import write_bytes
from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.network import Network
from jdsr.settings import Settings, parse
from jdsr.task import Task

FORMAT = 1


class Description(Settings):
    format: int = FORMAT
    network: NetworkSettings
    task: Task
    notes: dict[str, Any] = Field(default_factory=dict)  # how the weights were made; never needed to run them


def save_weights(
    path: Path, network: Network, file: str, notes: dict[str, Any] | None = None, half: bool = False
) -> None:
    """Write a network that was built from `file`. Equal weights give equal bytes."""
    settings = NetworkSettings(file=file, **network.architecture.model_dump())
    description = Description(network=settings, task=network.task, notes=notes or {})
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
    if half:
        tensors = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
    # One key, because safetensors writes several in no fixed order.
    write_bytes(path, safetensors.torch.save(tensors, {"jdsr": description.model_dump_json()}))


def read_description(path: Path) -> Description:
    if not path.is_file():
        raise JdsrError(f"{path}: no such weights file; check the path")
    try:
        with safe_open(path, "pt") as file:
            described = json.loads((file.metadata() or {})["jdsr"])
        version = described["format"]
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise JdsrError(f"{path}: not a whole jdsr weights file; use one from training or from `jdsr import`") from None
    if version != FORMAT:
        raise JdsrError(f"{path}: weights format {version}, but this jdsr reads format {FORMAT}; upgrade jdsr")
    return parse(Description, described, str(path))


def load_weights(path: Path, network_file: str | None = None) -> Network:
    """The trained network, on the CPU and ready to apply.

    Weights never choose code to run: a network that is not built in loads only from the `network_file` given.
    """
    description = read_description(path)
    settings = description.network
    if network_file:
        settings = settings.model_copy(update={"file": network_file})
    elif not settings.is_built_in:
        raise JdsrError(
            f"{path}: made by the network in {settings.file}, which is not built in; "
            "if you trust that file, name it with --network-file"
        )
    network = build_network(settings, description.task, f"{path}: network")
    try:
        network.load_state_dict(safetensors.torch.load_file(path))
    except RuntimeError:
        raise JdsrError(f"{path}: the weights do not fit {settings.file}; use the code that trained them") from None
    return network.eval().requires_grad_(False)
