"""Evaluating one experiment of params.yaml: finding the weights that it names, and scoring only what is not scored."""

import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from jdsr.base.device import announce_device
from jdsr.base.layout import dataset_folder, evaluate_folder, train_folder
from jdsr.base.own_code import BUILT_IN, OwnCode
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.evaluation.plan import Plan, Trained, weights_of_metrics
from jdsr.evaluation.protocol import EvaluateSettings, check_comparison, read_scoring
from jdsr.evaluation.scores import ENSEMBLE, MODEL, START, Scores, write_scores
from jdsr.imaging.chain import check_degradations
from jdsr.project.resolve import shipped_names, weights_path
from jdsr.project.starts import earlier_experiment, find_start
from jdsr.settings import Params
from jdsr.task import Task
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
        announce_device()
        return load().run(folder)
    labels = {"demonstration": plan.demonstration, "settings": plan.settings, "chosen_by": plan.chosen_by}
    scores = scores.model_copy(update=labels)
    write_scores(folder, scores)
    return scores


def compared_weights(params: Params, experiment: str) -> dict[str, Path]:
    """The files that `compare_with` names, by their rows' names. Another experiment's may not exist yet."""
    return {name: path for name, (path, _) in _compared(params, experiment).items()}


def rival_weights(params: Params, experiment: str) -> dict[str, Trained]:
    """The models of `compare_with` and, once the experiment is trained, its start."""
    if (train_folder(experiment) / WEIGHTS).is_file():
        return {name: each for name, each in _read_plan(params, experiment).trained.items() if name != MODEL}
    trusted = _network_files(params, "active")
    return {name: _trained(*each, trusted) for name, each in _compared(params, experiment).items()}


def outside_inputs(params: Params, experiment: str) -> dict[str, str]:
    """Fingerprints of the user's code, and of the metrics' weights, that the `evaluate` block names."""
    settings = _settings(params, experiment)
    plugins = [*settings.metrics, *(step for steps in settings.degradations.values() for step in steps)]
    files = [*(plugin.file for plugin in plugins), *(each.network_file for each in settings.compare_with)]
    # A missing file is for `check_evaluation` to report.
    prints = {file: OwnCode(Path(file)).fingerprint() for file in files if file and Path(file).is_file()}
    return prints | weights_of_metrics(settings)


def check_evaluation(params: Params, profile: str, experiment: str, tasks: dict[str, Task], is_active: bool) -> None:
    """Try every metric, degradation and compared model, so that no fault waits for the end of a training.

    `tasks` has each experiment's. Only the active profile's files, downloads and registry need be at hand.
    """
    from jdsr.inference.loading import model_task  # on use: it imports torch

    where, task = f"{profile}.experiments.{experiment}", tasks[experiment]
    settings, _ = read_scoring(params.get(dict[str, Any], where), where)
    try:
        settings.check_task(task)
    except ValueError as error:
        raise JdsrError(f"{where}.evaluate: {error}") from None
    for metric in settings.metrics:
        if is_active or metric.file or metric.name != "lpips":
            metric.scorer(f"{where}.evaluate.metrics").probed()
    for name, steps in settings.degradations.items():
        check_degradations(steps, [task.scale], f"{where}.evaluate.degradations.{name}")
    try:
        for each in settings.compare_with:
            if other := earlier_experiment(each.model, list(params.get(dict, f"{profile}.experiments"))):
                if other in tasks:
                    check_comparison(each.model, tasks[other], task)
            elif is_active or each.model in shipped_names() or Path(each.model).expanduser().is_file():
                trained = _trained(weights_path(each.model), each.network_file, _network_files(params, profile))
                theirs = trained.load().task if trained.own_file else model_task(trained.path)
                check_comparison(each.model, theirs, task)
    except JdsrError as error:
        raise JdsrError(f"{where}.evaluate.compare_with: {error}") from None


