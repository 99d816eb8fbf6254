"""Making the store agree with an experiment's outputs: a run, a version, the alias `candidate`, and the report.

Each step looks before it writes, so a second call changes nothing and finishes an interrupted first one.
"""

import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

from jdsr.base.atomic import read_json, write_json
from jdsr.base.hashing import hash_file
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import MODEL, SCORES, START, Scores
from jdsr.registry.experiment import ROUNDING, Experiment, Outputs, are_alike, means_of, model_card, validation_of
from jdsr.registry.lock import ModelLock
from jdsr.registry.package import PACKAGED_WEIGHTS, write_package
from jdsr.registry.promotion import promote
from jdsr.registry.versions import (
    CANDIDATE,
    FORMAT,
    PACKAGE,
    PREFIX,
    SCORE_PREFIX,
    START_WEIGHTS,
    Lineage,
    Version,
    fetch,
    get_model,
    package_damage,
    stored_scores,
)
from jdsr.tracking.runs import (
    FORMAT_TAG,
    Curves,
    create_run,
    find_runs,
    flatten,
    log_dataset,
    log_metrics,
    log_settings,
)
from jdsr.tracking.store import Store, unless
from jdsr.training.record import HISTORY, RECORD, WEIGHTS, read_history

RECEIPT_FORMAT = 1
WEIGHTS_TAG, SCORING_TAG, REPORT_TAG = "jdsr.weights", "jdsr.scoring", "jdsr.report"  # of a run


def register(store: Store, experiment: Experiment) -> Version:
    outputs, name = Outputs(experiment), experiment.name
    unless("RESOURCE_ALREADY_EXISTS", store.client.create_registered_model, name)
    with ModelLock(store, name) as lock:
        model = get_model(store, name)
        old = next((each for each in model.versions.values() if _same(each.lineage, outputs.lineage)), None)
        run = _run_of(store, old) if old else _run_for(store, outputs)
        repaired = _log_training(store, run, outputs)
        lock.renew()
        earlier = stored_scores(store, run.info.run_id)
        is_rescored = not (earlier and _agree(earlier, outputs.scores))
        if old:  # before the run, whose scores.json is the sign that nothing is left to do
            _update_version(store, old, outputs, is_rescored)
        _log_scores(store, run, outputs, earlier)
        if is_rescored:
            store.client.log_artifact(run.info.run_id, str(outputs.evaluate / SCORES))
        if run.info.status != "FINISHED":
            store.client.set_terminated(run.info.run_id)
        number = old.number if old else _create_version(store, run.info.run_id, outputs)
        if model.aliases.get(CANDIDATE) != number:
            store.client.set_registered_model_alias(name, CANDIDATE, str(number))
        version = get_model(store, name).version(number)

    lineage = version.lineage
    state = "new" if not old else "repaired" if repaired else "unchanged" if lineage == old.lineage else "scored anew"
    print(
        f"{version} ({state}) is the {CANDIDATE}: {'a demonstration, ' if lineage.demonstration else ''}"
        f"{lineage.valid_psnr:.2f} dB on validation{'' if outputs.scores.subject == MODEL else ' with self-ensemble'}, "
        f"classical {lineage.classical_psnr:.2f} dB{lineage.warning and f'. NOT A SUCCESS: {lineage.warning}'}"
    )
    if experiment.register.promote and (decision := promote(store, version, experiment, once=True)):
        print(f"{name}: {decision}")
    return version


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


def _log_training(store: Store, run: Any, outputs: Outputs) -> bool:
    """Put in the run whatever it lacks of the training and the model. Return whether the model had to be written."""
    client, run_id, weights = store.client, run.info.run_id, outputs.train / WEIGHTS
    is_new = run.data.tags.get(WEIGHTS_TAG) != outputs.lineage.weights
    damaged = [] if is_new else package_damage(store, run_id, outputs.lineage.weights)
    if damaged == [PACKAGED_WEIGHTS]:  # the version then keeps the code that it came with
        client.log_artifact(run_id, str(weights), f"{PACKAGE}/{PACKAGED_WEIGHTS}".rpartition("/")[0])
    if is_new or (damaged and package_damage(store, run_id, outputs.lineage.weights)):
        with tempfile.TemporaryDirectory() as scratch:
            client.log_artifacts(run_id, str(write_package(Path(scratch), weights, outputs.network_file)), PACKAGE)
        log_settings(store, run, outputs.record.settings | {"precision": outputs.record.precision})
        Curves(store, run).add(read_history(outputs.train))
        for file in (HISTORY, RECORD):
            client.log_artifact(run_id, str(outputs.train / file))
        client.set_tag(run_id, WEIGHTS_TAG, outputs.lineage.weights)
    log_dataset(store, run, outputs.lineage.dataset, outputs.lineage.train_data)
    _log_start(store, run_id, outputs)
    return bool(damaged)


def _log_start(store: Store, run_id: str, outputs: Outputs) -> None:
    """A promotion that scores again needs these weights, and their file may be replaced by then."""
    if START not in outputs.scores.costs:
        return
    if (stored := fetch(store, run_id, START_WEIGHTS)) and hash_file(stored) == outputs.scores.origins[START].sha256:
        return
    if start := outputs.experiment.rival_weights().get(START):
        with tempfile.TemporaryDirectory() as scratch:
            store.client.log_artifact(run_id, str(shutil.copyfile(start.path, Path(scratch, START_WEIGHTS))))


