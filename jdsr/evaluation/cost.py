"""What a network costs, whatever the machine."""

import copy

import torch
from torch.utils.flop_counter import FlopCounterMode

from jdsr.models.network import Network


def count_parameters(network: Network) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_flops(network: Network) -> float:
    """For each input pixel: two for every multiply-add in the convolutions and matrix products."""
    # Large, so that any padding counts for little. The meta device computes nothing and takes no fast path.
    side = 2048 * network.geometry.multiple
    skeleton = copy.deepcopy(network).to("meta")
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        skeleton(torch.empty(1, network.task.input_channels, side, side, device="meta"))
    return counter.get_total_flops() / side**2
