"""Each way of computing on a device, against plain float32 on the CPU. A check yields rows of the table."""

import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from jdsr.inference.restorer import Restorer
from jdsr.selftest.subjects import BAYER, SMALL, Blocks, make_batch, make_network
from jdsr.training.learner import Learner
from jdsr.training.loop import train
from jdsr.training.recipe import Recipe
from jdsr.training.record import Progress
from jdsr.training.storage import Checkpoints, Folder
from jdsr.training.worker import TrainRuntime, Worker

CPU = Worker(torch.device("cpu"))  # the reference: without Winograd, which needs Numba, and is checked on a CPU
BATCH, SIDE = 4, 24
TOLERANCES = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.25}  # a wrong gradient is off by about 1


@dataclass(frozen=True)
class Row:
    check: str
    passed: bool | None  # None where there is only something to report
    found: str


def within(check: str, ours: Tensor, reference: Tensor, tolerance: float) -> Row:
    error = ((ours - reference).norm() / reference.norm()).item()
    return Row(check, error <= tolerance, f"off by {error:.1e} of its size; the limit is {tolerance:g}")


def guarded(check: str, rows: Iterator[Row]) -> Iterator[Row]:
    """A check that raises has failed, and the others still run."""
    try:
        yield from rows
    except Exception as error:
        traceback.print_exc()
        yield Row(check, False, f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0])


def gradient(name: str, worker: Worker, precision: str = "float32", steps: int = 1) -> tuple[Tensor, Learner]:
    """Of the last of some steps that are too small to matter, each on another batch. A rank takes its share."""
    network = make_network(*SMALL[name], direct=worker is CPU)
    recipe = Recipe.model_validate({"steps": steps, "batch": BATCH, "loss": "mse", "precision": precision})
    learner = Learner(network, recipe.model_copy(update={"learning_rate": 1e-12}), worker)
    for step in range(steps):
        inputs, targets, scale = make_batch(network.task, BATCH, SIDE, step)
        learner.step(step, inputs[worker.rank :: worker.world], targets[worker.rank :: worker.world], scale)
    return _flat(parameter.grad for parameter in network.parameters()), learner


def networks(worker: Worker) -> Iterator[Row]:
    for name in SMALL:
        reference, _ = gradient(name, CPU)
        for precision in dict.fromkeys(["float32", worker.precision("auto")]):
            ours, _ = gradient(name, worker, precision)
            yield within(f"{name}: gradient in {precision}", ours, reference, TOLERANCES[precision])


def bfloat16(worker: Worker) -> Iterator[Row]:
    if worker.device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        yield Row("bfloat16", None, "this card has none")
    else:
        ours, reference = gradient("compact", worker, "bfloat16")[0], gradient("compact", CPU)[0]
        yield within("compact: gradient in bfloat16", ours, reference, TOLERANCES["bfloat16"])


def compiled(worker: Worker) -> Iterator[Row]:
    """Four steps, since a CUDA graph is first replayed in the third."""
    ours, learner = gradient("compact", replace(worker, compile=True), "auto", steps=4)
    row = within("compiled", ours, gradient("compact", CPU, steps=4)[0], TOLERANCES[learner.precision])
    yield row if learner.gradients.compiled else Row("compiled", False, "no compiler works; training runs uncompiled")


def soap(worker: Worker) -> Iterator[Row]:
    """By what it learns. Its bases are arbitrary where no gradient has reached, so its weights differ."""
    falls = []
    for each in (worker, CPU):
        learner = Learner(make_network(*SMALL["compact"], direct=each is CPU), _recipe(precision="float32"), each)
        batch, losses = make_batch(BAYER, BATCH, SIDE), []
        for step in range(45):
            learner.step(step, *batch)
            losses.append(learner.take_mean_loss() or torch.nan)
        falls.append(losses[0] - torch.tensor(losses))
    yield within("SOAP: fall of the loss", falls[0], falls[1], 0.1)


def resume(worker: Worker) -> Iterator[Row]:
    """The whole loop, with loader processes, echoes and validation."""
    recipe, ends = _recipe(steps=24, validate_every=11, flips=True, echoes=4, average=0.9), []
    for stop in (None, 11):

        def tell(progress: Progress, stop: int | None = stop) -> None:
            if progress.row["step"] == stop and "seconds" in progress.row:
                raise InterruptedError

        with tempfile.TemporaryDirectory() as folder:
            state = None
            while not state or state["journal"]["step"] < recipe.steps:
                checkpoints = Checkpoints(Folder(Path(folder)))
                with suppress(InterruptedError):
                    train(make_network(*SMALL["compact"]), Blocks(BAYER, 2 * SIDE), recipe, checkpoints, worker, tell)
                state = checkpoints.load_newest()
        first = make_network(*SMALL["compact"]).state_dict()
        ends.append(_flat(state["learner"]["kept"].values()) - _flat(first.values()))
    yield within("resume: change of the weights", ends[1], ends[0], 0.2 if worker.device.type == "cuda" else 0)


def ranks(worker: Worker) -> Iterator[Row]:
    """NCCL needs a card for each rank. So on one card it runs alone, and two ranks share the card through Gloo."""
    cards = torch.cuda.device_count() if worker.device.type == "cuda" else 0
    for backend, world in [("gloo", 2)] * (cards < 2) + [("nccl", min(cards, BATCH))] * (cards > 0):
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(_one_rank, (world, backend, cards, Path(folder)), world)
            ours = torch.load(Path(folder, "gradient.pt"))
        reference = gradient("compact", CPU, steps=2)[0]
        yield within(f"{world} rank(s) through {backend}", ours, reference, TOLERANCES["float32"])


def _one_rank(rank: int, world: int, backend: str, cards: int, folder: Path) -> None:
    device = torch.device("cuda", rank % cards) if cards else torch.device("cpu")
    if cards:
        torch.cuda.set_device(device)
    dist.init_process_group(backend, (folder / "meeting").as_uri(), rank=rank, world_size=world)
    worker = TrainRuntime(compile=False).start_worker(device, 1)
    ours = gradient("compact", worker, steps=2)[0].to(device)
    dist.all_reduce(ours)  # which a single rank has not called yet
    if rank == 0:
        torch.save(worker.from_first_rank(ours.cpu() / world), folder / "gradient.pt")
    else:
        worker.from_first_rank(None)
    dist.destroy_process_group()


def tiling(worker: Worker) -> Iterator[Row]:
    for name in ("compact", "compact, X-Trans", "lpcn+"):
        network = make_network(*SMALL[name])
        observed = make_batch(network.task, 1, 96)[0].expand(-1, 1 if network.task.cfa else 3, -1, -1)
        whole = Restorer(network, CPU.device)(observed)
        yield within(f"{name}: tiles", Restorer(network, worker.device, tile=36)(observed), whole, 1e-5)


def _recipe(**changes: Any) -> Recipe:
    values = {"steps": 100, "batch": BATCH, "optimiser": "soap", "learning_rate": 0.003, "loss": "mse"}
    return Recipe.model_validate(values | changes)


def _flat(tensors: Any) -> Tensor:
    return torch.cat([tensor.detach().cpu().flatten() for tensor in tensors])
