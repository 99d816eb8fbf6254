"""What a model is compared with: every demosaicer at hand, followed by every enlarger."""

from collections.abc import Iterable

from torch import Tensor

from jdsr.errors import JdsrError
from jdsr.evaluation.contender import Contender
from jdsr.evaluation.demosaicnet import DemosaicNet
from jdsr.imaging.cfa import is_bayer
from jdsr.imaging.demosaic import bilinear_kernels, malvar_kernels
from jdsr.models.classical import ENLARGE_HALO, Demosaic, Enlarge
from jdsr.models.network import Geometry, Network
from jdsr.task import Task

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
