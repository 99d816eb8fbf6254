"""Finding registered versions and fetching their weights."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jdsr.base.hashing import hash_file
from jdsr.errors import JdsrError
from jdsr.registry.lineage import Lineage, read_lineage
from jdsr.registry.package import PACKAGED_WEIGHTS
from jdsr.settings import suggest
from jdsr.tracking.store import Store, open_store, tracking_here, unless

CANDIDATE, CHAMPION = "candidate", "champion"
SCORE_PREFIX = "score."  # of a version's tags, such as score.Set5.psnr
NAME = re.compile(r"[A-Za-z0-9_-]+")
MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<number>[0-9]+|latest))")


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    lineage: Lineage
    tags: dict[str, str]

    def __str__(self) -> str:
        return f"{self.name} version {self.number}"


@dataclass(frozen=True)
class Model:
    name: str
    versions: dict[int, Version]  # those that jdsr registered, oldest first
    aliases: dict[str, int]
    tags: dict[str, str]

    def version(self, which: str | int) -> Version:
        """A version by number, by alias or as `latest`."""
        known = {str(number): number for number in self.versions} | self.aliases
        number = max(self.versions, default=None) if which == "latest" else known.get(str(which))
        if number is None:
            fix = f"run `jdsr promote {self.name}`" if which == CHAMPION else f"see `jdsr models {self.name}`"
            raise JdsrError(f"{self.name}: has no version or alias '{which}'; {fix}")
        if number not in self.versions:
            raise JdsrError(f"{self.name}: '{which}' is version {number}, which jdsr did not register; name another")
        return self.versions[number]


def model_names(store: Store) -> list[str]:
    return sorted(
        model.name for model in _all_pages(store.client.search_registered_models) if NAME.fullmatch(model.name)
    )


def find_model(store: Store, name: str) -> Model | None:
    if not NAME.fullmatch(name):  # which also keeps it out of the query's syntax
        raise JdsrError(f"{name!r} is not a model's name; use letters, digits, _ and -")
    if not (model := unless("RESOURCE_DOES_NOT_EXIST", store.client.get_registered_model, name)):
        return None
    versions = [
        Version(name, int(found.version), found.run_id, lineage, found.tags)
        for found in _all_pages(store.client.search_model_versions, f"name = '{name}'")
        if (lineage := read_lineage(found.tags, f"{name} version {found.version}"))
    ]
    aliases = {alias: int(number) for alias, number in model.aliases.items()}
    return Model(name, {each.number: each for each in sorted(versions, key=lambda v: v.number)}, aliases, model.tags)


def get_model(store: Store, name: str) -> Model:
    if model := find_model(store, name):
        return model
    fix = suggest(name, names) if (names := model_names(store)) else "run `dvc repro` to register one"
    raise JdsrError(f"{name}: no such registered model; {fix}")


def download_weights(uri: str) -> Path:
    """The weights of models:/NAME@ALIAS or models:/NAME/NUMBER, in a file that lasts until the process ends."""
    if not (parts := MODEL_URI.fullmatch(uri)):
        raise JdsrError(f"{uri}: not a registry address; write models:/NAME@champion or models:/NAME/3")
    with open_store(tracking_here(), create=False) as store:
        return fetch_weights(store, get_model(store, parts["name"]).version(parts["alias"] or parts["number"]))


def fetch_weights(store: Store, version: Version) -> Path:
    folder = tempfile.mkdtemp(prefix="jdsr-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    download = store.client.download_artifacts
    path = unless("RESOURCE_DOES_NOT_EXIST", download, version.run_id, f"model/{PACKAGED_WEIGHTS}", folder)
    if path is None or hash_file(Path(path)) != version.lineage.weights:
        raise JdsrError(f"{version}: its weights are damaged or out of reach; check the store's artifacts")
    return Path(path)


def _all_pages(search: Callable[..., Any], *arguments: str) -> Iterator[Any]:
    page = search(*arguments)
    yield from page
    while page.token:
        page = search(*arguments, page_token=page.token)
        yield from page
