"""What MLflow runs when it loads or serves a version. A copy of this file is each version's loader.

It imports jdsr from that version alone. The process may hold a project's newer jdsr, or another version's, as when
someone compares the champion with the candidate; each must keep the code that it came with.
"""

import json
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jdsr.inference.restorer import Restorer

# Within the version's data folder.
SOURCE, OWN_CODE, ENTRY = "source", "own", "entry.json"


class ServedModel:
    def __init__(self, restorer: "Restorer") -> None:
        self.restorer = restorer

    def predict(self, observed: np.ndarray) -> np.ndarray:
        """Float32 NCHW mosaics or RGB of any size, to RGB. MLflow has checked the type and the channels."""
        import torch

        period = self.restorer.task.period
        if min(observed.shape[2:]) < period:
            raise ValueError(f"the picture is {observed.shape[3]}x{observed.shape[2]}; give at least {period}x{period}")
        return self.restorer(torch.from_numpy(observed.copy())).clamp_(0, 1).numpy()


def _load_pyfunc(data: str) -> ServedModel:
    source, theirs = str(Path(data, SOURCE)), _take_modules()
    sys.path.insert(0, source)
    try:
        return ServedModel(_load_restorer(Path(data)))
    finally:
        sys.path.remove(source)
        _take_modules()
        sys.modules.update(theirs)


def _load_restorer(data: Path) -> "Restorer":
    from jdsr.inference.restorer import Restorer
    from jdsr.models.layers import load_winograd
    from jdsr.models.weights import load_weights

    load_winograd()  # now, while an import still finds this version's own code
    entry = json.loads((data / ENTRY).read_bytes())  # None for a built-in network
    return Restorer(load_weights(data / "weights.safetensors", entry and str(data / OWN_CODE / entry)))


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "jdsr"}
