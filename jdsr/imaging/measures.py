"""The metrics that need no `file`, and the examples for your own. Each takes float32 HWC RGB in [0, 1]."""

import numpy as np

from jdsr.imaging import metrics
from jdsr.imaging.colour import quantise

__all__ = ["ciede2000", "lpips", "psnr", "ssim"]


def psnr(output: np.ndarray, truth: np.ndarray) -> float:
    return metrics.psnr(truth, output, peak=1)


def ssim(output: np.ndarray, truth: np.ndarray) -> float:
    return metrics.ssim(truth, output, peak=1)


class ciede2000:
    lower_is_better = True

    def __call__(self, output: np.ndarray, truth: np.ndarray) -> float:
        return metrics.ciede2000(quantise(truth, np.uint16), quantise(output, np.uint16))


class lpips:
    """A class is made once, with its settings, so it can hold weights."""

    lower_is_better = True

    def __init__(self, weights: str | None = None) -> None:
        from jdsr.imaging.vgg import Lpips  # on use: the other metrics need no torch

        self.distance = Lpips(weights)

    def __call__(self, output: np.ndarray, truth: np.ndarray) -> float:
        import torch

        one, other = (torch.from_numpy(each).permute(2, 0, 1) for each in (output, truth))
        return self.distance(one, other)
