"""What a run in DVC's queue needs from the project. It runs in a temporary folder that holds only what git tracks."""

import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jdsr.base.layout import in_workspace, train_folder
from jdsr.base.own_code import OwnCode
from jdsr.errors import JdsrError
from jdsr.project.starts import earlier_experiment
from jdsr.settings import Params
from jdsr.training.record import RECORD, copy_run

PIPELINE = ("jdsr", "stages", "dvc.yaml", "dvc.lock", "params.yaml", ".dvc/config", ".dvcignore", ".gitignore")


def check_queueable(variants: list[Params]) -> None:
    """In the project itself, before anything is queued."""
    project = Path.cwd()
    if not str(project).isascii():
        raise JdsrError(f"{project}: DVC's queue hangs in a path that is not ASCII; move the project, or rename it")
    if not Path(".dvc").is_dir() or _git("rev-parse", "HEAD") is None:
        raise JdsrError("DVC's queue starts from a git commit, and this project has none; `git add .` and `git commit`")
    named = {path for params in variants for path in _named_files(params)}
    code = {file for path in named if path.suffix == ".py" for file in OwnCode(path).files.values()}
    own = {file.relative_to(project).as_posix() for file in code if file.is_relative_to(project)}
    missing = own - set(_git("ls-files", "-z") or [])
    missing |= set(_git("ls-files", "-z", "--others", "--exclude-standard", "--", *PIPELINE) or [])
    if missing:
        raise JdsrError(f"a queued run sees only what git tracks; first run: git add -f {shlex.join(sorted(missing))}")


def is_queued() -> bool:
    return in_workspace(".") != Path.cwd()


def borrow_inputs(params: Params) -> None:
    """In a queued run: bring the weights that params.yaml names. Not code, which may have been edited since."""
    experiments = list(params.get(dict[str, Any], "active.experiments"))
    for name in filter(None, (earlier_experiment(text, experiments) for text in _named(params))):
        folder = train_folder(name)
        if not (folder / RECORD).is_file() and in_workspace(folder / RECORD).is_file():
            copy_run(in_workspace(folder), folder)  # not a link, through which its stage would write
    for path in _named_files(params):
        if path.suffix == ".py" and not path.exists():
            raise JdsrError(f"{path}: a queued run sees only what git tracks; `git add` it with all that it imports")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(in_workspace(path))


def _named_files(params: Params) -> Iterator[Path]:
    """The files that are named by their place in the project."""
    for path in map(Path, _named(params)):
        if not path.expanduser().is_absolute() and in_workspace(path).is_file():
            if ".." in path.parts:
                raise JdsrError(f"{path}: a queued run works in another folder; name this file by its absolute path")
            yield path


def _named(params: Params) -> Iterator[str]:
    """Every text that may name a file or an experiment. The sources find their pictures themselves."""
    datasets = params.get(dict[str, dict[str, Any]], "active.datasets").values()
    waiting: list[Any] = [params.get(dict, "active.experiments"), *(dataset.get("task") for dataset in datasets)]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            yield value


def _git(*arguments: str) -> list[str] | None:
    done = subprocess.run(["git", *arguments], capture_output=True, encoding="utf-8", errors="replace")
    return None if done.returncode else done.stdout.split("\0")[:-1]
