"""The loops of Winograd's F(4x4, 3x3), compiled by Numba. Pictures are float32 NHWC arrays.

Each thread takes a few tiles at a time through all three steps, so that their spectra never leave the cache. The two
innermost pieces state their vector operations outright, because LLVM finds none of them in plain loops. They share this
file with their callers, since Numba renews its cache only when the caller's file changes.
"""

import math
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray as Array
from torch import Tensor
from torch.nn import functional

POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # of the interpolation, chosen for a small rounding error
LANES, ROWS = 16, 6  # a block of a matrix product: 12 of AVX2's 16 registers
TILES = 4 * ROWS  # at once; each block of them also prefetches one of a tile's four rows
PLACES = 6 * 6  # in a tile's spectrum
VECTOR = ir.VectorType(ir.FloatType(), LANES)
ZERO = ir.Constant(VECTOR, [0.0] * LANES)
VERSION = zlib.crc32(Path(__file__).read_bytes())
FUSED = ("contract", "nsz")


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points and at infinity."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


INPUT, KERNEL, OUTPUT = np.linalg.inv(_powers(6)).T.round(12), _powers(3), _powers(4).T
KERNEL_SPECTRUM = torch.tensor(np.kron(KERNEL, KERNEL), dtype=torch.float32, device="cpu")
_one_caller = threading.Lock()  # without OpenMP, Numba's pool aborts the process at a second one


class Emitter:
    """Writes vector operations on the arrays that an intrinsic was called with."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        self.kinds = {id(argument): kind for argument, kind in zip(self.arguments, signature.args, strict=True)}

    def address(self, array: Any, *index: Any) -> Any:
        index = tuple(cgutils.intp_t(part) if isinstance(part, int) else part for part in index)
        return cgutils.get_item_pointer(self.context, self.builder, self.kinds[id(array)], array, index)

    def length(self, array: Any, axis: int) -> Any:
        return self.builder.extract_value(array.shape, axis)

    def plus(self, index: Any, offset: int) -> Any:
        return self.builder.add(index, index.type(offset))

    def load(self, address: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, VECTOR.as_pointer()), align=4)

    def store(self, vector: Any, address: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(address, VECTOR.as_pointer()), align=4)

    def prefetch(self, address: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        self.builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])  # to read, into L2, data

    def broadcast(self, address: Any) -> Any:
        first = self.builder.insert_element(ZERO, self.builder.load(address), cgutils.int32_t(0))
        return self.builder.shuffle_vector(first, ZERO, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None))

    def multiply_add(self, first: Any, second: Any, total: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(first, second, flags=FUSED), total, flags=FUSED)

    def combine(self, weights: np.ndarray, vectors: Any, total: Any = ZERO) -> Any:
        for weight, vector in zip(weights, vectors, strict=True):
            if weight:
                total = self.multiply_add(ir.Constant(VECTOR, [float(weight)] * LANES), vector, total)
        return total

    def window(self, picture: Any, top: Any, left: Any, side: int, outside: Any) -> list[list[Any]]:
        """The addresses of a square of pixels, with `outside` for those beyond the picture's edges."""

        def pixel(row: Any, column: Any) -> Any:
            within = (
                self.builder.icmp_unsigned("<", at, self.length(picture, axis)) for axis, at in enumerate((row, column))
            )
            return self.builder.select(self.builder.and_(*within), self.address(picture, row, column, 0), outside)

        return [[pixel(self.plus(top, row), self.plus(left, column)) for column in range(side)] for row in range(side)]


