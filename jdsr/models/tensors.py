"""Between arrays, whose channels come last, and the NCHW tensors of networks. Both ways share memory."""

import numpy as np
import torch
from torch import Tensor


def to_tensor(pixels: np.ndarray) -> Tensor:
    """Float HWC or NHWC as NCHW."""
    return torch.from_numpy(pixels.reshape(-1, *pixels.shape[-3:])).permute(0, 3, 1, 2)


def to_array(pictures: Tensor) -> np.ndarray:
    """NCHW as NHWC."""
    return pictures.permute(0, 2, 3, 1).numpy()
