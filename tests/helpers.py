"""Small real things for tests to work on."""

from pathlib import Path

import torch

from jdsr.models.build import NetworkSettings, build_network
from jdsr.task import Task

ROOT = Path(__file__).resolve().parent.parent


def random_network(name, task, seed=0, **architecture):
    """A built-in network in which every layer matters, even those that training starts at zero."""
    torch.manual_seed(seed)
    network = build_network(NetworkSettings(file=f"jdsr/models/{name}.py", **architecture), Task(**task))
    for parameter in network.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.02)
    return network.eval().requires_grad_(False)
