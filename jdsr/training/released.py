"""Recognising the runs of version 0.2.0, and giving them the identity that runs have now.

Their key was a hash of their settings, data and source text. released.json has the hashes of that text, so the key
can be worked out again, and the probes of that code, which show whether today's still does the same.
"""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch

from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.probe import Sketch, differing_parts
from jdsr.datasets.store import fingerprint
from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings
from jdsr.models.weights import load_weights
from jdsr.task import Task
from jdsr.training.job import Design
from jdsr.training.loop import Journal
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS, Run, RunRecord, read_record, write_record
from jdsr.training.request import Request
from jdsr.training.storage import Checkpoints, open_storage
from jdsr.training.validation import PSNR, validate
from jdsr.training.worker import Worker

KNOWN = Path(__file__).with_name("released.json")
SAME_PSNR = 0.002  # dB; other devices round otherwise
CPU = Worker(torch.device("cpu"))


def migrate_result(request: Request, folder: Path, record: RunRecord) -> RunRecord | None:
    """Rewrite run.json if the run is the one asked for, but for its steps. Its weights stay byte for byte."""
    if request.setting_changes(record):
        return None
    design, dataset = request.design_for(record), request.dataset
    if not _is_own(design):
        keys = _keys(request, design, record.settings["train"])
    else:  # the user's text was hashed together with ours, so only the rest can be compared
        same_data = all(fingerprint(dataset.split(split)) == record.data[split] for split in ("train", "valid"))
        keys = {record.key: request.start.sha256} if same_data else {}
    if record.key not in keys or not does_as_released(design.network.file):
        return None
    try:
        weights = load_weights(folder / WEIGHTS, design.network.file).state_dict()
    except JdsrError:
        return None
    if not _scores_again(request, design, weights, record.best_validation_psnr):
        return None
    classical = validate(design.new_network(), dataset, request.recipe.validation_crop, CPU, classical=True)[0][PSNR]
    run = _renamed(request, record, keys)
    write_record(folder, RunRecord(**record.model_dump() | run.model_dump() | {"classical_validation_psnr": classical}))
    return read_record(folder)


def migrate_checkpoints(request: Request, storage_root: str) -> Run | None:
    names = open_storage(f"{storage_root}/{request.name}").names()
    old = {name.partition("/")[0] for name in names} - {name.partition("/")[0] for name in names if ".json" in name}
    if not old or request.start.problem:
        return None
    design = request.design
    is_own = _is_own(design)
    keys = (
        dict.fromkeys(old, request.start.sha256)
        if is_own
        else _keys(request, design, request.settings(design)["train"])
    )
    fitting = []
    for key in old & keys.keys():
        state = Checkpoints(open_storage(f"{storage_root}/{request.name}/{key}")).load_newest()
        if state and _fits(request, design, Journal(**state["journal"]), is_own):
            fitting.append(key)
    if len(fitting) > 1:
        raise JdsrError(
            f"{storage_root}/{request.name}: {' and '.join(sorted(fitting))} both fit this experiment, and "
            "version 0.2.0 did not record their settings; move away all but the one to go on with"
        )
    if not fitting or not does_as_released(design.network.file):
        return None
    return _renamed(request, Run(key=fitting[0], settings=request.settings(design)), keys)


def reference_designs() -> list[tuple[Design, dict[str, Any]]]:
    """Small experiments that between them use all that 0.2.0 had, each with the probe of that code."""
    return [
        (Design("", NetworkSettings(**each["network"]), Task(**each["task"]), Recipe(**each["train"])), each["probe"])
        for each in _known()["references"]
    ]


@cache
def does_as_released(network_file: str) -> bool:
    for design, stored in reference_designs():
        changed = differing_parts({part: Sketch(**values) for part, values in stored.items()}, design.probe)
        of_network = {part for part in changed if part.startswith(("network", "first"))}
        if set(changed) - of_network or (of_network and design.network.file == network_file):
            return False
    return True


@cache
def _known() -> dict[str, Any]:
    return json.loads(KNOWN.read_bytes())


def _is_own(design: Design) -> bool:
    """Wherever its file lies, even among ours."""
    return design.network.file not in _known()["texts"][0]


def _keys(request: Request, design: Design, recipe: dict[str, Any]) -> dict[str, str | None]:
    """The keys that 0.2.0 would have given this run, each with the hash of its start."""
    known, dataset, settings = _known(), request.dataset, request.settings(design)
    for block, values, kind in (("task", settings["task"], Task), ("train", recipe, Recipe)):
        settings[block] = {key: value for key, value in values.items() if key in known["keys"][block]}
        if kind(**settings[block]) != kind(**values):
            return {}  # it uses a key that came later
    shrink = {key: settings["task"][key] for key in ("shrink", "step", "blur")}
    pictures = [(p.split, f"{p.digest}.npy", p.digest) for p in dataset.pictures if p.split != "test"]
    index, keys = hash_file(dataset.folder / "patches/index.npy"), {}
    start = known["shipped"].get(request.recipe.start_from, request.start.sha256)
    for text in known["texts"]:  # Pythons differ in how they write quotes, and so gave two hashes
        recipe_hash = hash_value([text["shrinking"], shrink, design.task.period])
        inputs = {"format": 1, "task": settings["task"], "recipe": recipe_hash}
        data = hash_value([pictures, inputs, dataset.patch_size, index])
        keys[hash_value([settings, data, start, text[design.network.file]])] = start
    return keys


def _fits(request: Request, design: Design, journal: Journal, is_own: bool) -> bool:
    """With the user's own network there is no key to go by, so the evidence must be there."""
    recipe = request.recipe
    if journal.step > recipe.steps or not all(
        math.isclose(row["learning_rate"], recipe.rate(int(row["step"]) - 1)) for row in journal.history
    ):
        return False
    if not journal.best_weights:
        return not is_own
    # A finished run is known by its run.json, which says more.
    unfinished = not is_own or journal.step < recipe.steps
    return unfinished and _scores_again(request, design, journal.best_weights, journal.best_psnr)


def _scores_again(request: Request, design: Design, weights: dict[str, torch.Tensor], recorded: float) -> bool:
    """Which vouches for the weights, the network's code and the validation inputs together."""
    network = design.new_network()
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        return False
    scores, _ = validate(network, request.dataset, request.recipe.validation_crop, CPU)
    return abs(scores[PSNR] - recorded) <= SAME_PSNR


def _renamed(request: Request, old: Run, starts: Mapping[str, str | None]) -> Run:
    """Today's identity under the old key, by which MLflow and the weights file know the run."""
    old = old.model_copy(update={"start_sha256": starts[old.key]})
    return request.new_run(old).model_copy(update={"key": old.key, "settings": old.settings})
