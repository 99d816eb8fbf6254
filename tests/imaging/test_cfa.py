import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jdsr.imaging.cfa import BAYER_PHASES, NAMED, cfa_tile, sample_mosaic
from jdsr.imaging.colour import linear_to_srgb, srgb_to_linear
from jdsr.task import Noise, Task

COLOUR = np.float32([0.2, 0.5, 0.8])


@pytest.mark.parametrize("phase", BAYER_PHASES)
def test_a_bayer_name_spells_its_top_left_corner(phase):
    mosaic = sample_mosaic(np.broadcast_to(COLOUR, (3, 5, 3)), cfa_tile(phase))[..., 0]
    assert mosaic[:2, :2].ravel().tolist() == [COLOUR["RGB".index(letter)] for letter in phase]
    assert mosaic[2, 4] == mosaic[0, 0]


@pytest.mark.parametrize("name", NAMED)
def test_every_site_reads_white_as_one(name):
    assert np.allclose(sample_mosaic(np.ones((7, 7, 3), np.float32), cfa_tile(name)), 1)


def test_xtrans_has_every_colour_in_every_row_and_column():
    tile = cfa_tile("xtrans")
    assert tile.sum((0, 1)).tolist() == [8, 20, 8]
    assert tile.sum(0).all() and tile.sum(1).all()


def test_an_oblong_tile_repeats_to_a_square():
    assert Task(scale=2, cfa="RGB/GBR").period == 6


@pytest.mark.parametrize(
    ("pattern", "cause"), [("RGBG", "not a colour filter"), ("RG/G", "one length"), ("RG/GR", "apart")]
)
def test_an_impossible_pattern_is_refused(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        cfa_tile(pattern)


@given(st.floats(0, 1))
def test_the_srgb_curve_inverts(value):
    assert linear_to_srgb(srgb_to_linear(np.array(value))) == pytest.approx(value, abs=1e-6)


def test_noise_has_the_stated_variance_in_linear_light():
    noise = Noise(shot=(1e-3, 1e-3), read=(0.01, 0.01), white_balance=(2, 2))
    grey = linear_to_srgb(np.full((300, 300, 3), 0.25, np.float32))
    variance = srgb_to_linear(noise.add(grey, np.random.default_rng(0))).var((0, 1))
    assert variance == pytest.approx([2 * 0.25e-3 + 4e-4, 0.25e-3 + 1e-4, 2 * 0.25e-3 + 4e-4], rel=0.03)


def test_blur_mixes_light_and_not_code_values():
    stripes = np.zeros((32, 32, 3), np.uint8)
    stripes[:, ::2] = 255
    assert Task(scale=2, blur=2).make_small(stripes, 2)[8, 8, 0] == 188  # half the light, where code values give 128
