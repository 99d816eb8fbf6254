"""From a network's file and settings to the network. No table lists them, so adding one retrains no other."""

import importlib
from contextlib import nullcontext
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ConfigDict

from jdsr.base.code import SOURCE_ROOT
from jdsr.base.own_code import BUILT_IN, OwnCode
from jdsr.errors import JdsrError
from jdsr.models.network import Network
from jdsr.settings import Settings, parse, suggest
from jdsr.task import Task


class NetworkSettings(Settings):
    """The keys other than `file` go to that file's Architecture."""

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
    try:
        kind, own = _network_class(settings, where), settings.own_code()
        with own.blamed() if own else nullcontext():
            return kind(parse(kind.Architecture, settings.model_extra, where), task)
    except ValueError as error:
        raise JdsrError(f"{where}: {error}") from None


def with_defaults(settings: NetworkSettings, where: str = "network") -> dict[str, Any]:
    """The settings with every key of their Architecture."""
    architecture = parse(_network_class(settings, where).Architecture, settings.model_extra, where)
    return {"file": settings.file, **architecture.model_dump(mode="json")}


def _network_class(settings: NetworkSettings, where: str) -> type[Network]:
    path = settings.path
    if path.suffix != ".py" or not path.is_file():
        files = sorted(file for file in (SOURCE_ROOT / BUILT_IN).glob("*.py") if b"\nNETWORK = " in file.read_bytes())
        fix = suggest(settings.file, [f"{BUILT_IN}/{file.name}" for file in files])
        raise JdsrError(f"{where}.file: there is no network file {settings.file}; {fix}")
    own = settings.own_code()
    module = own.load() if own else importlib.import_module(f"jdsr.models.{path.stem}")
    if not hasattr(module, "NETWORK"):
        raise JdsrError(f"{where}.file: {settings.file} names no network; end it with `NETWORK = YourNetwork`")
    return module.NETWORK
