"""A trained network as a `Method`: any size, in colour, on the best device."""

from collections.abc import Iterator
from contextlib import nullcontext

import torch
from torch import Tensor

from jdsr.imaging.colour import LUMA_GAIN, luma
from jdsr.inference.tiling import assemble, restore_tiles
from jdsr.models.classical import Enlarge
from jdsr.models.network import Network
from jdsr.models.tensors import to_array, to_tensor


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class Restorer:
    """Takes mosaics or RGB on the CPU and gives RGB there, unclipped. A luma network's chroma is bicubic."""

    def __init__(self, network: Network, device: torch.device | None = None, tile: int | None = None) -> None:
        self.device = device or best_device()
        self.network = network.to(self.device).eval()
        self.task = network.task
        self.tile = tile or network.geometry.tile
        self.enlarge = Enlarge(self.task.scale).to(self.device)

    def __call__(self, observed: Tensor) -> Tensor:
        count, _, height, width = observed.shape
        return assemble(self.pieces(observed), (count, 3, height * self.task.scale, width * self.task.scale))

    def pieces(self, observed: Tensor) -> Iterator[tuple[int, int, Tensor]]:
        """The result as (top, left, piece), for callers that cannot hold all of it as floats."""
        return restore_tiles(self._restore, observed, self.network.geometry, self.task.period, self.tile)

    @torch.no_grad()
    def _restore(self, observed: Tensor) -> Tensor:
        # cuDNN's default, TF32, has 11 bits: too few for 16-bit pictures, or for tiles that agree.
        with (
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if self.device.type == "cuda" else nullcontext()
        ):
            return self._in_colour(observed)

    def _in_colour(self, observed: Tensor) -> Tensor:
        if self.task.channels == "rgb":
            return self.network(observed.to(self.device)).cpu()
        brightness = to_tensor(luma(to_array(observed))).to(self.device)
        # Adding the same detail to red, green and blue changes luma alone.
        detail = (self.network(brightness) - self.enlarge(brightness)) / LUMA_GAIN
        return (self.enlarge(observed.to(self.device)) + detail).cpu()
