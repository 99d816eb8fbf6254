"""Another project's checkpoint, with its network's source, as jdsr weights."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from jdsr.base.hashing import hash_file
from jdsr.errors import JdsrError
from jdsr.inference.trial import find_range, find_task
from jdsr.models.build import NetworkSettings, build_network, explained, find_network
from jdsr.models.network import Network
from jdsr.models.pickled import load_pickled
from jdsr.models.weights import save_weights
from jdsr.models.wrapped import Wrapped, WrappedArchitecture
from jdsr.task import Task

WHERE = "network"
COUNTERS = ("num_batches_tracked", "total_ops", "total_params")  # of batch normalisation, and left by profilers


def import_checkpoint(
    path: Path, settings: NetworkSettings, output: Path, cfa: str | None = None, key: str | None = None
) -> tuple[Network, list[str]]:
    """Write the weights file. Return its network, and what the user should know."""
    tensors = read_tensors(path)
    with explained(settings, WHERE):
        architecture, make = find_network(settings, WHERE)
        if not isinstance(architecture, WrappedArchitecture):
            raise JdsrError(f"{settings.file}: a jdsr Network, whose weights need no import; name a plain nn.Module")
        trial = make(Task(scale=1))
        assert isinstance(trial, Wrapped)
        net = trial.net.eval()
        prefix = _find_prefix(tensors, net.state_dict(), key, f"{path}: does not fit {settings.file}")
        weights = {name: tensors.get(prefix + name, new) for name, new in net.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise JdsrError(f"{path}: holds values that are not numbers; use another checkpoint")
        net.load_state_dict(weights)
        task, side = find_task(net, cfa)
        stated = architecture.value_range if "value_range" in architecture.model_fields_set else None
        value_range, warning = find_range(trial.run_net, task, side, stated)
    network = build_network(NetworkSettings(**settings.model_dump() | {"value_range": value_range}), task, WHERE)
    network.get_submodule("net").load_state_dict(weights)
    save_weights(output, network, settings.file, {"imported": path.name, "sha256": hash_file(path), "key": prefix})
    notes = [f"took the weights under '{prefix[:-1]}'"] if prefix else []
    return network, notes + ([f"warning: {warning}"] if warning else [])


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Every tensor by its dotted path, so that a wrapper such as `params` is a prefix as `module.` is."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = safetensors.torch.load_file(path) if is_safetensors else load_pickled(path)
    except Exception:  # a damaged pickle raises all kinds
        raise JdsrError(
            f"{path}: damaged, or it holds Python objects, which jdsr never loads as they can run code; "
            "copy it again or, if you trust it, load it yourself and save its state_dict() alone"
        ) from None
    return dict(_flatten(stored, ""))


def _flatten(stored: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(stored, Tensor):
        yield prefix[:-1], stored
    elif isinstance(stored, Mapping):
        for key, value in stored.items():
            yield from _flatten(value, f"{prefix}{key}.")


def _find_prefix(tensors: dict[str, Tensor], wanted: dict[str, Tensor], key: str | None, misfit: str) -> str:
    """The one under which the checkpoint has all of the network's tensors, and no others."""
    found = {name.removesuffix(end) for name in tensors for end in wanted if f".{name}".endswith(f".{end}")}
    prefixes = sorted(each for each in found if not key or each.startswith(f"{key.rstrip('.')}."))
    if not prefixes:
        held = ", ".join(list(tensors)[:3]) or "none"
        raise JdsrError(
            f"{misfit}: none of its tensors ({held}, ...) is the network's{f' under {key}' if key else ''}; "
            f"check {'--key and ' if key else ''}--name"
        )
    faults = {prefix: _faults(tensors, wanted, prefix) for prefix in prefixes}
    fitting = [prefix for prefix in prefixes if not faults[prefix]]
    if not fitting:
        fewest = min(faults.values(), key=len)
        more = f", and {len(fewest) - 3} more" if fewest[3:] else ""
        raise JdsrError(f"{misfit}: {', '.join(fewest[:3])}{more}; give its constructor's settings with --set")
    # Where a training kept averaged weights too, those are what its authors report.
    chosen = [prefix for prefix in fitting if "ema" in prefix.lower()] or fitting
    if len(chosen) > 1:
        raise JdsrError(f"{misfit} in just one way; choose with --key: {', '.join(each[:-1] for each in chosen)}")
    return chosen[0]


def _faults(tensors: dict[str, Tensor], wanted: dict[str, Tensor], prefix: str) -> list[str]:
    held = {name.removeprefix(prefix): tuple(each.shape) for name, each in tensors.items() if name.startswith(prefix)}
    needed = {name: tuple(each.shape) for name, each in wanted.items()}
    return [
        f"{name} is {held.get(name, 'missing')} in the file and {needed.get(name, 'missing')} in the network"
        for name in needed | held
        if held.get(name) != needed.get(name) and not name.endswith(COUNTERS)
    ]
