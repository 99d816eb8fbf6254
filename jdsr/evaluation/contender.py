"""One row of a table: a network, or a demosaicer followed by a super-resolution model, with what it costs."""

import copy
import itertools
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from jdsr.errors import JdsrError
from jdsr.evaluation.demosaicnet import DemosaicNet
from jdsr.evaluation.scores import MethodCost
from jdsr.imaging.cfa import is_bayer
from jdsr.imaging.colour import to_uint8
from jdsr.imaging.demosaic import bilinear_kernels, malvar_kernels
from jdsr.inference.restorer import Method, Restorer
from jdsr.models.classical import ENLARGE_HALO, Demosaic, Enlarge, pad_periodic
from jdsr.models.network import Geometry, Network, to_array, to_tensor
from jdsr.task import Task

View = tuple[bool, tuple[int, ...], int, int]  # transposed, flipped dimensions, padding above, padding to the left


class Contender:
    """Maps a float HWC observation to 8-bit RGB."""

    def __init__(self, *networks: Network, ensemble: bool = False) -> None:
        self.networks, self.ensemble = networks, ensemble

    def __call__(self, observed: np.ndarray) -> np.ndarray:
        pictures = to_tensor(observed)
        for position, network in enumerate(self.networks):
            restore = Restorer(network)
            run = partial(self_ensemble, restore, network.task) if self.ensemble else restore
            # A later network was trained on pictures, which hold no values beyond black and white.
            pictures = run(pictures.clamp(0, 1) if position else pictures)
        if not pictures.sum().isfinite():
            raise JdsrError("a network gave values that are not numbers; train it again with a lower learning rate")
        return np.ascontiguousarray(to_uint8(to_array(pictures)[0]))

    def cost(self, is_model: bool = False) -> MethodCost:
        parameters = sum(map(count_parameters, self.networks))
        runs = [len(views(network.task)) if self.ensemble else 1 for network in self.networks]
        return MethodCost(
            kind="model" if is_model else "learned" if parameters else "classical",
            parameters=parameters,
            flops_per_pixel=sum(count * count_flops(one) for count, one in zip(runs, self.networks, strict=True)),
        )


def count_parameters(network: Network) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_flops(network: Network) -> float:
    """For each input pixel: two for every multiply-add in the convolutions and matrix products."""
    # Large, so that any padding counts for little. The meta device computes nothing and takes no fast path.
    side = 2048 * network.geometry.multiple
    skeleton = copy.deepcopy(network).to("meta")
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        skeleton(torch.empty(1, network.task.input_channels, side, side, device="meta"))
    return counter.get_total_flops() / side**2


def views(task: Task) -> list[View]:
    """A flip moves the CFA, so each view is padded back into phase. Those that no padding mends are left out."""
    tile = torch.tensor(task.tile).permute(2, 0, 1) if task.cfa else torch.ones(1, 1)
    found = []
    for transposed, flips in itertools.product((False, True), ((), (-1,), (-2,), (-2, -1))):
        turned = (tile.mT if transposed else tile).flip(flips)
        for top, left in itertools.product(range(task.period), repeat=2):
            if torch.equal(turned.roll((top, left), (-2, -1)), tile):
                found.append((transposed, flips, top, left))
                break
    return found


def self_ensemble(method: Method, task: Task, observed: Tensor) -> Tensor:
    """`observed` must hold whole periods of the CFA."""
    total, chosen = torch.zeros(()), views(task)
    for transposed, flips, top, left in chosen:
        turned = (observed.mT if transposed else observed).flip(flips)
        output = method(pad_periodic(turned, task.period, top, 0, left, 0))
        output = output[..., top * task.scale :, left * task.scale :].flip(flips)
        total = total + (output.mT if transposed else output)
    return total / len(chosen)


KERNELS = {"bilinear": bilinear_kernels, "malvar": malvar_kernels}
DEMOSAICERS = (*KERNELS, "demosaicnet")


class Bicubic(Network):
    def __init__(self, scale: int) -> None:
        super().__init__(None, Task(scale=scale))
        self.enlarge = Enlarge(scale)
        self.geometry = Geometry(multiple=1, halo=ENLARGE_HALO)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.enlarge(pictures)


class LinearDemosaicer(Network):
    def __init__(self, name: str, task: Task) -> None:
        super().__init__(None, task)
        self.demosaic = Demosaic(KERNELS[name](task.tile))
        self.geometry = Geometry(multiple=task.period, halo=self.demosaic.halo)

    def forward(self, mosaic: Tensor) -> Tensor:
        return self.demosaic(mosaic)


def demosaicer(name: str, task: Task) -> Network:
    """One of DEMOSAICERS, for the task's CFA."""
    if name != "bilinear" and not is_bayer(task.tile):
        raise JdsrError(f"{name} takes Bayer mosaics only; use bilinear for this colour filter array")
    task = Task(scale=1, cfa=task.cfa)
    return DemosaicNet(task) if name == "demosaicnet" else LinearDemosaicer(name, task)


def baselines(
    task: Task, demosaicers: Iterable[str] = (), trained: dict[str, Network] | None = None
) -> dict[str, Contender]:
    """The classical methods and any others given. A trained network takes the place that its own task fits."""
    first: dict[str, Network] = {}
    if task.cfa:
        classical = KERNELS if is_bayer(task.tile) else ["bilinear"]
        first = {name: demosaicer(name, task) for name in (*classical, *demosaicers)}
    second: dict[str, Network] = {"bicubic": Bicubic(task.scale)}
    whole = {}
    for name, network in (trained or {}).items():
        if solves(network, task):
            whole[name] = Contender(network)
        elif solves(network, Task(scale=task.scale)):
            second[name] = network
        elif task.cfa and solves(network, Task(scale=1, cfa=task.cfa)):
            first[name] = network
        else:
            raise JdsrError(
                f"{name} does {network.task.describe()}, which is no step of {task.describe()}; "
                "compare with weights for the same scale, or with a demosaicer for the same cfa"
            )
    if not task.cfa:
        return {name: Contender(network) for name, network in second.items()} | whole
    return {f"{one}+{two}": Contender(first[one], second[two]) for two in second for one in first} | whole


def solves(network: Network, task: Task) -> bool:
    """Whether the network takes this task's input to its output, whatever degradation it was trained on."""
    inputs = [each.tile.tolist() if each.cfa else None for each in (network.task, task)]
    return network.task.scale == task.scale and inputs[0] == inputs[1]
