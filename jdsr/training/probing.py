"""What today's code makes of an experiment's settings, on small inputs that are the same everywhere.

Stored runs hold these numbers. So a part may be added here, but one that is changed needs a new name.
Wherever rounding could tip a sign or an order, and so grow, the work is in float64.
"""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jdsr.base.hashing import hash_value
from jdsr.base.probe import Probe, sketch
from jdsr.datasets.store import Dataset, StoredPicture
from jdsr.models.network import Geometry, Network
from jdsr.task import Task
from jdsr.training.batches import Batches
from jdsr.training.learner import Learner
from jdsr.training.loop import train
from jdsr.training.objective import try_out
from jdsr.training.outside import Outside, hash_weights
from jdsr.training.recipe import Loss, Recipe
from jdsr.training.storage import Checkpoints
from jdsr.training.worker import Worker

COARSE, FINE = 1e-3, 1e-4  # tolerances: for a deep network in float32, and for all else
CPU = Worker(torch.device("cpu"))
LENGTH = 100_000  # steps after the warm-up, whatever the run's own, so that a longer run has the same probe
BATCH = 4
PIXEL_LOSSES = [(Loss(name=name),) for name in ("l1", "mse", "charbonnier")]


def take_probe(network: Network, recipe: Recipe, is_own: bool) -> Probe:
    """`network` is a new one, as training would begin with but for `start_from`. Its weights are spoilt."""
    recipe = recipe.model_copy(update={"steps": recipe.warmup + LENGTH, "batch": BATCH, "precision": "float32"})
    steps = [*range(24), *np.geomspace(24, recipe.steps - 1, 24).round().astype(int).tolist()]
    dataset = NoiseDataset(network.task)
    batches = Batches(dataset, recipe)
    tolerance = COARSE if network.task.degradations else FINE  # a JPEG makes much of one value that rounds otherwise
    # The stand-ins for a network suit only a loss on single pixels. Any other has a part of its own, as has a metric.
    plain = recipe.model_copy(
        update={"choose_by": None} | ({} if recipe.loss in PIXEL_LOSSES else {"loss": PIXEL_LOSSES[0]})
    )
    return {
        "first weights": sketch(*network.state_dict().values(), tolerance=COARSE),
        **_network(network, is_own),
        "batches": sketch(*(part for step in steps[::4] for part in batches[step][:2]), tolerance=tolerance),
        "learning rates": sketch([recipe.rate(step) for step in steps], tolerance=FINE),
        **_learning(plain, steps),
        **_loop(dataset, plain),
        **_plugins(recipe, network.task),
    }


def _plugins(recipe: Recipe, task: Task) -> Probe:
    """Ours among the losses and the metric. Other weights make another part, and those that are gone make none."""
    probe, losses = {}, () if recipe.loss in PIXEL_LOSSES else recipe.loss
    for number, plugin in enumerate([*losses, recipe.choose_by], 1):
        if plugin and not plugin.file:
            outside = Outside.of(None, plugin)
            paths = [Path(name) for name in outside.models + outside.weights]
            if all(path.is_absolute() and path.exists() for path in paths):
                part = f"{plugin.name} ({number}, {hash_value([*map(hash_weights, paths)])[:6]})"
                probe[part] = sketch(try_out(plugin, task, None, "train"), tolerance=COARSE)
    return probe


