"""Making the store agree with an experiment's outputs: a run, a version and the alias `candidate`.

Each step looks before it writes, so a second call changes nothing and finishes an interrupted first one.
"""

import tempfile
from pathlib import Path
from typing import Any

from jdsr.errors import JdsrError
from jdsr.evaluation.scores import MODEL, SCORES
from jdsr.registry.card import model_card
from jdsr.registry.experiment import Experiment
from jdsr.registry.lineage import Lineage
from jdsr.registry.outputs import Outputs
from jdsr.registry.package import write_package
from jdsr.registry.promotion import promote_once
from jdsr.registry.versions import CANDIDATE, SCORE_PREFIX, Version, find_model, get_model
from jdsr.tracking.runs import Curves, create_run, find_runs, flatten, log_metrics, log_settings
from jdsr.tracking.store import Store, unless
from jdsr.training.record import HISTORY, RECORD, WEIGHTS, read_history

WEIGHTS_TAG, EVALUATION_TAG = "jdsr.weights", "jdsr.evaluation"


def register(store: Store, experiment: Experiment) -> Version:
    outputs = Outputs(experiment)
    name, lineage = outputs.name, outputs.lineage
    model = find_model(store, name)
    version = next((old for old in model.versions.values() if _same(old.lineage, lineage)), None) if model else None

    run = _run_of(store, version) if version else _run_for(store, outputs)
    _complete_run(store, run, outputs)
    if version is None:
        number = _create_version(store, run.info.run_id, outputs)
    else:
        number = version.number
        if version.tags.get(EVALUATION_TAG) != outputs.evaluation:
            _update_scores(store, version, outputs)
    if not model or model.aliases.get(CANDIDATE) != number:
        store.client.set_registered_model_alias(name, CANDIDATE, str(number))

    label = "a demonstration, " if lineage.demonstration else ""
    print(
        f"{name} version {number} ({'unchanged' if version else 'new'}) is the {CANDIDATE}: {label}"
        f"{lineage.valid_psnr:.2f} dB on validation, classical {lineage.classical_psnr:.2f} dB"
    )
    registered = get_model(store, name).version(number)
    if experiment.register.promote:
        promote_once(store, registered, experiment)
    return registered


def _same(one: Lineage, other: Lineage) -> bool:
    return (one.weights, one.demonstration) == (other.weights, other.demonstration)


def _run_of(store: Store, version: Version) -> Any:
    run = unless("RESOURCE_DOES_NOT_EXIST", store.client.get_run, version.run_id)
    if run is None:
        raise JdsrError(f"{version}: its run was removed from MLflow; delete that version there, then register again")
    if run.info.lifecycle_stage != "active":  # the version's files are in it
        store.experiment_id()
        store.client.restore_run(version.run_id)
    return run


def _run_for(store: Store, outputs: Outputs) -> Any:
    """The training's live run if there is one. On a GPU one key can give other weights, which get their own run."""
    weights = outputs.lineage.weights
    for run in find_runs(store, outputs.name, outputs.record.key):
        if run.data.tags.get(WEIGHTS_TAG, weights) == weights:
            return run
    return create_run(store, outputs.name, outputs.record.key, live=False)


def _complete_run(store: Store, run: Any, outputs: Outputs) -> None:
    client, run_id = store.client, run.info.run_id
    if run.data.tags.get(WEIGHTS_TAG) != outputs.lineage.weights or not client.list_artifacts(run_id, "model"):
        log_settings(store, run, outputs.record.settings | {"precision": outputs.record.precision})
        Curves(store, run).add(read_history(outputs.train))
        for file in (HISTORY, RECORD):
            client.log_artifact(run_id, str(outputs.train / file))
        with tempfile.TemporaryDirectory() as scratch:
            package = write_package(Path(scratch), outputs.train / WEIGHTS, outputs.network_file, outputs.scores.task)
            client.log_artifacts(run_id, str(package), "model")
        client.set_tag(run_id, WEIGHTS_TAG, outputs.lineage.weights)
    if run.data.tags.get(EVALUATION_TAG) != outputs.evaluation:
        means = flatten(outputs.means, separator="/")
        log_metrics(store, run_id, [(name, outputs.record.best_step, mean) for name, mean in means])
        client.log_artifact(run_id, str(outputs.evaluate / SCORES))
        client.set_tag(run_id, EVALUATION_TAG, outputs.evaluation)
    if run.info.status != "FINISHED":
        client.set_terminated(run_id)


def _create_version(store: Store, run_id: str, outputs: Outputs) -> int:
    unless("RESOURCE_ALREADY_EXISTS", store.client.create_registered_model, outputs.name)
    tags = {f"param.{name}": str(value) for name, value in flatten(outputs.record.settings)}
    tags |= _tags(outputs, outputs.lineage)
    # A runs:/ source holds no path, so the version follows its store when that moves.
    source, card = f"runs:/{run_id}/model", model_card(outputs, outputs.lineage)
    return int(store.client.create_model_version(outputs.name, source, run_id, tags, description=card).version)


def _update_scores(store: Store, version: Version, outputs: Outputs) -> None:
    """The same weights were evaluated anew, on other pictures or by another protocol."""
    client, number = store.client, str(version.number)
    rescored = outputs.lineage.model_dump(include={"valid_psnr", "classical_psnr", "validation"})
    lineage = version.lineage.model_copy(update=rescored)
    tags = _tags(outputs, lineage)
    client.update_model_version(version.name, number, model_card(outputs, lineage))
    for name in version.tags.keys() - tags.keys():
        if name.startswith(SCORE_PREFIX):
            client.delete_model_version_tag(version.name, number, name)
    for name, value in tags.items():
        if version.tags.get(name) != value:
            client.set_model_version_tag(version.name, number, name, value)


def _tags(outputs: Outputs, lineage: Lineage) -> dict[str, str]:
    means = flatten({group: methods[MODEL] for group, methods in outputs.means.items()})
    scores = {SCORE_PREFIX + name: f"{mean:.4f}" for name, mean in means}
    # The fingerprint comes last, so that it is set only once the others are.
    return scores | lineage.tags() | {EVALUATION_TAG: outputs.evaluation}
