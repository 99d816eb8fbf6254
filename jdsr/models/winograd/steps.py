"""The innermost steps of Winograd's convolution, as Numba intrinsics on float32 arrays whose channels come last.

They state their vector operations outright, because LLVM finds none of them in plain loops. None checks a bound.
"""

import itertools
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # of the interpolation, chosen for a small rounding error
# A block of a matrix product stays in registers: 12 of AVX2's 16, or 24 of AVX-512's 32.
LANES, ROWS, GROUPS = 16, 6, 4 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 1
VECTOR = ir.VectorType(ir.FloatType(), LANES)
ZERO = ir.Constant(VECTOR, [0.0] * LANES)
FUSED = ("contract", "nsz")


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points and at infinity."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


INPUT, KERNEL, OUTPUT = np.linalg.inv(_powers(6)).T.round(12), _powers(3), _powers(4).T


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
            for column, down in enumerate(zip(*across, strict=True)):
                for row, weights in zip(targets, matrix, strict=True):
                    code.store(code.combine(weights, down, start), builder.gep(row[column], at))

    @intrinsic
    def transform(_: Any, picture: Any, top: Any, left: Any, spare: Any, spectra: Any, tile: Any, bias: Any) -> Any:
        return types.void(picture, types.intp, types.intp, spare, spectra, types.intp, bias), emit

    return transform


read_input = _transform(INPUT, to_spectrum=True)
read_partner = _transform(OUTPUT.T, to_spectrum=True)
write_output = _transform(OUTPUT, to_spectrum=False)


def _block_product(accumulate: bool) -> Any:
    """Makes a function that sets, or adds to, ROWS rows of `left @ right`, for `count` groups of LANES columns.

    `total` and `right` are indexed by group, row and lane.
    """

    def emit_block(code: Emitter, count: int) -> None:
        builder = code.builder
        total, top, first, _, left, right, depth = code.arguments
        rows, groups = [code.plus(top, row) for row in range(ROWS)], [code.plus(first, at) for at in range(count)]
        targets = [code.address(total, group, row, 0) for row in rows for group in groups]
        sums = [cgutils.alloca_once_value(builder, code.load(target) if accumulate else ZERO) for target in targets]
        # The kernels come from memory, so each block of rows asks for one of the next groups.
        ahead = builder.add(code.plus(first, count), builder.urem(builder.udiv(top, top.type(ROWS)), top.type(count)))
        with cgutils.for_range(builder, depth) as loop:
            vectors = [code.load(code.address(right, group, loop.index, 0)) for group in groups]
            if not accumulate:
                code.prefetch(code.address(right, ahead, loop.index, 0))
            factors = [code.broadcast(code.address(left, row, loop.index)) for row in rows]
            for (factor, vector), running in zip(itertools.product(factors, vectors), sums, strict=True):
                builder.store(code.multiply_add(factor, vector, builder.load(running)), running)
        for running, target in zip(sums, targets, strict=True):
            code.store(builder.load(running), target)

    def emit(*call: Any) -> None:
        code = Emitter(*call)
        for count in range(1, GROUPS + 1):
            with code.builder.if_then(code.builder.icmp_signed("==", code.arguments[3], cgutils.intp_t(count))):
                emit_block(code, count)

    @intrinsic
    def product(_: Any, total: Any, top: Any, first: Any, count: Any, left: Any, right: Any, depth: Any) -> Any:
        return types.void(total, types.intp, types.intp, types.intp, left, right, types.intp), emit

    return product


set_product, add_product = _block_product(False), _block_product(True)


def _prefetch_row(_: Any, pictures: Any, picture: Any, row: Any, left: Any) -> Any:
    """Ask for one row of a tile. An address outside the array does no harm."""

    def emit(*call: Any) -> None:
        code = Emitter(*call)
        pictures, *index = code.arguments
        first, values = code.address(pictures, *index, 0), code.builder.mul(code.length(pictures, 3), cgutils.intp_t(4))
        with cgutils.for_range_slice(code.builder, values.type(0), values, values.type(LANES)) as (offset, _):
            code.prefetch(code.builder.gep(first, [offset]))

    return types.void(pictures, types.intp, types.intp, types.intp), emit


prefetch_row: Any = intrinsic(_prefetch_row)
