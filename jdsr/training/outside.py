"""The files that a training uses from outside jdsr and its dataset: the user's code, and weights.

Settings name them by the keys below, at any depth. So whatever is plugged in counts in a run's identity, is watched
by DVC and travels to a cluster's nodes, all in the same way.

file, network_file    the user's code, with all of theirs that it imports
model                 of a teacher: anything that --model takes
weights               of any plug-in: a file or a folder
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import in_workspace
from jdsr.base.own_code import BUILT_IN, OwnCode
from jdsr.base.plugins import Plugin
from jdsr.errors import JdsrError
from jdsr.settings import Settings

LoadModel = Callable[[Path, str | None], Any]  # handed in, as what opens an ONNX file lies in a later folder


@dataclass(frozen=True)
class Outside:
    """By the names that the settings give them."""

    code: list[str]
    models: list[str]
    weights: list[str]

    @classmethod
    def of(cls, network_file: str | None, *settings: Settings) -> "Outside":
        named = [(key, name) for plugin in plugins_in(settings) for key, name in _named(plugin).items()]
        code = [network_file, *(name for key, name in named if key.endswith("file"))]
        return cls(
            code=[file for file in code if file and PurePosixPath(file).parent != BUILT_IN],
            models=[name for key, name in named if key == "model"],
            weights=[name for key, name in named if key == "weights"],
        )

    def own_code(self) -> dict[str, OwnCode]:
        if missing := [file for file in self.code if not Path(file).is_file()]:
            raise JdsrError(f"{missing[0]}: no such file; put it back, or correct its name in params.yaml")
        return {file: OwnCode(Path(file)) for file in self.code}

    def fingerprint(self) -> str | None:
        """Of all the code. That of a single file is its own, as stored runs have it."""
        own = self.own_code()
        prints = [own[file].fingerprint() for file in self.code]
        return hash_value(prints) if len(prints) > 1 else next(iter(prints), None)


def plugins_in(value: object) -> Iterator[Plugin]:
    if isinstance(value, Plugin):
        yield value
    if isinstance(value, Settings | tuple | list):
        for part in value:  # settings give (key, value) pairs
            yield from plugins_in(part)


def moved[T](value: T, places: Mapping[str, Path], load_model: LoadModel) -> T:
    """These settings, with each name that `places` has replaced by its path, and a teacher told how to load."""
    if isinstance(value, tuple | list):
        return type(value)(moved(part, places, load_model) for part in value)
    if not isinstance(value, Settings):
        return value
    update: dict[str, Any] = {key: moved(part, places, load_model) for key, part in value}
    named = _named(value) if isinstance(value, Plugin) else {"file": update.get("file", "")}
    if "model" in named:
        update["load"] = load_model
    return value.model_copy(update=update | {key: str(places[name]) for key, name in named.items() if name in places})


def files_of(path: Path) -> dict[str, Path]:
    """A file, or all in a folder, each by its place in a copy."""
    files = sorted(file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
    named = {file.relative_to(path.parent).as_posix(): file for file in files}
    return {place: file for place, file in named.items() if "/." not in place}


def hash_weights(path: Path) -> str:
    return hash_value([hash_file(file) for file in files_of(path).values()]) if path.is_dir() else hash_file(path)


def _named(plugin: Plugin) -> dict[str, str]:
    is_teacher = (plugin.name, plugin.file) == ("teacher", None)
    keys = ("model", "network_file") if is_teacher else ("file", "weights")
    named = {key: name for key, name in plugin if key in keys and isinstance(name, str)}
    # To the user's own function, `weights` may be a word and no path.
    if plugin.file and "weights" in named and not in_workspace(named["weights"]).exists():
        del named["weights"]
    return named
