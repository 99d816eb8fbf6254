"""The methods that are scored: a network, or a demosaicer followed by an enlarger, and what each costs."""

import itertools
import time
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from jdsr.errors import JdsrError
from jdsr.evaluation.demosaicnet import DemosaicNet
from jdsr.evaluation.protocol import check_comparison
from jdsr.evaluation.scores import MethodCost
from jdsr.imaging.cfa import is_bayer
from jdsr.imaging.colour import quantise
from jdsr.imaging.kernels import bilinear_kernels, malvar_kernels
from jdsr.inference.restorer import Method, Restorer
from jdsr.models.classical import ENLARGE_HALO, Demosaic, Enlarge, pad_periodic
from jdsr.models.network import Geometry, Network, to_array, to_tensor
from jdsr.task import Task

View = tuple[bool, tuple[int, ...], int, int]  # transposed, flipped dimensions, padding above, padding to the left


KERNELS = {"bilinear": bilinear_kernels, "malvar": malvar_kernels}
DEMOSAICERS = (*KERNELS, "demosaicnet")

TIMED_SIDE = 480  # of the output
TIMING = f"warm CPU time on one thread, measured on a {TIMED_SIDE}-pixel square and scaled to each picture's area"


class Contender:
    """Maps a float HWC observation to RGB of 8 or 16 bits. `steps` names the networks."""

    def __init__(self, *networks: Network, ensemble: bool = False, steps: Iterable[str] = ()) -> None:
        self.networks, self.ensemble, self.steps = networks, ensemble, list(steps)

    def __call__(
        self, observed: np.ndarray, dtype: type = np.uint8, demosaiced: dict[Network, Tensor] | None = None
    ) -> np.ndarray:
        return np.ascontiguousarray(quantise(to_array(self.restore(observed, demosaiced))[0], dtype))

    def restore(
        self, observed: np.ndarray, demosaiced: dict[Network, Tensor] | None = None, device: torch.device | None = None
    ) -> Tensor:
        """Unrounded. Contenders that get one observation and one `demosaiced` run each demosaicer once among them."""

        def run(network: Network, pictures: Tensor) -> Tensor:
            restorer = Restorer(network, device)
            try:
                return self_ensemble(restorer, network.task, pictures) if self.ensemble else restorer(pictures)
            except RuntimeError as error:  # on a CPU, torch has no class for it
                if isinstance(error, torch.OutOfMemoryError) or "can't allocate" in str(error):
                    raise MemoryError from None
                raise

        pictures, demosaiced = to_tensor(observed), {} if demosaiced is None else demosaiced
        for network in self.networks[:-1]:
            if network not in demosaiced:
                # The enlarger was trained on pictures, which hold no values beyond black and white.
                demosaiced[network] = run(network, pictures).clamp(0, 1)
            pictures = demosaiced[network]
        pictures = run(self.networks[-1], pictures)
        if not pictures.sum().isfinite():
            raise JdsrError("a network gave values that are not numbers; train it again with a lower learning rate")
        return pictures

    def test_input(self, output_side: int) -> np.ndarray:
        """A fixed observation of noise, in whole periods, whose result has about this side."""
        task, scale = self.networks[0].task, self.networks[-1].task.scale
        side = -(-output_side // (scale * task.period)) * task.period
        return np.random.RandomState(0).rand(side, side, 1 if task.cfa else 3).astype(np.float32)

    def seconds_per_pixel(self) -> float:
        """Of the input. CPU time on one thread stays the same while other programs run, where the clock's does not."""
        observed, threads = self.test_input(TIMED_SIDE), torch.get_num_threads()
        times: list[float] = []
        torch.set_num_threads(1)
        try:
            # The first call at a size is slow, so the fastest counts. Quick methods get more tries.
            while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < 0.5):
                start = time.thread_time()
                self.restore(observed, device=torch.device("cpu"))
                times.append(time.thread_time() - start)
        finally:
            torch.set_num_threads(threads)
        return min(times) / observed[..., 0].size

    def cost(self) -> MethodCost:
        parameters = sum(network.count_parameters() for network in self.networks)
        runs = [len(views(network.task)) if self.ensemble else 1 for network in self.networks]
        return MethodCost(
            kind="learned" if parameters else "classical",
            parameters=parameters,
            flops_per_pixel=sum(count * one.count_flops() for count, one in zip(runs, self.networks, strict=True)),
            steps=self.steps,
        )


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
    """Every demosaicer followed by every enlarger. A trained network takes the place that its own task fits."""
    first: dict[str, Network] = {}
    if task.cfa:
        classical = KERNELS if is_bayer(task.tile) else ["bilinear"]
        first = {name: demosaicer(name, task) for name in (*classical, *demosaicers)}
    second: dict[str, Network] = {"bicubic": Bicubic(task.scale)}
    whole: dict[str, Network] = {}
    places = {"demosaicer": first, "enlarger": second, "whole": whole}
    for name, network in (trained or {}).items():
        places[check_comparison(name, network.task, task)][name] = network
    pairs = {f"{a}+{b}": Contender(first[a], second[b], steps=(a, b)) for b in second for a in first}
    alone = whole if task.cfa else second | whole
    return pairs | {name: Contender(network, steps=[name]) for name, network in alone.items()}
