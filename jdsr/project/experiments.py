"""From an experiment's name in params.yaml to its training."""

from typing import Any

from jdsr.base.layout import dataset_folder, train_folder
from jdsr.datasets.definition import check_current
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.inference.loading import load_model
from jdsr.models.weights import read_description
from jdsr.project.starts import earlier_experiment, find_other_weights, find_start
from jdsr.settings import Params, parse
from jdsr.task import Task
from jdsr.training.outside import Outside
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS, read_whole
from jdsr.training.request import Request


def read_request(params: Params, name: str) -> Request:
    """Refuses data, a start or a teacher that was made before params.yaml last changed."""
    where, names = f"active.experiments.{name}", list(params.get(dict[str, Any], "active.experiments"))
    asked = parse(dict[str, Any], params.get(dict[str, Any], where).get("network") or {}, f"{where}.network")
    recipe, dataset = params.get(Recipe, f"{where}.train"), params.get(str, f"{where}.dataset")
    check_current(params, dataset)
    data, start = Dataset(dataset_folder(dataset)), find_start(recipe.start_from, names)
    outside = Outside.of(None, data.task, recipe)
    others = find_other_weights(outside, names)
    used = [("start_from", recipe.start_from, start), *(("loss", model, others[model]) for model in outside.models)]
    for key, model, found in used:
        if model and (earlier := earlier_experiment(model, names)):
            check_order(earlier, name, names, f"{where}.train.{key}")
            if found.path:
                check_result(params, earlier)
    return Request(name, asked, recipe, data, start, others, load_model)


def check_order(earlier: str, name: str, names: list[str], where: str) -> None:
    if earlier == name:
        raise JdsrError(f"{where}: this run would replace that file; copy it, and name the copy")
    if names.index(earlier) > names.index(name):
        raise JdsrError(f"{where}: experiments are trained in order; move {earlier} above {name}")


def check_result(params: Params, name: str) -> None:
    """Refuse a result that is damaged, or is not what params.yaml, the data and the code now ask for."""
    folder, dataset = train_folder(name), params.get(str, f"active.experiments.{name}.dataset")
    record = read_whole(folder)
    task = params.get(Task, f"active.datasets.{dataset}.task")
    changes = [] if read_description(folder / WEIGHTS).task == task else ["its task"]
    # The rest cannot be compared on a machine without the data, nor for a run of 0.2.0 that is yet to be recognised.
    if not changes and record.proof and (dataset_folder(dataset) / "patches").is_dir():
        request = read_request(params, name)
        changes = request.changes(record) + ["train.steps"] * (record.steps != request.recipe.steps)
    if changes:
        raise JdsrError(
            f"{folder}: differs from today's experiment in {', '.join(changes)}; "
            "undo that change, or train again with `dvc repro`"
        )
