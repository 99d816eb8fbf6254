"""The loops of Winograd's convolution, compiled by Numba.

Each thread takes a few tiles at a time through all three steps, so that their spectra never leave the cache.
"""

import multiprocessing
import threading
from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from numpy import ndarray as Array

from jdsr.models.winograd.compiling import compiled
from jdsr.models.winograd.steps import (
    GROUPS,
    LANES,
    ROWS,
    add_product,
    prefetch_row,
    read_input,
    read_partner,
    set_product,
    write_output,
)

TILES = 4 * ROWS  # at once; each block of them also prefetches one of a tile's four rows
PLACES = 6 * 6  # in a tile's spectrum

# Without OpenMP, Numba's pool aborts the process at a second caller, even one from another copy of this file.
_one_caller = vars(numba).setdefault("_jdsr_one_caller", threading.Lock())


@compiled()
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
    groups, grouped = kernels.shape[1], products.reshape(PLACES, TILES + 1, -1, LANES).transpose(0, 2, 1, 3)
    for start in range(first, last, TILES):
        count = min(TILES, last - start)
        for tile in range(count):
            picture, top, left = _locate(start + tile, rows, columns)
            read_input(pictures[picture], top - 1, left - 1, zeros, spectra, tile, bias)
        for place in range(PLACES):
            product, spectrum, kernel = grouped[place], spectra[place], kernels[place]
            here, ahead = _locate(start + place, rows, columns), _locate(start + TILES + place, rows, columns)
            for group in range(0, groups, GROUPS):
                for row in range(0, count, ROWS):
                    set_product(product, row, group, min(GROUPS, groups - group), spectrum, kernel, inputs)
                    # Spread through the products, the memory that the next transforms need arrives for free.
                    if place < TILES and group == 0:
                        prefetch_row(pictures, ahead[0], ahead[1] + 1 + row // ROWS, ahead[2])
                    if place < TILES and group == min(1, (groups - 1) // GROUPS) * GROUPS:
                        prefetch_row(result, here[0], here[1] + row // ROWS, here[2])
                    if place < TILES and group == min(2, (groups - 1) // GROUPS) * GROUPS and len(partner):
                        prefetch_row(partner, here[0], here[1] + row // ROWS, here[2])
        for tile in range(count):
            picture, top, left = _locate(start + tile, rows, columns)
            write_output(result[picture], top, left, discarded, products, tile, bias)
            if len(partner):
                read_partner(partner[picture], top, left, zeros, products, tile, bias)
        for place in range(PLACES if len(partner) else 0):
            total, transposed, partners = gradient[place], spectra[place].T, grouped[place]
            for group in range(0, groups, GROUPS):
                for row in range(0, inputs, ROWS):
                    add_product(total, row, group, min(GROUPS, groups - group), transposed, partners, count)


@compiled(inline="always")
def _locate(tile: int, rows: int, columns: int) -> tuple[int, int, int]:
    return tile // (rows * columns), tile // columns % rows * 4, tile % columns * 4


@compiled(parallel=True)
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


@compiled()
def leak_gradients(features: Array, gradient: Array, slopes: Array, by_features: Array, by_slopes: Array) -> None:
    """PReLU's, on rows of pixels. Each row has its own sum, which keeps the rounding small. Memory limits its speed."""
    for row in range(features.shape[0]):
        total = by_slopes[row]
        for column in range(features.shape[1]):
            seen, given, passed = features[row, column], gradient[row, column], by_features[row, column]
            for channel in range(len(slopes)):
                value, change, slope = seen[channel], given[channel], slopes[channel]
                passed[channel] = change * (np.float32(1) if value > 0 else slope)
                total[channel] += change * (np.float32(0) if value > 0 else value)


def convolve_tiles(tiles: int, parts: int, arrays: list[Any]) -> None:
    """Share the tiles out evenly. `arrays` are those of `_convolve_spans`, whose last two have a row for each part."""
    if parts == 1:  # without Numba's threads, which a forked process may not use
        _convolve_span(0, tiles, *arrays[:-2], arrays[-2][0], arrays[-1][0])
        return
    with _one_caller:
        _match_torchs_threads()
        _convolve_spans(np.arange(parts + 1) * tiles // parts, *arrays)


def _match_torchs_threads() -> None:
    threads, start_method = torch.get_num_threads(), multiprocessing.get_start_method(allow_none=True)
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # On starting its pool, Numba resets the OpenMP that it shares with torch, and settles the start method.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    multiprocessing.set_start_method(start_method, force=True)