class NoiseDataset(Dataset):
    """A few pictures of noise, held in memory."""

    def __init__(self, task: Task) -> None:
        multiple = math.lcm(*task.scales) * task.period
        size, random = multiple * math.ceil(24 / multiple), np.random.RandomState(0)
        self.task, self.patch_size, self.pictures, arrays = task, size, [], {}
        splits: list[Any] = ["train", "train", "valid"]
        for number, split in enumerate(splits):
            name = str(number)
            self.pictures.append(StoredPicture(name, "noise", split, name, 2 * size, 3 * size, False, name))
            for folder, scale in {"truth": 1, **{f"inputs/x{scale}": scale for scale in task.scales}}.items():
                arrays[f"{folder}/{name}"] = random.randint(
                    256, size=(2 * size // scale, 3 * size // scale, 3), dtype="u1"
                )
        self.patches = np.array(list(np.ndindex(2, 2, 3))) * [1, size, size]
        self._open = arrays.__getitem__  # type: ignore[assignment]


def _network(network: Network, is_own: bool) -> Probe:
    random, task = np.random.RandomState(0), network.task
    with torch.no_grad():  # weights at which every layer matters, even one that starts at zero
        for parameter in network.parameters():
            reach = 1.5 / math.sqrt(parameter[0].numel()) if parameter.ndim > 1 else 0.3
            parameter.copy_(torch.as_tensor(random.uniform(-reach, reach, parameter.shape)))
    multiple = network.geometry.multiple
    side = network.geometry.padded(24 * task.period)
    observed = torch.from_numpy(random.random((1, task.input_channels, side, side)))
    probe = {}
    with suppress(ImportError), torch.no_grad():  # a machine that trains on GPUs may lack Numba
        probe["network output"] = sketch(network.eval()(observed.float()), tolerance=COARSE)
    if not is_own:  # the user's own files need not work in float64, and are known by their code anyway
        output = network.train().double()(observed[..., : 4 * multiple, : 4 * multiple])
        output.backward(torch.from_numpy(random.normal(size=output.shape)))
        gradients = (parameter.grad for parameter in network.parameters() if parameter.grad is not None)
        probe["network gradients"] = sketch(*gradients, tolerance=FINE)
    return probe


class Mixer(Network):
    """Square, so that no direction of SOAP's basis is left to rounding."""

    def __init__(self) -> None:
        super().__init__(None, Task(scale=1))
        self.layer = nn.Conv2d(4, 4, 1, dtype=torch.float64)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.copy_(torch.as_tensor(np.random.RandomState(0).uniform(0.2, 0.4, parameter.shape)))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.layer(pictures)


def _learning(recipe: Recipe, steps: list[int]) -> Probe:
    """The loss, and what the optimiser makes of it: as errors and gradients fall, at a rate that does not."""
    steady = {"schedule": "constant", "halve_every": None, "layer_rates": {"layer": 0.5} if recipe.layer_rates else {}}
    mixer, random, losses = Mixer(), np.random.RandomState(0), []
    learner = Learner(mixer, recipe.model_copy(update=steady), CPU)
    first = _flat(mixer)
    for done, size in zip(steps, np.geomspace(1, 1e-3, len(steps)), strict=True):
        inputs, errors = torch.from_numpy(size * random.normal(size=(2, BATCH, 4, 4, 4)))
        learner.step(done, 30 * inputs, (mixer(30 * inputs).detach() + errors).float(), 1)
        losses.append(math.log(learner.take_mean_loss() or 1))
    return {
        "loss": sketch(losses, tolerance=FINE),
        "updates": sketch(_flat(mixer) - first, _flat(learner.kept) - first, tolerance=FINE),
    }


def _flat(network: Network) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


class Dimmer(Network):
    """In training it is always too bright, so that no error is near enough to zero for rounding to tip its sign."""

    def __init__(self, task: Task) -> None:
        super().__init__(None, Task(scale=task.scale))
        self.task, self.geometry = task, Geometry(task.period, 0)
        self.gain = nn.Parameter(torch.full((task.output_channels,), 0.9))

    def forward(self, pictures: Tensor, scale: int | None = None) -> Tensor:
        enlarged = nn.functional.interpolate(pictures, scale_factor=scale or self.task.scale)
        return enlarged * self.gain[:, None, None] + 1.5 * self.training


class LastState(Checkpoints):
    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    def load_newest(self, only: str | None = None) -> None:
        return None

    def save(self, step: int, state: dict[str, Any]) -> str:
        self.state = state
        return ""


def _loop(dataset: Dataset, recipe: Recipe) -> Probe:
    """The order of the steps, validation, and the choice of the best weights."""
    short = {"steps": 6, "warmup": 0, "learning_rate": 0.05, "layer_rates": {}, "log_every": 6, "validate_every": 2}
    train(Dimmer(dataset.task), dataset, recipe.model_copy(update=short), last := LastState(), CPU, lambda news: None)
    journal = last.state["journal"]
    ends = [journal["best_step"] / 10, journal["best_psnr"] / 10, journal["history"][-1]["loss"]]
    return {"loop": sketch(ends, journal["best_weights"]["gain"], tolerance=FINE)}
