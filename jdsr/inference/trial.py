"""What a model from elsewhere does not say of itself: its task, and whether white is 1 or 255 to it."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from jdsr.imaging.cfa import sample_mosaic
from jdsr.imaging.colour import to_float
from jdsr.imaging.metrics import psnr
from jdsr.imaging.resize import shrink_bicubic
from jdsr.models.classical import Interpolate
from jdsr.models.measure import SIDES, ShapeError, noise
from jdsr.models.network import to_array, to_tensor
from jdsr.settings import parse
from jdsr.task import Task

Run = Callable[[Tensor], Tensor]
CLEARLY = 1.0  # dB by which 255 must win; a network without biases does as well on either range
POOR = 3.0  # dB below interpolation


@torch.no_grad()
def find_task(run: Run, cfa: str | None) -> tuple[Task, int]:
    """From the shape of its answer to noise. Also gives a side that it takes."""
    faults = []
    for side, channels in itertools.product(SIDES, [1] if cfa else [3, 1]):
        try:
            output = run(noise(1, channels, side, side))
        except Exception as error:  # the wrong size, or the wrong channels
            faults.append(error)
            continue
        shape = tuple(output.shape) if isinstance(output, Tensor) else ()
        scale = shape[-1] // side if shape else 0
        if not cfa and (channels, shape[1:2]) == (1, (3,)):
            raise ShapeError("it makes colour of one channel; name its mosaic's pattern, with `jdsr import --cfa`")
        if scale and shape == (1, 3 if cfa else channels, side * scale, side * scale):
            kind = "luma" if shape[1] == 1 else "rgb"
            return parse(Task, {"scale": scale, "cfa": cfa, "channels": kind}, "task"), side
        made = f"{shape or type(output).__name__} of {(1, channels, side, side)}"
        faults.insert(0, ShapeError(f"it makes {made}; give a network that returns the picture at a whole scale"))
    raise faults[0]


@torch.no_grad()
def find_range(run: Run, task: Task, side: int, stated: float | None = None) -> tuple[float, str | None]:
    """The range in which it restores a drawn picture better, and a warning if even that goes badly."""
    truth = _discs(side * task.scale)
    small = to_float(shrink_bicubic(truth, task.scale))
    observed = to_tensor(sample_mosaic(small, task.tile) if task.cfa else task.network_channels(small))

    def score(output: Tensor) -> float:
        restored = np.nan_to_num(to_array(output)[0]).clip(0, 1)
        return psnr(task.network_channels(to_float(truth)), restored, peak=1)

    scores = {white: score(run(observed * white) / white) for white in ([stated] if stated else [1, 255])}
    best, classical = stated or (255 if scores[255] > scores[1] + CLEARLY else 1), score(Interpolate(task)(observed))
    warning = (
        f"it scores {scores[best]:.1f} dB on a drawn picture, and interpolation {classical:.1f}; "
        f"check that it takes and gives RGB from 0 to {best:g}, with no mean taken off"
    )
    return best, warning if scores[best] < classical - POOR else None


def _discs(side: int) -> np.ndarray:
    """Overlapping discs of all sizes, whose edges are much like a photograph's."""
    random, (rows, columns) = np.random.RandomState(0), np.ogrid[:side, :side]
    picture = np.full((side, side, 3), 128, np.uint8)
    for radius in np.geomspace(side / 3, side / 30, 80):
        row, column = random.uniform(0, side, 2)
        picture[np.hypot(rows - row, columns - column) < radius] = random.randint(40, 180) + random.randint(40, size=3)
    return picture
