"""Which version may be champion. Only validation pictures decide; test scores are never read here."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from jdsr.base.code import hash_source
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import PSNR
from jdsr.evaluation.scores import MODEL, START, VALID, Scores, figure
from jdsr.registry.experiment import ROUNDING, Experiment, are_alike, are_scores_of, beats, rivals_of
from jdsr.registry.lock import ModelLock
from jdsr.registry.package import own_files
from jdsr.registry.versions import (
    CHAMPION,
    DECISION_PREFIX,
    PACKAGE,
    START_WEIGHTS,
    UNFINISHED_TAG,
    Action,
    Decision,
    Model,
    Version,
    fetch,
    fetch_weights,
    get_model,
    package_damage,
    repair_hint,
    stored_scores,
)
from jdsr.tracking.store import Store

if TYPE_CHECKING:
    from jdsr.models.network import Network

LAST_DECISION_TAG = "jdsr.last_decision"  # of a version
DEMONSTRATION = "it is a demonstration, and this model has real versions"


def promote(
    store: Store, version: Version, experiment: Experiment | None, force: bool = False, once: bool = False
) -> Decision | None:
    """Decide, record and act. None if the version is champion already. `experiment` offers data to score on.

    `once` also leaves alone a version that was judged before, so that automatic promotion never undoes a rollback.
    """
    with ModelLock(store, version.name) as lock:
        _finish_interrupted(store, version.name)
        model = get_model(store, version.name)  # as it is now that nobody else can change it
        version = model.version(version.number)
        was_judged = any(decision.version == version.number for decision in model.decisions())
        if model.aliases.get(CHAMPION) == version.number or (once and was_judged):
            return None
        action: Action = "refused"
        if obstacle := (not _may_lead(model, version) and DEMONSTRATION) or _damage(store, version):
            reason = f"{obstacle}; not even --force changes that"
        else:
            earned, reason = _judge(store, model, version, experiment)
            action = "promoted" if earned else "forced" if force else "refused"
        lock.renew()
        return _decide(store, model, version, action, reason)


def roll_back(store: Store, name: str) -> Decision:
    get_model(store, name)  # says so if there is none to lock
    with ModelLock(store, name) as lock:
        finished = _finish_interrupted(store, name)
        if finished and finished.action == "rolled back":  # this is that command again, not a wish to go further
            return finished
        model = get_model(store, name)
        present, fix = model.aliases.get(CHAMPION), f"name a version with `jdsr promote {name} N --force`"
        earlier = [model.versions[n] for n in _past_champions(model) if n != present and n in model.versions]
        if not (allowed := [version for version in earlier if _may_lead(model, version)]):
            cause = "every earlier champion is a demonstration" if earlier else "it has no earlier champion"
            raise JdsrError(f"{name}: cannot roll back, as {cause}; {fix}")
        if damage := _damage(store, allowed[-1]):
            raise JdsrError(f"{name}: cannot roll back to version {allowed[-1].number}, as {damage}; or {fix}")
        reason = f"it was champion before version {present}" if present else "it was the last champion"
        lock.renew()
        return _decide(store, model, allowed[-1], "rolled back", reason)


def _may_lead(model: Model, version: Version) -> bool:
    return not version.lineage.demonstration or all(each.lineage.demonstration for each in model.versions.values())


def _damage(store: Store, version: Version) -> str:
    damaged = package_damage(store, version.run_id, version.lineage.weights)
    return f"it is damaged in the store ({', '.join(damaged[:3])}; {repair_hint(version)})" if damaged else ""


def _past_champions(model: Model) -> list[int]:
    """Champions in order, without those that were rolled back, so that each rollback goes one further."""
    line: list[int] = []
    for decision in model.decisions():
        if decision.action == "rolled back":
            while line and line[-1] != decision.version:
                line.pop()
        elif decision.action != "refused":
            if decision.previous is not None and line[-1:] != [decision.previous]:  # the alias was set by hand
                line.append(decision.previous)
            line.append(decision.version)
    return line


def _decide(store: Store, model: Model, version: Version, action: Action, reason: str) -> Decision:
    """Write the decision down before acting on it, so that no champion is ever without its record."""
    time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    previous = model.aliases.get(CHAMPION)
    decision = Decision(time=time, action=action, version=version.number, previous=previous, reason=reason)
    # Ordered by number, since clocks differ between machines.
    tag = f"{DECISION_PREFIX}{len(model.decisions()) + 1:05}.{time.replace(':', '')}"
    store.client.set_registered_model_tag(model.name, UNFINISHED_TAG, tag)
    store.client.set_registered_model_tag(model.name, tag, decision.model_dump_json())
    _carry_out(store, model, decision)
    return decision


def _finish_interrupted(store: Store, name: str) -> Decision | None:
    model = get_model(store, name)
    if decision := model.unfinished():
        _carry_out(store, model, decision)
        print(f"{name}: finished what an interrupted command had decided: {decision}")
    return decision


def _carry_out(store: Store, model: Model, decision: Decision) -> None:
    number = str(decision.version)
    if decision.version in model.versions:
        # After an interruption, someone may have moved the alias by hand, and that stands.
        if decision.action != "refused" and model.aliases.get(CHAMPION) == decision.previous:
            store.client.set_registered_model_alias(model.name, CHAMPION, number)
        store.client.set_model_version_tag(model.name, number, LAST_DECISION_TAG, decision.action)
    store.client.delete_registered_model_tag(model.name, UNFINISHED_TAG)


@dataclass(frozen=True)
class Comparison:
    """Means of one metric, all on the same validation pictures."""

    metric: str
    lower_is_better: bool
    score: float
    rivals: dict[str, float]
    source: str


def _judge(store: Store, model: Model, version: Version, experiment: Experiment | None) -> tuple[bool, str]:
    if version.lineage.failure:
        return False, version.lineage.warning
    try:
        champions = {f"champion version {n}": model.version(n) for n in [model.aliases.get(CHAMPION)] if n}
        validation = experiment.validation() if experiment else version.lineage.validation
        recorded = _recorded(store, version, champions, validation, experiment)
        comparison = recorded or _score(store, version, champions, experiment)
    except JdsrError as error:
        return False, f"it cannot be compared: {error}"
    metric, score = comparison.metric, comparison.score
    beaten = {rival: beats(score, theirs, comparison.lower_is_better) for rival, theirs in comparison.rivals.items()}
    verdicts = [
        f"{'beats' if beaten[rival] else 'does not beat'} {rival} ({figure(metric, theirs, 3)})"
        for rival, theirs in comparison.rivals.items()
    ]
    reason = f"{figure(metric, score, 3)} {' and '.join(verdicts)} on validation {validation}, {comparison.source}"
    return all(beaten.values()), reason


def _recorded(
    store: Store, version: Version, champions: dict[str, Version], validation: str, experiment: Experiment | None
) -> Comparison | None:
    """None unless all were scored on these pictures, by code that gave the classical baseline the same score."""
    lineage, scores = version.lineage, stored_scores(store, version.run_id)
    are_comparable = all(
        each.lineage.validation == validation and abs(each.lineage.classical_psnr - lineage.classical_psnr) <= ROUNDING
        for each in (version, *champions.values())
    )
    if not (are_comparable and scores and scores.subject == MODEL and are_scores_of(scores, lineage)):
        return None
    metric = experiment.chosen_by if experiment else scores.chosen_by
    if experiment:
        today = {each.column: each.fingerprint() for each in experiment.evaluate.metrics}
        if today.get(metric) != scores.metric_key(metric):
            return None
    rivals = {}
    for label, champion in champions.items():
        if (theirs := _recorded_score(store, champion, metric, scores)) is None:
            return None
        rivals[label] = theirs
    score = lineage.valid_psnr if metric == PSNR else scores.sets[VALID].methods[MODEL].means[metric]
    return Comparison(metric, scores.lower_is_better[metric], score, rivals | rivals_of(scores, metric), "as recorded")


def _recorded_score(store: Store, champion: Version, metric: str, ours: Scores) -> float | None:
    """None unless it was measured just as in `ours`."""
    if metric == PSNR:
        return champion.lineage.valid_psnr
    theirs = stored_scores(store, champion.run_id)
    if not (
        theirs and are_scores_of(theirs, champion.lineage) and theirs.metric_key(metric) == ours.metric_key(metric)
    ):
        return None
    baselines = (each.sets[VALID].methods[each.best_classical(VALID)].means[metric] for each in (ours, theirs))
    return theirs.sets[VALID].methods[MODEL].means[metric] if are_alike(metric, *baselines) else None


def _score(store: Store, version: Version, champions: dict[str, Version], experiment: Experiment | None) -> Comparison:
    """The version, the champion, today's baselines and the version's own start, on today's pictures."""
    if experiment is None:
        raise JdsrError(
            "it and the champion were scored on different validation data or by different metrics, "
            "or its own plain scores are not stored; "
            f"to score again, run this in a project whose active profile has the experiment {version.name}"
        )
    from jdsr.evaluation.evaluate import score_validation

    others = {name: each.load() for name, each in experiment.rival_weights().items() if name != START}
    if start := fetch(store, version.run_id, START_WEIGHTS):
        others[START] = _load(START, start, experiment)
    elif (scores := stored_scores(store, version.run_id)) and START in scores.costs:
        raise JdsrError(f"the weights that it started from are not in the store; {repair_hint(version)}")
    versions = {str(version): version} | champions
    networks = {label: _load_version(store, each, experiment) for label, each in versions.items()}
    metric = experiment.chosen_by
    means, lower_is_better = score_validation(networks, others, experiment.dataset, experiment.evaluate, metric)
    return Comparison(metric, lower_is_better, means.pop(str(version)), means, "scored again")


def _load(label: str, weights: Path, experiment: Experiment) -> "Network":
    """Code from the registry is never run here: only a built-in network, or a file that params.yaml names."""
    from jdsr.models.weights import load_weights, read_description

    network = read_description(weights).network
    if not network.is_built_in and network.file not in experiment.trusted_files:
        raise JdsrError(f"{label} needs {network.file}, which is no experiment's network file")
    return load_weights(weights, network.file)


def _load_version(store: Store, version: Version, experiment: Experiment) -> "Network":
    from jdsr.models.weights import read_description

    weights = fetch_weights(store, version)
    network, settings = _load(str(version), weights, experiment), read_description(weights).network
    # Old weights may fit an edited network, and would then get a score that is not theirs.
    if (own := settings.own_code()) and (package := fetch(store, version.run_id, PACKAGE)):
        try:
            is_same = set(map(hash_source, own_files(package))) <= set(map(hash_source, own.files.values()))
        except (SyntaxError, ValueError):
            raise JdsrError(f"{version}: its code is damaged in the store; {repair_hint(version)}") from None
        if not is_same:
            raise JdsrError(f"{settings.file}, or a file that it imports, has changed since {version} was registered")
    return network