def _transform(matrix: np.ndarray, to_spectrum: bool) -> Any:
    """Makes a function that applies `matrix` down and across one tile, from the picture to the spectra or back.

    `spare` is one pixel: zeros to read beyond the edges, or a place to write beyond them.
    """

    def emit(*call: Any) -> None:
        code = Emitter(*call)
        builder = code.builder
        picture, top, left, spare, spectra, tile, bias = code.arguments
        pixels = code.window(picture, top, left, matrix.shape[to_spectrum], code.address(spare, 0))
        places = [[code.address(spectra, 6 * row + column, tile, 0) for column in range(6)] for row in range(6)]
        sources, targets = (pixels, places) if to_spectrum else (places, pixels)
        channels = code.length(picture, 2)
        last = code.plus(channels, -LANES)
        with cgutils.for_range_slice(builder, channels.type(0), channels, channels.type(LANES)) as (first, _):
            # The last vector overlaps the one before it, unless the channels divide evenly.
            at = [builder.select(builder.icmp_signed("<", first, last), first, last)]
            across = []
            for row in sources:
                vectors = [code.load(builder.gep(address, at)) for address in row]
                across.append([code.combine(weights, vectors) for weights in matrix])
            start = ZERO if to_spectrum else code.load(code.address(bias, *at))
            for column, vectors in enumerate(zip(*across, strict=True)):
                for row, weights in zip(targets, matrix, strict=True):
                    code.store(code.combine(weights, vectors, start), builder.gep(row[column], at))

    @intrinsic
    def transform(_: Any, picture: Any, top: Any, left: Any, spare: Any, spectra: Any, tile: Any, bias: Any) -> Any:
        return types.void(picture, types.intp, types.intp, spare, spectra, types.intp, bias), emit

    return transform


_read_input, _read_partner, _write_output = (
    _transform(INPUT, True),
    _transform(OUTPUT.T, True),
    _transform(OUTPUT, False),
)


def _block_product(accumulate: bool) -> Any:
    """Makes a function that sets, or adds to, one ROWS x LANES block of the product `left @ right`."""

    def emit(*call: Any) -> None:
        code = Emitter(*call)
        builder = code.builder
        total, top, at, left, right, start, depth = code.arguments
        rows = [code.plus(top, row) for row in range(ROWS)]
        targets = [code.address(total, row, at) for row in rows]
        sums = [cgutils.alloca_once_value(builder, code.load(target) if accumulate else ZERO) for target in targets]
        with cgutils.for_range(builder, depth) as loop:
            vector = code.load(code.address(right, loop.index, start))
            code.prefetch(code.address(right, builder.add(loop.index, depth), start))
            for row, running in zip(rows, sums, strict=True):
                factor = code.broadcast(code.address(left, row, loop.index))
                builder.store(code.multiply_add(factor, vector, builder.load(running)), running)
        for running, target in zip(sums, targets, strict=True):
            code.store(builder.load(running), target)

    @intrinsic
    def product(_: Any, total: Any, top: Any, at: Any, left: Any, right: Any, start: Any, depth: Any) -> Any:
        return types.void(total, types.intp, types.intp, left, right, types.intp, types.intp), emit

    return product


_set_product, _add_product = _block_product(False), _block_product(True)


@intrinsic
def _prefetch_row(_: Any, pictures: Any, picture: Any, row: Any, left: Any) -> Any:
    """Ask for one row of a tile. An address outside the array does no harm."""

    def emit(*call: Any) -> None:
        code = Emitter(*call)
        pictures, *index = code.arguments
        first, values = code.address(pictures, *index, 0), code.builder.mul(code.length(pictures, 3), cgutils.intp_t(4))
        with cgutils.for_range_slice(code.builder, values.type(0), values, values.type(LANES)) as (offset, _):
            code.prefetch(code.builder.gep(first, [offset]))

    return types.void(pictures, types.intp, types.intp, types.intp), emit


def _compiled(**options: Any) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        # A registered model runs its own version of this file, perhaps beside another, and outside sys.modules.
        # So give Numba a module that it can always import, and a name that no other version has.
        function.__module__, function.__qualname__ = "numba", f"{function.__name__}_{VERSION:x}"
        compiled = njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no folder can be written, so each process compiles anew
            compiled.enable_caching()
        return compiled

    return decorate


