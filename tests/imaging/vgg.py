"""A narrow VGG16 with random weights, and LPIPS's heads for it."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from jdsr.imaging.vgg import HEADS, STAGES, WEIGHTS


def write_stand_in(folder: Path, width: int = 6) -> str:
    """Returns what to give as `weights`."""
    random, state = torch.Generator().manual_seed(0), {}
    for number in (number for stage in STAGES for number in stage):
        inputs = width if number else 3
        state[f"features.{number}.weight"] = torch.randn(width, inputs, 3, 3, generator=random) / (4.5 * inputs) ** 0.5
        state[f"features.{number}.bias"] = torch.rand(width, generator=random) / 5
    folder.mkdir(parents=True, exist_ok=True)
    save_file(state, folder / WEIGHTS)
    heads = {f"lin{depth}.model.1.weight": torch.rand(1, width, 1, 1, generator=random) for depth in range(5)}
    torch.save(heads, folder / HEADS)
    return str(folder)
