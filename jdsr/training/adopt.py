"""Carrying a run over a change of code, which would otherwise start it again."""

import math
import re
from dataclasses import replace
from typing import Any

import torch

from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.training.job import Job
from jdsr.training.learner import Learner
from jdsr.training.loop import Journal
from jdsr.training.validation import validate
from jdsr.training.worker import Worker

SAME_PSNR = 0.001  # dB; other devices round otherwise


def adopt(job: Job, storage_root: str, key: str) -> int:
    """Copy the newest checkpoint of the experiment's run `key` to the present run, and return its step."""
    folder = f"{storage_root}/{job.name}"
    state = (
        replace(job, key=key).checkpoints(storage_root).load_newest() if re.fullmatch(r"[0-9a-f]{16}", key) else None
    )
    if state is None:
        raise JdsrError(f"{key}: no such run of {job.name}; give the name of a folder in {folder}")
    if job.journal(storage_root):
        raise JdsrError(f"{folder}/{job.key}: the present run has checkpoints already; to replace them, delete it")
    if reason := _misfit(job, state):
        raise JdsrError(f"{key}: {reason}; put the settings of that run back in params.yaml, or let it start again")
    job.checkpoints(storage_root).save(step := state["journal"]["step"], state)
    return step


def _misfit(job: Job, state: dict[str, Any]) -> str | None:
    """A checkpoint does not hold its settings, but it holds much that follows from them."""
    journal, recipe = Journal(**state["journal"]), job.recipe
    if not journal.best_weights:
        return "has no validation score yet, by which to recognise it"
    learner = Learner(job.first_network(), recipe, Worker(torch.device("cpu")))
    ours, theirs = (each["param_groups"][0] for each in (learner.optimiser.state_dict(), state["learner"]["optimiser"]))
    if ("calls" in ours, ours["betas"], ours["eps"]) != ("calls" in theirs, theirs["betas"], theirs["eps"]):
        return "had another optimiser"
    rates = ((row["learning_rate"], recipe.rate(int(row["step"]) - 1)) for row in journal.history)
    if journal.step > recipe.steps or not all(math.isclose(*pair) for pair in rates):
        return "had another schedule"
    try:
        learner.kept.load_state_dict(journal.best_weights)
    except RuntimeError:
        return "trained another network"
    psnr, _ = validate(learner.kept, Dataset(job.data), recipe.validation_crop, learner.worker)
    if not abs(psnr - journal.best_psnr) <= SAME_PSNR:
        return f"scored {journal.best_psnr:.3f} dB, but {psnr:.3f} dB with today's network and validation pictures"
    return None
