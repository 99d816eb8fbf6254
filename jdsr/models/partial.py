"""Starting a network from those layers of another that fit it: x2 from x4, or a deeper from a shallower."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Size, Tensor, nn


@dataclass(frozen=True)
class PartlyLoaded:
    """Layers, by name."""

    loaded: list[str]
    not_loaded: list[str]  # these keep their new weights
    unused: list[str]  # the source's

    def describe(self) -> str:
        parts = {"loaded": self.loaded, "not loaded": self.not_loaded, "unused in the start": self.unused}
        return "\n".join(f"{label} ({len(names)}): {', '.join(names) or 'none'}" for label, names in parts.items())


def load_partly(network: nn.Module, weights: Mapping[str, Tensor]) -> PartlyLoaded:
    """Copy each layer that has the same name and shapes in both. A bias is of no use without its weights."""
    ours, theirs = _layers(network.state_dict()), _layers(weights)
    fitting = [layer for layer, shapes in ours.items() if theirs.get(layer) == shapes]
    network.load_state_dict({name: weights[name] for layer in fitting for name in ours[layer]}, strict=False)
    not_loaded, unused = ([layer for layer in layers if layer not in fitting] for layers in (ours, theirs))
    return PartlyLoaded(fitting, not_loaded, unused)


def _layers(weights: Mapping[str, Tensor]) -> dict[str, dict[str, Size]]:
    layers: dict[str, dict[str, Size]] = {}
    for name, tensor in weights.items():
        layers.setdefault(name.rpartition(".")[0] or name, {})[name] = tensor.shape
    return layers