@_compiled()
def _convolve_span(
    first: int,
    last: int,
    pictures: Array,
    kernels: Array,
    bias: Array,
    result: Array,
    partner: Array,
    gradient: Array,
    scratch: Array,
) -> None:
    _, height, width, inputs = pictures.shape
    rows, columns = (height + 3) // 4, (width + 3) // 4
    spectra, products = scratch[0], scratch[1]
    zeros, discarded = spectra[0, TILES], products[0, TILES]
    for start in range(first, last, TILES):
        count = min(TILES, last - start)
        for tile in range(count):
            picture, top, left = _locate(start + tile, rows, columns)
            _read_input(pictures[picture], top - 1, left - 1, zeros, spectra, tile, bias)
        for place in range(PLACES):
            product, spectrum = products[place], spectra[place]
            here, ahead = _locate(start + place, rows, columns), _locate(start + TILES + place, rows, columns)
            for group in range(kernels.shape[1]):
                kernel = kernels[place, group]
                for row in range(0, count, ROWS):
                    _set_product(product, row, group * LANES, spectrum, kernel, 0, inputs)
                    # Spread through the products, the memory that the next transforms need arrives for free.
                    if place < TILES and group == 0:
                        _prefetch_row(pictures, ahead[0], ahead[1] + 1 + row // ROWS, ahead[2])
                    elif place < TILES and group <= 2:
                        _prefetch_row(result if group == 1 else partner, here[0], here[1] + row // ROWS, here[2])
        for tile in range(count):
            picture, top, left = _locate(start + tile, rows, columns)
            _write_output(result[picture], top, left, discarded, products, tile, bias)
            if len(partner):
                _read_partner(partner[picture], top, left, zeros, products, tile, bias)
        for place in range(PLACES if len(partner) else 0):
            transposed, partners = spectra[place].T, products[place]
            for group in range(kernels.shape[1]):
                total = gradient[place, group]
                for row in range(0, inputs, ROWS):
                    _add_product(total, row, 0, transposed, partners, group * LANES, count)


@_compiled(inline="always")
def _locate(tile: int, rows: int, columns: int) -> tuple[int, int, int]:
    return tile // (rows * columns), tile // columns % rows * 4, tile % columns * 4


@_compiled(parallel=True)
def _convolve_spans(
    bounds: Array,
    pictures: Array,
    kernels: Array,
    bias: Array,
    result: Array,
    partner: Array,
    gradients: Array,
    scratch: Array,
) -> None:
    for part in prange(len(bounds) - 1):
        _convolve_span(
            bounds[part], bounds[part + 1], pictures, kernels, bias, result, partner, gradients[part], scratch[part]
        )


def convolve(pictures: Tensor, weight: Tensor, bias: Tensor, partner: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The convolution and, given a `partner` of the result's shape, the gradient of their dot product by `weight`."""
    (count, height, width, inputs), outputs = pictures.shape, len(weight)
    # The compiled loops check no bounds.
    if weight.shape[1:] != (inputs, 3, 3) or bias.shape != (outputs,) or min(inputs, outputs) < LANES:
        raise ValueError(f"cannot convolve {inputs} channels with weights of shape {tuple(weight.shape)}")
    tiles = count * math.ceil(height / 4) * math.ceil(width / 4)
    parts, groups = min(torch.get_num_threads(), math.ceil(tiles / TILES)), math.ceil(outputs / LANES)

    packed = functional.pad(weight, (0, 0, 0, 0, 0, 0, 0, -outputs % LANES)).unflatten(0, (groups, LANES))
    kernels = (KERNEL_SPECTRUM @ packed.permute(3, 4, 0, 2, 1).reshape(9, -1)).view(PLACES, groups, inputs, LANES)
    result = pictures.new_empty(count, height, width, outputs)
    gradients = pictures.new_zeros(parts, PLACES, groups, 0 if partner is None else inputs + -inputs % ROWS, LANES)
    # One more vector in each row, and one more row, so that no stride is a power of two and all cache sets are used.
    scratch = pictures.new_zeros(parts, 2, PLACES, TILES + 1, (math.ceil(max(inputs, outputs) / LANES) + 1) * LANES)
    tensors = (pictures, kernels, bias, result, result[:0] if partner is None else partner, gradients, scratch)
    _share_out(tiles, parts, [tensor.detach().contiguous().numpy() for tensor in tensors])

    gradient = KERNEL_SPECTRUM.T.repeat(1, parts) @ gradients.view(parts * PLACES, -1)
    return result, gradient.view(3, 3, *gradients.shape[2:]).permute(2, 4, 3, 0, 1).flatten(0, 1)[:outputs, :inputs]


def _share_out(tiles: int, parts: int, arrays: list[Any]) -> None:
    if parts == 1:  # without Numba's threads, which a forked process may not use
        _convolve_span(0, tiles, *arrays[:-2], arrays[-2][0], arrays[-1][0])
        return
    threads = torch.get_num_threads()
    with _one_caller:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != threads:  # Numba shares torch's OpenMP, and resets it on starting
            torch.set_num_threads(threads)
        _convolve_spans(np.arange(parts + 1) * tiles // parts, *arrays)
