"""Finding out, by running a network on noise, which sizes it takes and whether tiles give its very output."""

import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from jdsr.models.layers import Conv3x3
from jdsr.models.network import Geometry, Network

SIDES = (48, 64, 192)  # any usual size multiple divides one of these
REACHES = (32, 64, 128, 256)  # tried in turn. A network that reaches farther is run on whole pictures.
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
    for layer in network.eval().modules():
        if isinstance(layer, Conv3x3):
            layer.direct = True  # Winograd would spread NaN farther than it does the picture
    sizes = _sizes(network, declared)
    declared = replace(declared, least=sizes.least) if declared and declared.multiple == sizes.multiple else None
    if declared and declared.halo is None:
        return declared
    _make_sensitive(network, sizes)
    down = _tiling(network, sizes, 2)
    across = down and _tiling(network, sizes, 3)
    if down and across:
        halo = max(down[0], across[0])
        candidates = [declared, replace(sizes, halo=halo, grid=math.lcm(down[1], across[1]))]
    else:
        halo, candidates = 0, [declared if declared and (declared.halo or 0) > REACHES[-1] else None]
    return next((each for each in candidates if each and _is_exact(network, each, halo)), sizes)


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


def _make_sensitive(network: Network, sizes: Geometry) -> None:
    """Give it weights at which every layer matters, even one that starts at zero, unless it needs its own."""
    random, side = torch.Generator().manual_seed(0), sizes.padded(THICKNESS)
    own = {parameter: parameter.clone() for parameter in network.parameters() if parameter.is_floating_point()}
    for parameter in own:
        bound = 1.5 / math.sqrt(parameter[0].numel()) if parameter.ndim > 1 else 0.3
        parameter.uniform_(-bound, bound, generator=random)
    if not network(noise(1, network.task.input_channels, side, side)).isfinite().all():
        for parameter, values in own.items():
            parameter.copy_(values)


class Strip:
    """Noise that is long in one dimension, as two tiles that meet in its middle."""

    def __init__(
        self, network: Network, sizes: Geometry, dim: int, half: int, dtype: torch.dtype = torch.float32
    ) -> None:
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
        limit = ROUNDING[self.whole.dtype] * self.whole.abs().max()
        return bool((torch.cat([first, second]) - self.whole).abs().max() <= limit)

    def _run(self, observed: Tensor) -> Tensor:
        return self.network(observed.clone()).movedim(self.dim, 0)


def _tiling(network: Network, sizes: Geometry, dim: int) -> tuple[int, int] | None:
    """The halo and the grid along one dimension. A short reach is not enough: a layer may depend on the size."""
    for reach in REACHES:
        half = sizes.padded(reach * 3 // 2)
        strip = Strip(network, sizes, dim, half)
        if (halo := strip.reach()) <= reach:
            grids = (grid for grid in range(sizes.multiple, half - halo + 1, sizes.multiple) if half % grid == 0)
            if grid := next((grid for grid in grids if strip.tiles_agree(half - grid)), None):
                return halo, grid
            if half - halo >= sizes.multiple:
                break
    return None


def _is_exact(network: Network, geometry: Geometry, reach: int) -> bool:
    """In float64, which is slow but shows what a faint layer does, if the network runs in that."""
    step, context = geometry.step, _round_up(geometry.halo or 0, geometry.step)
    half = _round_up(max(context, reach, geometry.least - context - step), step) + step

    def agrees(dtype: torch.dtype) -> bool:
        strips = (Strip(network.to(dtype), geometry, dim, half, dtype) for dim in (2, 3))
        return all(strip.tiles_agree(each) for strip in strips for each in {context, half - step})

    with suppress(Exception):
        return agrees(torch.float64)
    return agrees(torch.float32)


def _round_up(length: int, multiple: int) -> int:
    return length + -length % multiple
