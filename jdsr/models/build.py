"""From a network's file and settings to the network. No table lists them, so adding one retrains no other."""

import importlib
import importlib.util
import sys
from pathlib import Path, PurePosixPath

from pydantic import ConfigDict

from jdsr.errors import JdsrError
from jdsr.hashing import SOURCE_ROOT, hash_value
from jdsr.models.network import Network
from jdsr.settings import Settings, parse, suggest
from jdsr.task import Task

BUILT_IN = PurePosixPath("jdsr/models")


class NetworkSettings(Settings):
    """`file` is both the DVC dependency and the import. The other keys go to that file's Architecture."""

    model_config = ConfigDict(extra="allow")
    file: str

    @property
    def is_built_in(self) -> bool:
        return PurePosixPath(self.file).parent == BUILT_IN

    @property
    def path(self) -> Path:
        return SOURCE_ROOT / self.file if self.is_built_in else Path(self.file).resolve()


def build_network(settings: NetworkSettings, task: Task, where: str = "network") -> Network:
    """A new, untrained network. `where` is the settings' dotted path, for messages."""
    kind = _network_class(settings, where)
    try:
        return kind(parse(kind.Architecture, settings.model_extra, where), task)
    except ValueError as error:
        raise JdsrError(f"{where}: {error}") from None


def _network_class(settings: NetworkSettings, where: str) -> type[Network]:
    path = settings.path
    if path.suffix != ".py" or not path.is_file():
        files = sorted(file for file in (SOURCE_ROOT / BUILT_IN).glob("*.py") if b"\nNETWORK = " in file.read_bytes())
        fix = suggest(settings.file, [f"{BUILT_IN}/{file.name}" for file in files])
        raise JdsrError(f"{where}.file: there is no network file {settings.file}; {fix}")
    if settings.is_built_in:
        module = importlib.import_module(f"jdsr.models.{path.stem}")
    else:
        spec = importlib.util.spec_from_file_location(f"jdsr_network_{hash_value(str(path))}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    if not hasattr(module, "NETWORK"):
        raise JdsrError(f"{where}.file: {settings.file} names no network; end it with `NETWORK = YourNetwork`")
    return module.NETWORK