def _agree(one: Scores, other: Scores) -> bool:
    def terms(scores: Scores) -> tuple:
        metrics = {metric: scores.metric_key(metric) for metric in scores.further_metrics}
        return validation_of(scores), scores.chosen_by, metrics

    first, second = (dict(flatten(means_of(each), separator="/")) for each in (one, other))
    return terms(one) == terms(other) and first.keys() == second.keys() and _still_hold(first, second)


def _still_hold(earlier: dict[str, float], now: dict[str, float]) -> bool:
    """Of scores by SET/METHOD/MEASURE."""
    return all(name in now and are_alike(name.rpartition("/")[2], it, now[name]) for name, it in earlier.items())


def _log_scores(store: Store, run: Any, outputs: Outputs, earlier: Scores | None) -> None:
    """MLflow cannot delete a metric, and shows its last step. So scores that replace others go one step further, those
    that are no longer measured become NaN there, and a tag names each step's protocol.
    """
    run_id, means = run.info.run_id, dict(flatten(outputs.means, separator="/"))
    logged = {name: value for name, value in run.data.metrics.items() if name.count("/") == 2 and math.isfinite(value)}
    steps = [point.step for name in logged for point in store.client.get_metric_history(run_id, name)]
    step, tags = max(steps, default=outputs.record.best_step), {}
    if not _still_hold(logged, means):
        if earlier and SCORING_TAG not in run.data.tags:  # 0.2.0 named no protocol
            tags[f"{SCORING_TAG}.step_{step}"] = earlier.settings.describe()
        step, points = step + 1, dict.fromkeys(logged, math.nan) | means
    else:
        points = {name: value for name, value in means.items() if name not in logged}
    tags |= dict.fromkeys([f"{SCORING_TAG}.step_{step}", SCORING_TAG], outputs.scores.settings.describe())
    if points:
        log_metrics(store, run_id, [(name, step, value) for name, value in points.items()])
    for name, value in tags.items():
        if run.data.tags.get(name) != value:
            store.client.set_tag(run_id, name, value)


def _create_version(store: Store, run_id: str, outputs: Outputs) -> int:
    tags, card = {FORMAT_TAG: str(FORMAT)} | outputs.lineage.tags(), model_card(outputs, outputs.lineage)
    # A runs:/ source holds no path, so the version follows its store when that moves.
    source = f"runs:/{run_id}/{PACKAGE}"
    return int(store.client.create_model_version(outputs.name, source, run_id, tags, description=card).version)


def _update_version(store: Store, version: Version, outputs: Outputs, is_rescored: bool) -> None:
    """The same weights may have been evaluated anew: on other pictures, by another protocol or beside other methods."""
    client, number, old = store.client, str(version.number), version.lineage
    scored = {"valid_psnr", "classical_psnr", "beaten_by", "chosen_by", "failure", "validation"}
    changes = outputs.lineage.model_dump(include=scored)
    for name in ("valid_psnr", "classical_psnr"):
        if abs(changes[name] - getattr(old, name)) <= ROUNDING:
            del changes[name]
    lineage = old.model_copy(update=changes)
    if lineage == old and not is_rescored:
        return
    client.update_model_version(version.name, number, model_card(outputs, lineage))
    # Tags are emptied, not deleted, which a team's members may not do.
    tags = dict.fromkeys(old.tags(), "") | lineage.tags() | _score_tags(version, outputs)
    tags = {name: value for name, value in tags.items() if version.tags.get(name) != value}
    # While the tags are of two evaluations, they claim neither, so that an interruption misleads no promotion.
    validation = PREFIX + "validation"
    tags.pop(validation, None)
    for name, value in [(validation, "unknown"), *tags.items(), (validation, lineage.validation)]:
        client.set_model_version_tag(version.name, number, name, value)


def _score_tags(version: Version, outputs: Outputs) -> dict[str, str]:
    """The score.* tags of format 1 that no longer hold."""
    means = dict(flatten({name: methods.get(MODEL, {}) for name, methods in outputs.means.items()}))
    return {
        SCORE_PREFIX + name: f"{means[name]:.4f}" if name in means else ""
        for name, old in version.tagged_scores().items()
        if abs(old - means.get(name, math.inf)) > ROUNDING
    }


def write_receipt(version: Version) -> None:
    """registered.json: which version and run an experiment's outputs became."""
    receipt = {"name": version.name, "version": version.number, "run_id": version.run_id}
    write_json(_receipt(version.name), {"format": RECEIPT_FORMAT, **receipt, "weights": version.lineage.weights})


def registered_run(experiment: str) -> str:
    return read_json(_receipt(experiment), RECEIPT_FORMAT, f"run `dvc repro` to register {experiment}")["run_id"]


def _receipt(experiment: str) -> Path:
    return Path("results", experiment, "registered.json")


def publish_report(store: Store, report: Path, run_ids: list[str]) -> int:
    """Log the report to the runs that it is about. Return how many lacked this page."""
    if not report.is_file():
        raise JdsrError(f"{report}: not found; run `dvc repro` to make it")
    digest = hash_file(report)
    lacking = [run_id for run_id in run_ids if store.client.get_run(run_id).data.tags.get(REPORT_TAG) != digest]
    for run_id in lacking:
        store.client.log_artifact(run_id, str(report))
        store.client.set_tag(run_id, REPORT_TAG, digest)
    return len(lacking)
