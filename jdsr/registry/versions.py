"""Reading the registry: models, their versions and decisions, and the files of a version."""

import atexit
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from jdsr.base.hashing import hash_file
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import SCORES, Scores, read_scores
from jdsr.registry.package import PACKAGED_WEIGHTS, damaged_files
from jdsr.settings import Settings, parse, suggest
from jdsr.tracking.runs import FORMAT_TAG
from jdsr.tracking.store import Store, TrackingRuntime, open_store, tracking_here, unless

# Of a version's tags. Format 1 also has param.* and score.*, and never has jdsr.failure or jdsr.beaten_by.
FORMAT = 2
DECISION_FORMAT = 1
CANDIDATE, CHAMPION = "candidate", "champion"
PREFIX, SCORE_PREFIX = "jdsr.", "score."  # of a version's tags
DECISION_PREFIX, UNFINISHED_TAG = "jdsr.decision.", "jdsr.unfinished"  # of a model's tags
PACKAGE, START_WEIGHTS = "model", "start.safetensors"  # among a run's files
NAME = re.compile(r"[A-Za-z0-9_-]+")
MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<number>[0-9]+|latest))")

Action = Literal["promoted", "forced", "refused", "rolled back"]


class Lineage(Settings):
    """Where a version came from and how it scored, kept as its tags."""

    weights: str  # SHA-256 of the file
    key: str  # of the training
    demonstration: bool
    profile: str
    git_commit: str = "none"  # when the version was registered
    git_dirty: bool | None = None
    dataset: str
    task: str
    train_data: str  # fingerprints of the pixels that it was trained on and chosen by
    valid_data: str
    validation: str  # a fingerprint of the pictures, degradation and protocol behind the next two
    valid_psnr: float
    classical_psnr: float
    failure: str = ""  # why the training counts as failed
    beaten_by: str = ""  # the best other method on the validation pictures, if the version does not beat it
    chosen_by: str = ""  # the metric behind `beaten_by`, unless that is PSNR

    def tags(self) -> dict[str, str]:
        values = {name: value for name, value in self.model_dump().items() if value not in (None, "")}
        return {PREFIX + name: str(it).lower() if isinstance(it, bool) else str(it) for name, it in values.items()}

    @property
    def warning(self) -> str:
        """Why this is no success, or nothing."""
        is_behind = self.valid_psnr <= self.classical_psnr and not self.chosen_by
        rival = self.beaten_by or ("the classical baseline" if is_behind else "")
        faults = [self.failure and f"its training failed: {self.failure}", rival and f"it does not beat {rival}"]
        return "; ".join(fault.rstrip(".") for fault in faults if fault)


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    lineage: Lineage
    tags: dict[str, str]

    def __str__(self) -> str:
        return f"{self.name} version {self.number}"

    def tagged_scores(self) -> dict[str, float]:
        """The score.SET.MEASURE tags of format 1, by SET.MEASURE."""
        tags = sorted(tag for tag, value in self.tags.items() if tag.startswith(SCORE_PREFIX) and value)
        return {tag.removeprefix(SCORE_PREFIX): float(self.tags[tag]) for tag in tags}


class Decision(Settings):
    """Who became champion, or did not, and why. Each is a tag of the model."""

    format: int = DECISION_FORMAT
    time: str
    action: Action
    version: int
    previous: int | None  # the champion until then
    reason: str

    def __str__(self) -> str:
        return f"{self.action}{' to' if self.action == 'rolled back' else ''} version {self.version}: {self.reason}"


@dataclass(frozen=True)
class Model:
    name: str
    versions: dict[int, Version]  # those that jdsr registered, oldest first
    aliases: dict[str, int]
    tags: dict[str, str]

    def version(self, which: str | int) -> Version:
        """A version by number, by alias or as `latest`."""
        known = {str(number): number for number in self.versions} | self.aliases
        number = max(self.versions, default=None) if which == "latest" else known.get(str(which))
        if number is None:
            fix = f"run `jdsr promote {self.name}`" if which == CHAMPION else f"see `jdsr models {self.name}`"
            raise JdsrError(f"{self.name}: has no version or alias '{which}'; {fix}")
        if number not in self.versions:
            raise JdsrError(f"{self.name}: '{which}' is version {number}, which jdsr did not register; name another")
        return self.versions[number]

    def decisions(self) -> list[Decision]:
        return [self._decision(tag) for tag in sorted(self.tags) if tag.startswith(DECISION_PREFIX)]

    def unfinished(self) -> Decision | None:
        """A decision that was written down by a command that has not, or not yet, carried it out."""
        tag = self.tags.get(UNFINISHED_TAG, "")
        return self._decision(tag) if tag in self.tags else None

    def _decision(self, tag: str) -> Decision:
        where = f"{self.name}: tag {tag}"
        try:
            values = json.loads(self.tags[tag])
            found = values["format"]
        except (ValueError, KeyError, TypeError):
            raise JdsrError(f"{where}: not a decision that jdsr wrote; delete that tag in MLflow") from None
        if found != DECISION_FORMAT:
            raise JdsrError(f"{where}: format {found}, but this jdsr reads format {DECISION_FORMAT}; upgrade jdsr")
        return parse(Decision, values, where)


