"""How fast a GPU trains: against plain PyTorch, against the card's own peak, and when fed with drawn degradations."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from jdsr.models.network import Network
from jdsr.selftest.checks import Row
from jdsr.selftest.subjects import BAYER, LUMA, Blocks, make_batch, make_network
from jdsr.task import Task
from jdsr.training.feed import Feed
from jdsr.training.learner import Learner
from jdsr.training.recipe import Recipe
from jdsr.training.worker import Worker

TARGET = 3
COMPACT = {"width": 64, "blocks": 12, "activation": "abs"}
# With the batch and the side of its inputs: the papers' own, and ours for a GPU.
FULL: dict[str, tuple[tuple[str, Task, dict[str, Any]], int, int]] = {
    "joint": (("joint", BAYER, {}), 16, 64),
    "lpcn+": (("lpcn", LUMA, {"plus": True}), 128, 24),
    "compact": (("compact", BAYER, COMPACT), 64, 96),
}
CAMERA = [
    "camera_colours",
    {"name": "exposure", "stops": [-4, 0]},
    {"name": "lens_blur", "sigma": [0.3, 1.5]},
    "fringes",
    {"name": "shrink", "kernel": "area"},
    {"name": "sensor_noise", "shot": [1e-5, 1e-2], "read": [1e-4, 1e-2]},
]


def steps(worker: Worker) -> Iterator[Row]:
    """Adam on both sides. Plain PyTorch has its defaults, TF32 among them, and the faster of its two layouts."""
    matrix = torch.randn(8192, 8192, device=worker.device, dtype=torch.float16)
    peak = 2 * len(matrix) ** 3 / _seconds(partial(torch.mm, matrix, matrix))
    yield Row("speed: a matrix product", None, f"{peak / 1e12:.0f} TFLOP/s in float16, taken as the peak")
    for name, (subject, count, side) in FULL.items():
        network = make_network(*subject)
        flops = 3 * network.count_flops() * count * side**2  # the backward pass costs two forward ones
        inputs, targets, scale = make_batch(network.task, count, side)
        inputs, targets = inputs.to(worker.device), targets.to(worker.device)
        learner = Learner(network, Recipe(steps=1, batch=count), replace(worker, compile=True))
        ours = _seconds(partial(learner.step, 0, inputs, targets, scale))
        del learner, network
        plain = min(
            _plain_seconds(make_network(*subject), inputs, targets, layout)
            for layout in (torch.contiguous_format, torch.channels_last)
        )
        found = f"{plain / ours:.1f}x plain PyTorch (target {TARGET}x); {ours * 1e3:.1f} ms"
        found += f"; {flops / ours / peak:.0%} of the peak"
        yield Row(f"speed: {name}, {count} x {side} x {side}", None, found)


def feeding(worker: Worker) -> Iterator[Row]:
    subject, count, side = FULL["compact"]
    dataset = Blocks(Task.model_validate(BAYER.model_dump() | {"degradations": CAMERA}), 2 * side)
    recipe = Recipe(steps=10_000, batch=count, optimiser="soap", crops="random", flips=True, echoes=8)
    learner = Learner(make_network(*subject), recipe, replace(worker, compile=True))
    batches = Feed(dataset, recipe, worker).from_step(0)
    for batch in islice(batches, 400):  # until what the loaders had made ahead is used up
        learner.step(0, *batch)
    fed = _seconds(lambda: learner.step(0, *next(batches)), 160)
    alone = _seconds(partial(learner.step, 0, *batch), 160)
    found = f"{alone / fed:.0%} of the speed on ready batches ({alone * 1e3:.1f} ms), with {worker.loaders} loaders"
    yield Row("speed: SOAP, drawn degradations, 8 echoes", None, found)


def _plain_seconds(network: Network, inputs: Tensor, targets: Tensor, layout: torch.memory_format) -> float:
    network.to(inputs.device, memory_format=layout)  # type: ignore[call-overload]
    inputs, targets = inputs.contiguous(memory_format=layout), targets.contiguous(memory_format=layout)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.l1_loss(network(inputs), targets).backward()
        optimiser.step()

    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
        return _seconds(step)


def _seconds(work: Callable[[], object], calls: int = 5) -> float:
    """The median of three rounds, after one that warms up."""
    rounds = []
    for _ in range(4):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(calls):
            work()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - began) / calls)
    return statistics.median(rounds[1:])
