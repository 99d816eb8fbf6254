"""The networks, batches and data that the self-test works on. All are made here, from seeds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from jdsr.datasets.store import Dataset, StoredPicture
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.layers import Conv3x3
from jdsr.models.network import Network, to_tensor
from jdsr.task import Task

BAYER, LUMA = Task(scale=2, cfa="RGGB"), Task(scale=4, channels="luma")
SMALL: dict[str, tuple[str, Task, dict[str, Any]]] = {
    "joint": ("joint", BAYER, {"width": 32, "blocks": 2}),
    "lpcn": ("lpcn", LUMA, {"width": 32}),
    "lpcn+": ("lpcn", LUMA, {"width": 32, "plus": True}),
    "srcnn": ("srcnn", LUMA, {"width": 32}),
    "espcn": ("espcn", LUMA, {"width": 32}),
    "fsrcnn": ("fsrcnn", LUMA, {"width": 32}),
    "rednet": ("rednet", LUMA, {"width": 32, "layers": 6}),
    "compact": ("compact", BAYER, {"width": 32, "blocks": 2, "activation": "abs"}),
    "compact, X-Trans": ("compact", Task(scale=2, cfa="xtrans"), {"width": 32, "blocks": 1, "cell": 2}),
}


def make_network(name: str, task: Task, settings: dict[str, Any], direct: bool = True) -> Network:
    """The same weights every time, and none at zero, where no gradient would reach the layers before it."""
    torch.manual_seed(0)
    network = build_network(NetworkSettings(file=f"jdsr/models/{name}.py", **settings), task)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d) and not layer.weight.any():
            layer.reset_parameters()
        if isinstance(layer, Conv3x3):
            layer.direct = direct
    return network


def make_batch(task: Task, count: int, side: int, seed: int = 0) -> tuple[Tensor, Tensor, int]:
    """Noise, laid out as training's batches are."""
    random, large = np.random.default_rng(seed), side * task.scale
    inputs = random.random((count, side, side, task.input_channels), np.float32)
    return (
        to_tensor(inputs),
        to_tensor(random.random((count, large, large, task.output_channels), np.float32)),
        task.scale,
    )


class Blocks(Dataset):
    """Pictures of coloured blocks, held in memory."""

    def __init__(self, task: Task, patch_size: int) -> None:
        self.task, self.patch_size, self.pictures, self.arrays = task, patch_size, [], {}
        side, random = 2 * patch_size, np.random.default_rng(0)
        splits: list[Any] = ["train", "train", "valid"]
        for number, split in enumerate(splits):
            truth = random.integers(256, size=(side, side, 3), dtype=np.uint8).repeat(7, 0).repeat(7, 1)[:side, :side]
            self.pictures.append(StoredPicture(str(number), "blocks", split, str(number), side, side, False, "0"))
            self.arrays[f"truth/{number}"] = truth.copy()
            self.arrays[f"inputs/x{task.scale}/{number}"] = task.make_small(truth, task.scale)
        self.patches = np.array(list(np.ndindex(2, 2, 2))) * [1, patch_size, patch_size]
        self._open = self.arrays.__getitem__  # type: ignore[assignment]

    def __reduce__(self) -> Any:
        return Blocks, (self.task, self.patch_size)
