"""From what a user calls a model to its network."""

from pathlib import Path
from typing import TYPE_CHECKING

from jdsr.errors import JdsrError

if TYPE_CHECKING:
    from jdsr.models.network import Network

SHIPPED = Path(__file__).resolve().parents[1] / "weights"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.safetensors"))


def weights_path(model: str) -> Path:
    """The weights file of a shipped model's name, a path, or a registry address such as models:/NAME@champion."""
    if model.startswith("models:/"):
        from jdsr.registry.versions import download_weights

        return download_weights(model)
    if model in shipped_names():
        return SHIPPED / f"{model}.safetensors"
    path = Path(model).expanduser()
    if not path.is_file():
        raise JdsrError(
            f"{model}: no such model; give a shipped one ({', '.join(shipped_names())}), "
            "a .safetensors or .onnx file, or models:/NAME@champion"
        )
    return path


def resolve_model(model: str, network_file: str | None = None) -> "Network":
    from jdsr.inference.loading import load_model  # on use: finding a file needs no torch

    return load_model(weights_path(model), network_file)
