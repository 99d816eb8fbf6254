"""Carrying a run over a change of code, which would otherwise start it again."""

import math
import re
from dataclasses import replace

import torch

from jdsr.errors import JdsrError
from jdsr.training.job import Job
from jdsr.training.learner import Learner
from jdsr.training.loop import Journal
from jdsr.training.worker import Worker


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
    journal, recipe = Journal(**state["journal"]), job.recipe
    try:
        Learner(job.first_network(), recipe, Worker(torch.device("cpu"))).load_state_dict(state["learner"])
    except (RuntimeError, ValueError, KeyError):
        raise JdsrError(f"{key}: trained another network or optimiser; put its settings back in params.yaml") from None
    was_soap = "calls" in state["learner"]["optimiser"]["param_groups"][0]
    if (
        was_soap != (recipe.optimiser == "soap")
        or journal.step > recipe.steps
        or not all(math.isclose(row["learning_rate"], recipe.rate(int(row["step"]) - 1)) for row in journal.history)
    ):
        raise JdsrError(f"{key}: had another optimiser or schedule; put its settings back in params.yaml")
    job.checkpoints(storage_root).save(journal.step, state)
    return journal.step
