import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat
from skimage import data

from jdsr.imaging.colour import to_uint8
from jdsr.imaging.resize import progressive_lengths, resize, shrink_bicubic, shrink_progressive


def test_shrink_is_bit_exact_against_matlab(real_data):
    goldens = sorted((real_data / "golden/matlab_x4").glob("*.png"))
    assert len(goldens) == 8
    for golden in goldens:
        folder = "valid/div2k" if golden.name[0].isdigit() else "test/Set5"
        original = np.asarray(Image.open(real_data / folder / golden.name.replace("x4", "")))
        assert np.array_equal(shrink_bicubic(original, 4), np.asarray(Image.open(golden))), golden.name


def test_weights_match_matlab_in_double_precision(real_data):
    goldens = sorted((real_data / "golden/matlab_imresize").glob("*.mat"))
    assert len(goldens) == 8
    for golden in goldens:
        expected = loadmat(golden)[golden.stem]
        side = 4 if "small" in golden.stem else 15 if "x3" in golden.stem or "x5" in golden.stem else 8
        ramp = np.arange(side * side, dtype=np.float64).reshape(side, side, 1)
        assert np.abs(resize(ramp, *expected.shape)[..., 0] - expected).max() < 1e-9, golden.name


@given(st.integers(2, 150), st.integers(2, 150), st.sampled_from([1, 3]))
def test_the_benchmarks_shrink_is_one_rounded_resize_for_each_axis(half_height, half_width, channels):
    noise = np.random.default_rng(0).integers(2, size=(2 * half_height, 2 * half_width, channels), dtype=np.uint8) * 255
    short = to_uint8(resize(noise, half_height, 2 * half_width), white=255)
    assert np.array_equal(shrink_bicubic(noise, 2), to_uint8(resize(short, half_height, half_width), white=255))


def test_a_halving_is_three_steps_and_a_last_one():
    assert progressive_lengths(4928, 2, 1.25) == (4928, 3942, 3154, 2523, 2464)


def test_progressive_shrink_equals_a_chain_of_pillow_resizes_inside_the_border():
    photo = data.coffee()
    expected = Image.fromarray(photo[..., 1].astype(np.float32))
    for size in [(480, 320), (384, 256), (307, 205), (300, 200)]:
        expected = expected.resize(size, Image.Resampling.BICUBIC)
    difference = shrink_progressive(photo, 2, 1.25)[..., 1] - np.clip(expected, 0, 255)
    assert np.abs(difference[6:-6, 6:-6]).max() <= 0.501


def test_sixteen_bit_pixels_shrink_to_the_same_eight_bit_picture():
    photo = data.chelsea()
    deep = shrink_progressive(photo.astype(np.uint16) * 257, 2, 1.25)
    assert np.mean(deep != shrink_progressive(photo, 2, 1.25)) < 1e-3


@pytest.mark.parametrize("shrink", [shrink_bicubic, lambda pixels, factor: shrink_progressive(pixels, factor, 1.25)])
@given(st.integers(4, 150), st.integers(4, 150), st.integers(1, 4), st.integers(0, 255))
def test_a_flat_picture_stays_flat(shrink, height, width, factor, value):
    small = shrink(np.full((height, width, 3), value, np.uint8), factor)
    assert small.shape == (height // factor, width // factor, 3)
    assert (small == value).all()
