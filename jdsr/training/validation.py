"""The score that picks the best checkpoint: mean PSNR of the validation pictures' central crops."""

import numpy as np
import torch

from jdsr.datasets.store import Dataset
from jdsr.imaging.colour import to_float, to_uint8
from jdsr.imaging.metrics import psnr
from jdsr.models.classical import Interpolate
from jdsr.models.network import Network, to_array, to_tensor
from jdsr.training.worker import Worker

SHAVE = 4
SAMPLE_SIDE = 192


@torch.no_grad()
def validate(network: Network, dataset: Dataset, crop: int, worker: Worker) -> tuple[float, np.ndarray | None]:
    """The score, on which all ranks work, and on the first rank a picture of the first crop."""
    task, pictures = dataset.task, dataset.split("valid")
    scores = torch.zeros(len(pictures), dtype=torch.float64)
    sample = None
    network.eval()
    for index in range(worker.rank, len(pictures), worker.world):
        observed, truth = dataset.example(pictures[index], crop)
        height, width = (side - side % network.geometry.multiple for side in observed.shape[:2])
        inputs = to_tensor(task.network_channels(observed[:height, :width]))
        target = task.network_channels(to_float(truth[: height * task.scale, : width * task.scale]))
        output = to_array(network(inputs.to(worker.device)).cpu())[0].clip(0, 1)
        scores[index] = psnr(target[SHAVE:-SHAVE, SHAVE:-SHAVE], output[SHAVE:-SHAVE, SHAVE:-SHAVE], peak=1)
        if index == 0:
            panels = (to_array(Interpolate(task)(inputs))[0], np.nan_to_num(output), target)
            sample = to_uint8(np.hstack([panel[:SAMPLE_SIDE, :SAMPLE_SIDE] for panel in panels]))
            sample = sample.repeat(3 // task.output_channels, axis=2)
    network.train()
    scores = scores.to(worker.device)
    worker.add_up(scores)
    return scores.mean().item(), sample
