"""DemosaicNet (Gharbi, Chaurasia, Paris and Durand, 2016), with the weights from its authors' package.

Only the weights file is read: the package itself imports pkg_resources, which setuptools no longer has.
"""

import importlib.metadata
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from jdsr.errors import JdsrError
from jdsr.imaging.cfa import cfa_tile
from jdsr.models.layers import Conv3x3
from jdsr.models.network import Geometry, Network
from jdsr.models.pickled import load_pickled
from jdsr.task import Task

WIDTH, DEPTH = 64, 15
HALO = 2 * DEPTH + 2


class DemosaicNet(Network):
    """The released Bayer network. It knows GRBG alone, so any other phase is padded into that one."""

    masks: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(None, task)
        # These names are those in the weights file.
        self.main_processor = nn.Sequential()
        self.main_processor.add_module("pack_mosaic", nn.Conv2d(3, 4, 2, stride=2))
        widths = [4, *[WIDTH] * (DEPTH - 1), 2 * WIDTH]
        for layer in range(1, DEPTH + 1):
            self.main_processor.add_module(f"conv{layer}", Conv3x3(widths[layer - 1], widths[layer]))
            self.main_processor.add_module(f"relu{layer}", nn.ReLU(inplace=True))
        self.residual_predictor = nn.Conv2d(WIDTH, 12, 1)
        self.upsampler = nn.ConvTranspose2d(12, 3, 2, stride=2, groups=3)
        self.fullres_processor = nn.ModuleDict({"post_conv": Conv3x3(6, WIDTH), "output": nn.Conv2d(WIDTH, 3, 1)})
        self.load_state_dict(load_pickled(Path(weights_file())))
        self.requires_grad_(False)

        grbg = cfa_tile("GRBG")
        self.register_buffer("masks", torch.tensor(grbg).permute(2, 0, 1), persistent=False)
        self.shift = next(by for by in np.ndindex(2, 2) if np.array_equal(np.roll(task.tile, by, (0, 1)), grbg))
        self.geometry = Geometry(multiple=2, halo=HALO)

    def forward(self, mosaic: Tensor) -> Tensor:
        height, width = mosaic.shape[2:]
        top, left = (HALO + by for by in self.shift)
        # The authors' layers crop the borders. Mirroring keeps the Bayer phase, and gives them that much to crop.
        rows = np.pad(np.arange(height), top, mode="reflect")
        columns = np.pad(np.arange(width), left, mode="reflect")
        sparse = mosaic[:, :, rows][..., columns] * self.masks.repeat(1, len(rows) // 2, len(columns) // 2)
        filters, gates = self.main_processor(sparse).chunk(2, dim=1)
        residual = self.upsampler(self.residual_predictor(filters * gates))
        features = self.fullres_processor["post_conv"](torch.cat([sparse, residual], dim=1)).relu()
        return self.fullres_processor["output"](features)[..., top : top + height, left : left + width]


def weights_file() -> str:
    try:
        return str(importlib.metadata.distribution("demosaicnet").locate_file("demosaicnet/data/bayer.pth"))
    except importlib.metadata.PackageNotFoundError:
        raise JdsrError("DemosaicNet's weights are not installed; run `pip install demosaicnet`") from None
