"""Which version may be champion. Only validation pictures decide; test scores are never read here."""

from jdsr.errors import JdsrError
from jdsr.registry.comparison import Comparison, NotComparable, compare
from jdsr.registry.decisions import LAST_DECISION_TAG, Action, Decision, past_champions, record_decision
from jdsr.registry.experiment import Experiment
from jdsr.registry.versions import CHAMPION, Model, Version, get_model
from jdsr.tracking.store import Store

DEMONSTRATION = "it is a demonstration, and this model has real versions; not even --force changes that"


def promote(store: Store, version: Version, experiment: Experiment | None, force: bool = False) -> Decision | None:
    """Decide, act and record. None if the version is champion already. `experiment` offers data to score on."""
    model = get_model(store, version.name)
    if model.aliases.get(CHAMPION) == version.number:
        return None
    if not _may_lead(model, version):
        return record_decision(store, model, version, "refused", DEMONSTRATION)
    try:
        earned, reason = _judge(compare(store, model, version, experiment))
    except NotComparable as obstacle:
        earned, reason = False, str(obstacle)
    action: Action = "promoted" if earned else "forced" if force else "refused"
    return record_decision(store, model, version, action, reason)


def promote_once(store: Store, version: Version, experiment: Experiment) -> None:
    """Automatic promotion. It leaves alone a version that was judged before, so it never undoes a rollback."""
    if LAST_DECISION_TAG not in version.tags and (decision := promote(store, version, experiment)):
        print(f"{version.name}: {decision}")


def roll_back(store: Store, name: str) -> Decision:
    model = get_model(store, name)
    present = model.aliases.get(CHAMPION)
    earlier = [model.versions[n] for n in past_champions(model) if n != present and n in model.versions]
    allowed = [version for version in earlier if _may_lead(model, version)]
    if not allowed:
        cause = "every earlier champion is a demonstration" if earlier else "it has no earlier champion"
        raise JdsrError(f"{name}: cannot roll back, as {cause}; name a version with `jdsr promote {name} N --force`")
    reason = f"it was champion before version {present}" if present else "it was the last champion"
    return record_decision(store, model, allowed[-1], "rolled back", reason)


def _may_lead(model: Model, version: Version) -> bool:
    return not version.lineage.demonstration or all(each.lineage.demonstration for each in model.versions.values())


def _judge(comparison: Comparison) -> tuple[bool, str]:
    beaten = {rival: comparison.psnr > psnr for rival, psnr in comparison.rivals.items()}
    verdicts = [
        f"{'beats' if beaten[rival] else 'does not beat'} {rival} ({psnr:.3f} dB)"
        for rival, psnr in comparison.rivals.items()
    ]
    source = "scored again" if comparison.rescored else "as recorded"
    reason = f"{comparison.psnr:.3f} dB {' and '.join(verdicts)} on validation {comparison.validation}, {source}"
    return all(beaten.values()), reason
