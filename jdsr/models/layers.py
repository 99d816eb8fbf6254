"""Layers that the networks share."""

from torch import nn


class Conv3x3(nn.Conv2d):
    """A 3x3 convolution that keeps the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)


def start_at_zero(layer: nn.Module) -> None:
    """Make a residual branch add nothing at first, so that training starts from what it skips."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
