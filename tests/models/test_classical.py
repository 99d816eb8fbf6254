import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jdsr.imaging.cfa import BAYER_PHASES, NAMED, cfa_tile, sample_mosaic
from jdsr.imaging.kernels import bilinear_kernels, malvar_kernels
from jdsr.imaging.resize import resize
from jdsr.models.classical import Demosaic, Enlarge
from jdsr.models.network import to_array, to_tensor


def demosaiced(rgb, name, kernels):
    tile = cfa_tile(name)
    return to_array(Demosaic(kernels(tile))(to_tensor(sample_mosaic(rgb, tile))))[0]


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 5))
def test_enlarging_equals_the_matlab_resize(height, width, scale):
    pixels = np.random.default_rng(0).random((height, width, 3), np.float32)
    enlarged = to_array(Enlarge(scale)(to_tensor(pixels)))[0]
    assert np.abs(enlarged - resize(pixels, height * scale, width * scale)).max() < 1e-5


@pytest.mark.parametrize("name", NAMED)
def test_bilinear_recovers_a_flat_colour_up_to_the_edges(name):
    flat = np.broadcast_to(np.float32([0.2, 0.5, 0.8]), (12, 12, 3))
    assert np.abs(demosaiced(flat, name, bilinear_kernels) - flat).max() < 1e-5


@pytest.mark.parametrize("phase", BAYER_PHASES)
@pytest.mark.parametrize("kernels", [bilinear_kernels, malvar_kernels])
def test_bayer_methods_recover_ramps_and_keep_the_samples(phase, kernels):
    rows, columns = np.mgrid[:12, :12].astype(np.float32) / 24
    ramps = np.dstack([rows, rows + columns, 1 - columns])
    assert np.abs(demosaiced(ramps, phase, kernels) - ramps)[2:-2, 2:-2].max() < 1e-5
    noise, tile = np.random.default_rng(0).random((8, 8, 3), np.float32), cfa_tile(phase)
    assert np.allclose(sample_mosaic(demosaiced(noise, phase, kernels), tile), sample_mosaic(noise, tile), atol=1e-5)
