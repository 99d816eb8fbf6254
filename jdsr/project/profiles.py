"""Choosing the active profile by editing params.yaml, with its comments kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from jdsr.base.atomic import atomic_path
from jdsr.errors import JdsrError
from jdsr.settings import Params, suggest

PHOTOS = "photos"


def use_profile(params_path: Path, name: str) -> None:
    with _activating(params_path, name):
        pass


def use_photos(params_path: Path, folder: Path) -> None:
    """Activate the photos profile on a folder. One inside the project is named relatively, to move with it."""
    folder, project = folder.expanduser().resolve(), params_path.resolve().parent
    if not folder.is_dir():
        raise JdsrError(f"{folder}: no such folder; give the one that holds your photographs")
    with _activating(params_path, PHOTOS) as profile:
        for dataset in profile["datasets"].values():
            dataset["sources"][PHOTOS]["path"] = str(
                folder.relative_to(project) if project in folder.parents else folder
            )


@contextmanager
def _activating(params_path: Path, name: str) -> Iterator[Any]:
    known = list(Params(params_path).get(dict[str, dict], "profiles"))
    if name not in known:
        raise JdsrError(f"{params_path}: there is no profile '{name}'; {suggest(name, known)}")
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    document = yaml.load(params_path)
    yield document["profiles"][name]
    # Anchors that nothing refers to are dropped on writing, as they are by `dvc exp run -S`.
    for anchor, profile in document["profiles"].items():
        profile.yaml_set_anchor(anchor, always_dump=True)
    document["active"] = document["profiles"][name]
    with atomic_path(params_path) as partial:
        yaml.dump(document, partial)