def all_models(store: Store) -> list[Model]:
    return [get_model(store, name) for name in _model_names(store)]


def get_model(store: Store, name: str) -> Model:
    if not NAME.fullmatch(name):  # which also keeps it out of the query's syntax
        raise JdsrError(f"{name!r} is not a model's name; use letters, digits, _ and -")
    if not (model := unless("RESOURCE_DOES_NOT_EXIST", store.client.get_registered_model, name)):
        fix = suggest(name, names) if (names := _model_names(store)) else "run `dvc repro` to register one"
        raise JdsrError(f"{name}: no such registered model; {fix}")
    versions = [
        Version(name, int(found.version), found.run_id, lineage, found.tags)
        for found in _all_pages(store.client.search_model_versions, f"name = '{name}'")
        if (lineage := _read_lineage(found.tags, f"{name} version {found.version}"))
    ]
    aliases = {alias: int(number) for alias, number in model.aliases.items()}
    return Model(name, {each.number: each for each in sorted(versions, key=lambda v: v.number)}, aliases, model.tags)


class RegisteredWork(NamedTuple):
    keys: set[str]  # of trainings
    weights: set[str]  # SHA-256 of files


def registered_work(runtime: TrackingRuntime) -> RegisteredWork:
    """What all versions were made from. A store that cannot be read is an error; one never made holds nothing."""
    from jdsr.tracking.sqlite import NoStoreError  # on use: SQLAlchemy is slow to import

    try:
        with open_store(runtime, create=False) as store:
            lineages = [version.lineage for model in all_models(store) for version in model.versions.values()]
    except NoStoreError:
        lineages = []
    return RegisteredWork({each.key for each in lineages}, {each.weights for each in lineages})


def download_weights(uri: str) -> Path:
    """The weights of models:/NAME@ALIAS or models:/NAME/NUMBER, in a file that lasts until the process ends."""
    if not (parts := MODEL_URI.fullmatch(uri)):
        raise JdsrError(f"{uri}: not a registry address; write models:/NAME@champion or models:/NAME/3")
    with open_store(tracking_here(), create=False) as store:
        return fetch_weights(store, get_model(store, parts["name"]).version(parts["alias"] or parts["number"]))


def fetch_weights(store: Store, version: Version) -> Path:
    path = fetch(store, version.run_id, f"{PACKAGE}/{PACKAGED_WEIGHTS}")
    if path is None or hash_file(path) != version.lineage.weights:
        raise JdsrError(f"{version}: its weights are damaged or out of reach; {repair_hint(version)}")
    return path


def repair_hint(version: Version) -> str:
    return f"`jdsr register {version.name}` repairs that, where results/ holds those weights"


def package_damage(store: Store, run_id: str, weights_sha256: str) -> list[str]:
    """The files of a run's model that are missing or changed."""
    model = fetch(store, run_id, PACKAGE)
    return damaged_files(model, weights_sha256) if model else ["all files"]


def stored_scores(store: Store, run_id: str) -> Scores | None:
    """The run's last evaluation, unless it is lost or damaged."""
    path = fetch(store, run_id, SCORES)
    try:
        return read_scores(path.parent) if path else None
    except (JdsrError, ValueError):
        return None


def fetch(store: Store, run_id: str, place: str) -> Path | None:
    """A copy of a run's file or folder that lasts until the process ends, or None if there is none."""
    folder = tempfile.mkdtemp(prefix="jdsr-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # Listed first, because each kind of store answers a missing file with another error.
    listed = unless("RESOURCE_DOES_NOT_EXIST", store.client.list_artifacts, run_id, place.rpartition("/")[0] or None)
    is_there = place in [each.path for each in listed or []]
    return Path(store.client.download_artifacts(run_id, place, folder)) if is_there else None


def _read_lineage(tags: Mapping[str, str], where: str) -> Lineage | None:
    """None for a version that jdsr did not register."""
    if FORMAT_TAG not in tags:
        return None
    if tags[FORMAT_TAG] not in map(str, range(1, FORMAT + 1)):
        raise JdsrError(f"{where}: tag format {tags[FORMAT_TAG]}, but this jdsr reads up to {FORMAT}; upgrade jdsr")
    values = {name: tags[PREFIX + name] for name in Lineage.model_fields if PREFIX + name in tags}
    return parse(Lineage, values, f"{where}: tag jdsr")


def _model_names(store: Store) -> list[str]:
    return sorted(each.name for each in _all_pages(store.client.search_registered_models) if NAME.fullmatch(each.name))


def _all_pages(search: Callable[..., Any], *arguments: str) -> Iterator[Any]:
    page = search(*arguments)
    yield from page
    while page.token:
        page = search(*arguments, page_token=page.token)
        yield from page