def _compared(params: Params, experiment: str) -> dict[str, tuple[Path, str | None]]:
    """Each row's file, and the network file that params.yaml gives it."""
    files, found = _network_files(params, "active"), {}
    for each in dict.fromkeys(_settings(params, experiment).compare_with):
        model, network_file = each.model, each.network_file
        if name := earlier_experiment(model, list(files)):
            path, network_file = train_folder(name) / WEIGHTS, network_file or files[name]
        else:
            try:
                path = weights_path(model)
            except JdsrError as error:
                others = ", ".join(name for name in files if name != experiment)
                also = f"; or name another experiment ({others})" if others else ""
                raise JdsrError(f"active.experiments.{experiment}.evaluate.compare_with: {error}{also}") from None
            name = path.parent.parent.name if path.parts[-2:] == ("train", WEIGHTS) else path.stem
            name = model if model.startswith("models:/") else name
            name = "" if name in files else name  # which would pass for that experiment
        if not name or name in TAKEN_NAMES or name in found:
            name = f"{model} (weights)"
        found[name] = path, network_file
    return found


def _read_plan(params: Params, experiment: str) -> Plan:
    where, files = f"active.experiments.{experiment}", _network_files(params, "active")
    entry, record = params.get(dict[str, Any], where), read_whole(train_folder(experiment))
    trusted = files | {"this run": record.settings["network"]["file"]}
    found = {name: _trained(*each, trusted) for name, each in _compared(params, experiment).items()}
    notes, start_from = [], (entry.get("train") or {}).get("start_from")
    if start_from:
        start, earlier = find_start(start_from, list(files)), earlier_experiment(start_from, list(files))
        with suppress(JdsrError):
            if start.path and start.sha256 == record.start_sha256:
                found[START] = _trained(start.path, files[earlier] if earlier else None, trusted)
        if START not in found:
            notes.append(f"the start is not scored, since {start_from} is not known to be what this run began from")
    settings, chosen_by = read_scoring(entry, where)
    return Plan(
        dataset=Dataset(dataset_folder(params.get(str, f"{where}.dataset"))),
        settings=settings,
        trained=found | {MODEL: _trained(train_folder(experiment) / WEIGHTS, files[experiment], trusted)},
        demonstration=params.get(bool, "active.demonstration"),
        notes=notes,
        chosen_by=chosen_by,
    )


def _trained(path: Path, network_file: str | None, trusted: dict[str, str | None]) -> Trained:
    """Weights never choose code to run: it is in the `network_file` given, built in, or in a trusted file."""
    if Trained(path).is_onnx:
        return Trained(path, network_file)
    made_by = _network_file(path)
    file = network_file or made_by
    if PurePosixPath(file).parent == BUILT_IN:
        return Trained(path)
    if not (network_file or file in trusted.values()):
        raise JdsrError(
            f"{path}: made by {file}, which is neither built in nor an experiment's network file; "
            f"if you trust that file, write {{model: ..., network_file: {file}}}"
        )
    if not Path(file).is_file():
        raise JdsrError(f"{path}: needs {file}, which is missing; put that file back")
    return Trained(path, file)


def _settings(params: Params, experiment: str) -> EvaluateSettings:
    where = f"active.experiments.{experiment}"
    return read_scoring(params.get(dict[str, Any], where), where)[0]


def _network_files(params: Params, profile: str) -> dict[str, str | None]:
    """By experiment. None where it leaves that to its start."""
    blocks = params.get(dict[str, dict], f"{profile}.experiments")
    return {name: (block.get("network") or {}).get("file") for name, block in blocks.items()}


def _network_file(weights: Path) -> str:
    """As the weights name it. `read_description` would import torch."""
    if not weights.is_file():
        raise JdsrError(f"{weights}: not found; run `dvc repro` to train it, or `dvc pull` to fetch it")
    try:
        with safe_open(weights, "numpy") as file:
            return json.loads(file.metadata()["jdsr"])["network"]["file"]
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise JdsrError(f"{weights}: not a whole jdsr weights file; use one from training or `jdsr import`") from None
