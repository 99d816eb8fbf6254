"""The scores that pick the best checkpoint: means over the validation pictures' central crops."""

import itertools

import numpy as np
import torch

from jdsr.datasets.store import Dataset
from jdsr.imaging.colour import to_float, to_uint8
from jdsr.imaging.metrics import psnr
from jdsr.imaging.scorer import Scorer
from jdsr.models.classical import Interpolate
from jdsr.models.network import Network, to_array, to_tensor
from jdsr.training.record import Row
from jdsr.training.worker import Worker

SHAVE = 4
SAMPLE_SIDE = 192
PSNR = "validation_psnr"


def column(chooser: Scorer | None) -> str:
    """Of the history, for the score that picks the checkpoint."""
    if chooser is None:
        return PSNR
    name = f"validation_{chooser.label}"
    return f"{name}_chosen" if name == PSNR else name


@torch.no_grad()
def validate(
    network: Network,
    dataset: Dataset,
    crop: int,
    worker: Worker,
    chooser: Scorer | None = None,
    classical: bool = False,
) -> tuple[Row, np.ndarray | None]:
    """PSNR and the chooser's score, on which all ranks work, and the most detailed place in this rank's crops.

    With `classical`, the scores are those of interpolation on the very pixels that the network is given.
    """
    task, pictures = dataset.task, dataset.split("valid")
    scores = torch.zeros(2, len(pictures), dtype=torch.float64)
    interpolate, sample, most_detail = Interpolate(task), None, -1.0
    network.eval()
    for index in range(worker.rank, len(pictures), worker.world):
        observed, truth = dataset.exact_example(pictures[index], crop)
        height, width = (side - side % network.geometry.multiple for side in observed.shape[:2])
        inputs = to_tensor(task.network_channels(observed[:height, :width]))
        target = task.network_channels(to_float(truth[: height * task.scale, : width * task.scale]))
        restored = interpolate(inputs) if classical else network(inputs.to(worker.device)).cpu()
        output = to_array(restored)[0].clip(0, 1)
        inner, inner_target = (each[SHAVE:-SHAVE, SHAVE:-SHAVE] for each in (output, target))
        scores[:, index] = psnr(inner_target, inner, peak=1)
        if chooser and np.isfinite(inner).all():
            rgb = (each.repeat(3 // task.output_channels, axis=2) for each in (inner, inner_target))
            scores[1, index] = chooser(*rgb)
        detail, place = _most_detailed(target)
        if detail > most_detail:
            panels = (to_array(interpolate(inputs))[0], np.nan_to_num(output), target)
            sample = to_uint8(np.hstack([panel[place] for panel in panels])).repeat(3 // task.output_channels, axis=2)
            most_detail = detail
    network.train()
    scores = scores.to(worker.device)
    worker.add_up(scores)
    return {PSNR: scores[0].mean().item(), column(chooser): scores[1].mean().item()}, sample


def _most_detailed(picture: np.ndarray) -> tuple[float, tuple[slice, slice]]:
    rows, columns = (
        [slice(start, start + SAMPLE_SIDE) for start in range(0, max(side - SAMPLE_SIDE, 0) + 1, SAMPLE_SIDE)]
        for side in picture.shape[:2]
    )
    places = itertools.product(rows, columns)
    return max(((np.abs(np.diff(picture[at], axis=0)).mean(), at) for at in places), key=lambda pair: pair[0])
