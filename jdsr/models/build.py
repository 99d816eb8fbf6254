"""From a network's file and settings to the network. No table lists them, so adding one retrains no other."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

import torch
from pydantic import ConfigDict, create_model
from torch import nn

from jdsr.base.code import SOURCE_ROOT
from jdsr.base.own_code import BUILT_IN, OwnCode
from jdsr.errors import JdsrError
from jdsr.models.measure import ShapeError, measure_geometry, noise, run_checked
from jdsr.models.network import Geometry, Network
from jdsr.models.wrapped import wrapping
from jdsr.settings import Settings, parse, suggest
from jdsr.task import Task

_measured: dict[tuple[str, ...], Geometry] = {}  # one process builds the same network many times


class NetworkSettings(Settings):
    """`name` picks the file's class, by default `NETWORK`. The other keys go to its Architecture, or constructor."""

    model_config = ConfigDict(extra="allow")
    file: str

    @property
    def is_built_in(self) -> bool:
        return PurePosixPath(self.file).parent == BUILT_IN

    @property
    def path(self) -> Path:
        return SOURCE_ROOT / self.file if self.is_built_in else Path(self.file).resolve()

    def own_code(self) -> OwnCode | None:
        return None if self.is_built_in else OwnCode(self.path)


def build_network(settings: NetworkSettings, task: Task, where: str = "network") -> Network:
    """A new, untrained network. `where` is the settings' dotted path, for messages."""
    with explained(settings, where):
        architecture, make = find_network(settings, where)
        network = make(task)
        if own := settings.own_code():
            key = own.fingerprint(), repr(architecture), task.model_dump_json()
            if key not in _measured:
                with torch.random.fork_rng(devices=[]):  # so that measuring changes nothing in a seeded run
                    _measured[key] = _true_geometry(make(task), settings.file)
            network.geometry = _measured[key]
        return network


def check_network(network: Network, settings: NetworkSettings, size: int, where: str) -> None:
    """That a user's network can learn from ground truth of this side. Building it tried only its `eval` mode."""
    task, geometry = network.task, network.geometry
    if settings.is_built_in:
        return
    if size < (least := geometry.least * max(task.scales)):
        raise JdsrError(
            f"{where}: {settings.file} takes no input under {geometry.least} pixels; "
            f"make patches.size and train.validation_crop at least {least}"
        )
    side = geometry.padded(min(size // task.scale, 32))
    with explained(settings, where):
        run_checked(network.train(), noise(2, task.input_channels, side, side)).sum().backward()


def with_defaults(settings: NetworkSettings, where: str = "network") -> dict[str, Any]:
    """The settings with every key of their Architecture."""
    with explained(settings, where):
        return {"file": settings.file, **find_network(settings, where)[0].model_dump(mode="json")}


@contextmanager
def explained(settings: NetworkSettings, where: str) -> Iterator[None]:
    """Whatever a user's network raises, as a short error."""
    own = settings.own_code() if settings.path.is_file() and settings.path.suffix == ".py" else None
    try:
        with own.blamed() if own else nullcontext():
            yield
    except ValueError as error:
        raise JdsrError(f"{where}: {f'{settings.file}: ' if isinstance(error, ShapeError) else ''}{error}") from None


def find_network(settings: NetworkSettings, where: str) -> tuple[Settings, Callable[[Task], Network]]:
    """The checked settings, and what makes the network for a task, with no geometry but one that it declares."""
    module, values = _load_file(settings, where), dict(settings.model_extra or {})
    default: Any = getattr(module, "NETWORK", None)
    name_is_a_setting = "name" in getattr(getattr(default, "Architecture", None), "model_fields", ())
    name = "NETWORK" if name_is_a_setting else parse(str, values.get("name", "NETWORK"), f"{where}.name")
    found = getattr(module, name, None)
    if not callable(found) or isinstance(found, nn.Module):
        known = [key for key, kind in vars(module).items() if isinstance(kind, type) and issubclass(kind, nn.Module)]
        fix = suggest(name, known) if known else "define a torch.nn.Module in it"
        raise JdsrError(
            f"{where}.name: {settings.file} has no class {name}; {fix}"
            if "name" in values
            else f"{where}.file: {settings.file} names no network; end it with `NETWORK = YourNetwork`, "
            f"or give the class as `name` ({fix})"
        )
    if not (isinstance(found, type) and issubclass(found, Network)):
        return wrapping(found, values, where)
    kind: Any = found.Architecture
    if name != "NETWORK":  # its weights must say which class made them
        kind = create_model(kind.__name__, __base__=kind, name=(str, name))
    elif not name_is_a_setting:
        values.pop("name", None)
    architecture: Any = parse(kind, values, where)
    return architecture, partial(found, architecture)


def _load_file(settings: NetworkSettings, where: str) -> ModuleType:
    path = settings.path
    if path.suffix != ".py" or not path.is_file():
        files = sorted(file for file in (SOURCE_ROOT / BUILT_IN).glob("*.py") if b"\nNETWORK = " in file.read_bytes())
        fix = suggest(settings.file, [f"{BUILT_IN}/{file.name}" for file in files])
        raise JdsrError(f"{where}.file: there is no network file {settings.file}; {fix}")
    own = settings.own_code()
    return own.load() if own else importlib.import_module(f"jdsr.models.{path.stem}")


def _true_geometry(spare: Network, file: str) -> Geometry:
    """A wrong declaration is overruled, not refused: an edit to the file would cost its finished trainings."""
    declared = getattr(spare, "geometry", None)
    true = measure_geometry(spare, declared)
    if declared and (declared.step, declared.halo) != (true.step, true.halo):
        print(
            f"warning: {file} declares multiple={declared.multiple}, halo={declared.halo}, but measures "
            f"multiple={true.step}, halo={true.halo}, which jdsr uses; declare that, or no geometry",
            file=sys.stderr,
        )
    return true
