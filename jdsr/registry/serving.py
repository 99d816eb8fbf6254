"""What a registered model runs when MLflow loads or serves it."""

from pathlib import Path

import numpy as np
import torch

from jdsr.inference.restorer import Restorer
from jdsr.models.layers import load_winograd
from jdsr.models.weights import load_weights


class ServedModel:
    def __init__(self, data: Path) -> None:
        load_winograd()  # now, while an import still finds this model's own code
        self.restorer = Restorer(load_weights(data / "weights.safetensors", str(data / "network.py")))

    def predict(self, observed: np.ndarray) -> np.ndarray:
        """Float32 NCHW mosaics or RGB of any size, to RGB. MLflow has checked the type and the channels."""
        period = self.restorer.task.period
        if min(observed.shape[2:]) < period:
            raise ValueError(f"the picture is {observed.shape[3]}x{observed.shape[2]}; give at least {period}x{period}")
        return self.restorer(torch.from_numpy(observed.copy())).clamp_(0, 1).numpy()
