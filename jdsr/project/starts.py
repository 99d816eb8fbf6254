"""What an experiment uses from outside its own settings and data, which DVC cannot be told in dvc.yaml."""

from pathlib import Path
from typing import Any

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_file
from jdsr.base.layout import WATCHED, in_workspace, train_folder
from jdsr.errors import JdsrError
from jdsr.project.resolve import shipped_names, weights_path
from jdsr.settings import Params
from jdsr.task import Task
from jdsr.training.outside import Outside, hash_weights
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS, Start


def earlier_experiment(model: str, experiments: list[str]) -> str | None:
    """The experiment whose result `model` names, by its name or its path. A shipped model's name comes first."""
    named = (name for name in experiments if model == name and model not in shipped_names())
    by_path = (name for name in experiments if Path(model).resolve() == (train_folder(name) / WEIGHTS).resolve())
    return next(named, None) or next(by_path, None)


def find_start(model: str | None, experiments: list[str]) -> Start:
    if not model:
        return Start()
    try:
        if earlier := earlier_experiment(model, experiments):
            if not (path := train_folder(earlier) / WEIGHTS).is_file():
                raise JdsrError(f"{earlier} is not trained yet; run `dvc repro`, or `jdsr train {earlier}`")
        else:
            path = weights_path(model)
    except JdsrError as error:
        return Start(problem=str(error))
    return Start(path, hash_file(path), shipped=model in shipped_names())


def find_other_weights(outside: Outside, experiments: list[str]) -> dict[str, Start]:
    found = {model: find_start(model, experiments) for model in outside.models}
    for name in outside.weights:
        gone = Start(problem=f"{name}: not found; put the weights there, or correct the name")
        found[name] = Start(path, hash_weights(path)) if (path := in_workspace(name)).exists() else gone
    return found


def watch(params: Params, only_users_of: str | None = None) -> None:
    """Write each experiment's outside inputs, as hashes, into a file that its stages depend on."""
    for name, entry in params.get(dict[str, dict[str, Any]], "active.experiments").items():
        if only_users_of is None or only_users_of in str([entry.get("train"), entry.get("evaluate")]):
            write_json(WATCHED / f"{name}.json", outside_hashes(params, name))


def outside_hashes(params: Params, name: str) -> dict[str, Any]:
    # On use: `jdsr train` runs without its libraries.
    from jdsr.project.evaluations import compared_weights, outside_inputs

    experiments = params.get(dict[str, dict[str, Any]], "active.experiments")
    entry, recipe = experiments[name], params.get(Recipe, f"active.experiments.{name}.train")
    task = params.get(Task, f"active.datasets.{entry['dataset']}.task")
    outside = Outside.of((entry.get("network") or {}).get("file"), task, recipe)
    weights, compared = find_other_weights(outside, list(experiments)), compared_weights(params, name)
    return {
        "own code": outside.fingerprint(),
        "start": find_start(recipe.start_from, list(experiments)).sha256,
        **{f"weights of {named}": each.sha256 for named, each in weights.items()},
        "compared": {row: hash_file(path) if path.is_file() else None for row, path in compared.items()},
        **{f"for scoring: {named}": each for named, each in outside_inputs(params, name).items()},
    }
