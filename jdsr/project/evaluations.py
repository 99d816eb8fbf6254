"""Evaluating one experiment of params.yaml: finding the weights that it names, and scoring only what is not scored."""

import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from jdsr.base.layout import dataset_folder, evaluate_folder, train_folder
from jdsr.base.own_code import BUILT_IN
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.evaluation.plan import Plan, Trained
from jdsr.evaluation.protocol import EvaluateSettings, read_scoring
from jdsr.evaluation.scores import ENSEMBLE, MODEL, START, Scores, write_scores
from jdsr.project.resolve import weights_path
from jdsr.project.starts import earlier_experiment, find_start
from jdsr.settings import Params
from jdsr.training.record import WEIGHTS, read_whole

if TYPE_CHECKING:
    from jdsr.evaluation.evaluate import Evaluation

TAKEN_NAMES = (MODEL, ENSEMBLE, START, "bicubic", "bilinear", "malvar", "demosaicnet")


def evaluate_experiment(params: Params, experiment: str) -> Scores:
    """Today's scores. Stored ones are kept if their inputs are the same and our code still does the same."""
    plan, folder = _read_plan(params, experiment), evaluate_folder(experiment)

    def load() -> "Evaluation":
        from jdsr.evaluation.evaluate import Evaluation  # on use: torch takes seconds to import

        try:
            return Evaluation(plan)
        except JdsrError as error:
            raise JdsrError(f"active.experiments.{experiment}.evaluate: {error}") from None

    scores = plan.earlier_scores(folder)
    if not (scores and scores.proof) or scores.proof.changed_parts(plan.code, lambda: load().take_probe()):
        return load().run(folder)
    labels = {"demonstration": plan.demonstration, "settings": plan.settings, "chosen_by": plan.chosen_by}
    scores = scores.model_copy(update=labels)
    write_scores(folder, scores)
    return scores


def compared_weights(params: Params, experiment: str) -> dict[str, Path]:
    """The files that `compare_with` names, by their rows' names. Another experiment's may not exist yet."""
    by_experiment, found = _experiments_weights(params), {}
    for model in dict.fromkeys(_settings(params, experiment).compare_with):
        if name := earlier_experiment(model, list(by_experiment)):
            path = by_experiment[name]
        else:
            try:
                path = weights_path(model)
            except JdsrError as error:
                others = ", ".join(name for name in by_experiment if name != experiment)
                also = f"; or name another experiment ({others})" if others else ""
                raise JdsrError(f"active.experiments.{experiment}.evaluate.compare_with: {error}{also}") from None
            name = path.parent.parent.name if path.parts[-2:] == ("train", WEIGHTS) else path.stem
            name = model if model.startswith("models:/") else name
            name = "" if name in by_experiment else name  # which would pass for that experiment
        if not name or name in TAKEN_NAMES or name in found:
            name = f"{model} (weights)"
        found[name] = path
    return found


def rival_weights(params: Params, experiment: str) -> dict[str, Path]:
    """The files of `compare_with` and, once the experiment is trained, of its start."""
    if not (train_folder(experiment) / WEIGHTS).is_file():
        return compared_weights(params, experiment)
    return {name: each.path for name, each in _read_plan(params, experiment).trained.items() if name != MODEL}


def _read_plan(params: Params, experiment: str) -> Plan:
    where, weights = f"active.experiments.{experiment}", _experiments_weights(params)
    entry, record = params.get(dict[str, Any], where), read_whole(train_folder(experiment))
    # Weights never choose code to run. Only the network files of this profile's experiments are trusted.
    blocks = params.get(dict[str, dict], "active.experiments")
    files = {weights[name]: (block.get("network") or {}).get("file") for name, block in blocks.items()}
    trusted = {record.settings["network"]["file"], *files.values()}

    def trained(path: Path) -> Trained:
        file = _network_file(path)
        file = files.get(path) or file
        if PurePosixPath(file).parent == BUILT_IN:
            return Trained(path)
        if file not in trusted:
            raise JdsrError(f"{path}: made by {file}, which is neither built in nor an experiment's network file")
        if not Path(file).is_file():
            raise JdsrError(f"{path}: made by {file}, which is missing; put that file back")
        return Trained(path, file)

    found = {name: trained(path) for name, path in compared_weights(params, experiment).items()}
    notes, start_from = [], (entry.get("train") or {}).get("start_from")
    if start_from:
        start = find_start(start_from, list(blocks))
        with suppress(JdsrError):
            if start.path and start.sha256 == record.start_sha256:
                found[START] = trained(start.path)
        if START not in found:
            notes.append(f"the start is not scored, since {start_from} is not known to be what this run began from")
    settings, chosen_by = read_scoring(entry, where)
    return Plan(
        dataset=Dataset(dataset_folder(params.get(str, f"{where}.dataset"))),
        settings=settings,
        trained=found | {MODEL: trained(weights[experiment])},
        demonstration=params.get(bool, "active.demonstration"),
        notes=notes,
        chosen_by=chosen_by,
    )


def _settings(params: Params, experiment: str) -> EvaluateSettings:
    where = f"active.experiments.{experiment}"
    return read_scoring(params.get(dict[str, Any], where), where)[0]


def _experiments_weights(params: Params) -> dict[str, Path]:
    return {name: train_folder(name) / WEIGHTS for name in params.get(dict[str, Any], "active.experiments")}


def _network_file(weights: Path) -> str:
    """As the weights name it. `read_description` would import torch."""
    if not weights.is_file():
        raise JdsrError(f"{weights}: not found; run `dvc repro` to train it, or `dvc pull` to fetch it")
    try:
        with safe_open(weights, "numpy") as file:
            return json.loads(file.metadata()["jdsr"])["network"]["file"]
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise JdsrError(f"{weights}: not a whole jdsr weights file; use a weights.safetensors from training") from None
