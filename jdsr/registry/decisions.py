"""The record of who became champion and why, kept as tags of the registered model."""

import json
from datetime import UTC, datetime
from typing import Literal

from jdsr.errors import JdsrError
from jdsr.registry.versions import CHAMPION, Model, Version
from jdsr.settings import Settings, parse
from jdsr.tracking.store import Store

FORMAT = 1
PREFIX, LAST_DECISION_TAG = "jdsr.decision.", "jdsr.last_decision"

Action = Literal["promoted", "forced", "refused", "rolled back"]


class Decision(Settings):
    format: int = FORMAT
    time: str
    action: Action
    version: int
    previous: int | None  # the champion until then
    reason: str

    def __str__(self) -> str:
        return f"{self.action}{' to' if self.action == 'rolled back' else ''} version {self.version}: {self.reason}"


def record_decision(store: Store, model: Model, version: Version, action: Action, reason: str) -> Decision:
    """Carry out a decision, and write it down."""
    time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    previous = model.aliases.get(CHAMPION)
    decision = Decision(time=time, action=action, version=version.number, previous=previous, reason=reason)
    if action != "refused":
        store.client.set_registered_model_alias(model.name, CHAMPION, str(version.number))
    # Numbered, since clocks differ between machines. The time keeps two writers of one number apart.
    count = sum(name.startswith(PREFIX) for name in model.tags)
    name = f"{PREFIX}{count + 1:05}.{time.replace(':', '')}"
    store.client.set_registered_model_tag(model.name, name, decision.model_dump_json())
    store.client.set_model_version_tag(model.name, str(version.number), LAST_DECISION_TAG, str(decision))
    return decision


def read_decisions(model: Model) -> list[Decision]:
    decisions = []
    for name in sorted(name for name in model.tags if name.startswith(PREFIX)):
        where = f"{model.name}: tag {name}"
        try:
            values = json.loads(model.tags[name])
            version = values["format"]
        except (ValueError, KeyError, TypeError):
            raise JdsrError(f"{where}: not a decision that jdsr wrote; delete that tag in MLflow") from None
        if version != FORMAT:
            raise JdsrError(f"{where}: format {version}, but this jdsr reads format {FORMAT}; upgrade jdsr")
        decisions.append(parse(Decision, values, where))
    return decisions


def past_champions(model: Model) -> list[int]:
    """Champions in order, without those that were rolled back, so that each rollback goes one further."""
    line: list[int] = []
    for decision in read_decisions(model):
        if decision.action == "rolled back":
            while line and line[-1] != decision.version:
                line.pop()
        elif decision.action != "refused":
            if decision.previous is not None and line[-1:] != [decision.previous]:  # the alias was set by hand
                line.append(decision.previous)
            line.append(decision.version)
    return line
