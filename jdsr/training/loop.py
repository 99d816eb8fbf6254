"""The training loop: the same under Ray, under torchrun and alone."""

import math
import random
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.imaging.scorer import Scorer
from jdsr.models.network import Network
from jdsr.training.feed import Feed
from jdsr.training.learner import Learner
from jdsr.training.recipe import Recipe
from jdsr.training.record import Listener, Progress, Row
from jdsr.training.storage import Checkpoints
from jdsr.training.validation import PSNR, column, validate
from jdsr.training.worker import Worker

HEARTBEAT_SECONDS = 2
HOPELESS_ERROR = 10  # pixels run from 0 to 1, so even a blank picture is off by less than 1


class DivergedError(JdsrError):
    """Takes what the loss did, and by which step."""

    def __str__(self) -> str:
        return (
            "the loss {}, by step {}. Lower train.learning_rate, set train.clip, or use train.precision: float32"
        ).format(*self.args)


@dataclass
class Journal:
    """All that a run remembers, but for the learner."""

    precision: str
    step: int = 0
    seconds: float = 0
    history: list[Row] = field(default_factory=list)
    best_step: int = 0
    best_psnr: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    hopeless_rows: int = 0  # how many of the history's last rows were

    def row_at(self, step: int) -> Row:
        return next((row for row in self.history if row["step"] == step), {})


def train(
    network: Network, dataset: Dataset, recipe: Recipe, checkpoints: Checkpoints, worker: Worker, tell: Listener
) -> None:
    """Go on from the newest checkpoint to the last step, whose checkpoint is the result."""
    leads = worker.rank == 0
    learner = Learner(network, recipe, worker)
    chooser = recipe.choose_by.scorer("train.choose_by") if recipe.choose_by else None
    journal = Journal(learner.precision)
    if state := worker.from_first_rank(checkpoints.load_newest() if leads else None):
        learner.load_state_dict(state["learner"])
        journal = Journal(**state["journal"])
        journal.precision = "+".join(sorted({*journal.precision.split("+"), learner.precision}))
    else:
        # The start competes too, so that a training which does harm is known as such.
        first = _take_stock(learner, journal, None, dataset, chooser)
        if leads:
            _save_if_good(checkpoints, learner, journal)
            tell(first)
    del state

    began = time.monotonic() - journal.seconds
    saved_at = told_at = time.monotonic()
    pace = Pace(recipe.batch)
    for batch in Feed(dataset, recipe, worker).from_step(journal.step):
        pace.got_batch()
        # For networks and losses that draw random numbers, such as those with dropout.
        _seed(worker.device, hash((recipe.seed, journal.step, worker.rank)))
        learner.step(journal.step, *batch)
        journal.step += 1
        journal.seconds = time.monotonic() - began

        last = journal.step == recipe.steps
        validates = last or journal.step % recipe.validate_every == 0
        news = None
        if validates or journal.step % recipe.log_every == 0:
            news = _take_stock(learner, journal, pace, dataset if validates else None, chooser)
            pace = Pace(recipe.batch)
        elif time.monotonic() - told_at > HEARTBEAT_SECONDS:
            news = Progress({"step": journal.step})
        if leads and (validates or time.monotonic() - saved_at > worker.checkpoint_seconds):
            _save_if_good(checkpoints, learner, journal)
            saved_at = time.monotonic()
        if leads and news:
            tell(news)
            told_at = time.monotonic()
        pace.wants_batch()


class Pace:
    """Speed, and the share of time spent waiting for data, since this was made."""

    def __init__(self, batch: int) -> None:
        self.batch, self.samples, self.waited = batch, 0, 0.0
        self.began = self.asked = time.monotonic()

    def wants_batch(self) -> None:
        self.asked = time.monotonic()

    def got_batch(self) -> None:
        self.waited += time.monotonic() - self.asked
        self.samples += self.batch

    def row(self) -> Row:
        seconds = time.monotonic() - self.began
        return {"samples_per_second": self.samples / seconds, "data_wait_share": self.waited / seconds}


def _take_stock(
    learner: Learner, journal: Journal, pace: Pace | None, dataset: Dataset | None, chooser: Scorer | None
) -> Progress:
    """Add a row to the history, validating if given the dataset. All ranks call this together."""
    recipe = learner.recipe
    if learner.tally["worst_run"] >= recipe.max_skipped:
        raise DivergedError(f"was not finite for {recipe.max_skipped} steps in a row", journal.step)
    row: Row = {"step": journal.step, "seconds": journal.seconds}
    if pace:
        row["learning_rate"] = recipe.rate(journal.step - 1)
        error = learner.mean_error()
        if (loss := learner.take_mean_loss()) is not None:
            row["loss"] = loss
        row |= {**pace.row(), "skipped_steps": int(learner.tally["skipped"])}
        _stop_if_blown_up(journal, row, error, recipe)
    sample = None
    if dataset:
        learner.share_buffers()
        scores, sample = validate(learner.kept, dataset, recipe.validation_crop, learner.worker, chooser)
        if all(map(math.isfinite, scores.values())):
            row |= scores
            if not journal.best_weights or _beats(row, journal.row_at(journal.best_step), chooser):
                journal.best_step, journal.best_psnr = journal.step, scores[PSNR]
                weights = learner.kept.state_dict()
                journal.best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
    journal.history.append(row)
    return Progress(row, sample)


def _beats(row: Row, best: Row, chooser: Scorer | None) -> bool:
    gain = row[column(chooser)] - best[column(chooser)]
    return gain < 0 if chooser and chooser.lower_is_better else gain > 0


def _stop_if_blown_up(journal: Journal, row: Row, error: float, recipe: Recipe) -> None:
    """By the pixels, since a loss may have any size. A spike may pass, so it must last for three rows or to the end."""
    journal.hopeless_rows = journal.hopeless_rows + 1 if error > HOPELESS_ERROR else 0
    if journal.hopeless_rows >= (1 if journal.step == recipe.steps else 3):
        raise DivergedError(f"has grown to {row['loss']:.2g}, with pixels off by {error:.2g} times white", journal.step)


def _save_if_good(checkpoints: Checkpoints, learner: Learner, journal: Journal) -> None:
    """A state in the middle of skipped steps may be beyond repair, and must not replace a good one."""
    troubled = learner.tally["run"] > 0 or learner.tally["worst_run"] >= learner.recipe.max_skipped
    if journal.step == learner.recipe.steps or not troubled:
        state: dict[str, Any] = {"learner": learner.state_dict(), "journal": vars(journal)}
        checkpoints.save(journal.step, state)


def _seed(device: torch.device, seed: int) -> None:
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
