"""Finding out, by running a network on noise, which sizes it takes and whether tiles give its very output."""

import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from jdsr.models.network import Geometry, Network

SIDES = (48, 64, 192)  # any usual size multiple divides one of these
HALVES = (48, 96, 192, 384)  # of a strip's length. A network that reaches farther is run on whole pictures.
THICKNESS = 8  # of a strip: thin, so that measuring costs about as much as one small picture
ROUNDING = {torch.float64: 1e-10, torch.float32: 1e-5}  # relative to the largest output


class ShapeError(ValueError):
    """A network gave something other than its task's picture."""


def noise(*shape: int) -> Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def run_checked(network: Network, observed: Tensor) -> Tensor:
    task, (count, _, height, width) = network.task, observed.shape
    output, wanted = network(observed), (count, task.output_channels, height * task.scale, width * task.scale)
    given = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    if given != wanted:
        raise ShapeError(
            f"it makes {given} of {tuple(observed.shape)}, but {task.describe()} needs one tensor of {wanted}; "
            "give it the settings for that scale and those channels"
        )
    return output


@torch.no_grad()
def measure_geometry(network: Network, declared: Geometry | None = None) -> Geometry:
    """The declared geometry if it holds, or else the true one. The network's weights are spoilt."""
    network.eval()
    sizes = _sizes(network, declared)
    dtype = _make_sensitive(network, sizes)
    if declared and sizes.multiple == declared.multiple:
        declared = replace(declared, least=sizes.least)
        if declared.halo is None or all(_holds(network, declared, dim, dtype) for dim in (2, 3)):
            return declared
    down = _tiling(network, sizes, 2, dtype)
    across = down and _tiling(network, sizes, 3, dtype)
    if not (down and across):
        return sizes
    return replace(sizes, halo=max(down[0], across[0]), grid=math.lcm(down[1], across[1]))


def _sizes(network: Network, declared: Geometry | None) -> Geometry:
    period, faults = network.task.period, []

    def takes(height: int, width: int) -> bool:
        try:
            run_checked(network, noise(1, network.task.input_channels, height, width))
        except Exception as error:  # networks refuse a size in every way, from an assert to a mismatch deep inside
            faults.append(error)
            return False
        return True

    sides = [_round_up(side, declared.multiple) for side in SIDES] if declared else []
    side = next((side for side in sides + [math.lcm(side, period) for side in SIDES] if takes(side, side)), None)
    if side is None:
        raise faults[0]
    steps = [step for step in range(period, side + 1, period) if side % step == 0]
    for step in sorted(steps, key=lambda step: not (declared and step == declared.multiple)):
        if takes(side + step, side + 2 * step) and takes(side + 3 * step, side + step):
            smaller = range(step, side, step)
            refused = 0 if takes(step, step) else bisect_left(smaller, True, key=lambda each: takes(each, each))
            return Geometry(step, None, least=step * (refused + 1) if refused else 1)
    raise ShapeError(f"it takes {side}x{side} pixels but not larger pictures; make it independent of its input's size")


def _make_sensitive(network: Network, sizes: Geometry) -> torch.dtype:
    """Give it weights at which every layer matters, even one that starts at zero, and float64 if it runs in that."""
    random = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        if parameter.is_floating_point():
            bound = 1.5 / math.sqrt(parameter[0].numel()) if parameter.ndim > 1 else 0.3
            parameter.uniform_(-bound, bound, generator=random)
    side = sizes.padded(THICKNESS)
    with suppress(Exception):
        if network.double()(noise(1, network.task.input_channels, side, side).double()).dtype == torch.float64:
            return torch.float64
    network.float()
    return torch.float32


class Strip:
    """Noise that is long in one dimension, as two tiles that meet in its middle."""

    def __init__(self, network: Network, sizes: Geometry, dim: int, half: int, dtype: torch.dtype) -> None:
        shape = [1, network.task.input_channels, *[sizes.padded(THICKNESS)] * 2]
        shape[dim] = 2 * half
        self.network, self.dim, self.half = network, dim, half
        self.observed = noise(*shape).to(dtype)
        self.whole = self._run(self.observed)

    def reach(self) -> int:
        """How far one half acts on the other. NaN marks the way, as it passes even through weights of zero."""
        farthest, scale = 0, self.network.task.scale
        for start in (0, self.half):
            marked = self.observed.clone()
            marked.narrow(self.dim, start, self.half).fill_(math.nan)
            try:
                changed = (self._run(marked) != self.whole).flatten(1).any(1).view(-1, scale).any(1)
            except Exception:  # it computes an index from the picture, and so may look anywhere
                return self.half
            beyond = (changed.flip(0) if start else changed)[self.half :].nonzero()
            farthest = max(farthest, int(beyond.max()) + 1 if len(beyond) else 0)
        return farthest

    def tiles_agree(self, context: int) -> bool:
        """Whether each half, run with only this much of the other, gives what the whole strip does."""
        length, kept = self.half + context, len(self.whole) // 2
        first = self._run(self.observed.narrow(self.dim, 0, length))[:kept]
        second = self._run(self.observed.narrow(self.dim, 2 * self.half - length, length))[-kept:]
        limit = ROUNDING[self.observed.dtype] * float(self.whole.nan_to_num().abs().max())
        return torch.allclose(torch.cat([first, second]), self.whole, rtol=0, atol=limit, equal_nan=True)

    def _run(self, observed: Tensor) -> Tensor:
        return self.network(observed.clone()).movedim(self.dim, 0)


def _tiling(network: Network, sizes: Geometry, dim: int, dtype: torch.dtype) -> tuple[int, int] | None:
    """The halo and the grid along one dimension. A short reach is not enough: a layer may depend on the size."""
    for length in HALVES:
        half = _round_up(max(length, sizes.least), sizes.multiple)
        strip = Strip(network, sizes, dim, half, dtype)
        if (halo := strip.reach()) <= half * 2 // 3:
            for grid in range(sizes.multiple, half - halo + 1, sizes.multiple):
                if half % grid == 0 and strip.tiles_agree(half - grid):
                    return (halo, grid) if strip.tiles_agree(_round_up(halo, grid)) else None
            return None
    return None


def _holds(network: Network, declared: Geometry, dim: int, dtype: torch.dtype) -> bool:
    assert declared.halo is not None
    context = _round_up(declared.halo, declared.step)
    half = declared.padded(2 * context + 3 * declared.step)
    strip = Strip(network, declared, dim, _round_up(half, declared.step), dtype)
    # In float32, Winograd's convolution spreads NaN farther than it does the picture.
    sees_all = dtype == torch.float64 and strip.whole.isfinite().all() and strip.reach() == strip.half
    return not sees_all and strip.tiles_agree(context) and strip.tiles_agree(strip.half - declared.step)


def _round_up(length: int, multiple: int) -> int:
    return length + -length % multiple
