import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import color, data, metrics

from jdsr.imaging.metrics import TILE, ciede2000, lab_difference, psnr, ssim


def reference_ssim(truth, output):
    return metrics.structural_similarity(
        truth, output, data_range=255, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )


def pair(height, width, channels, noise, seed=0):
    truth = np.tile(data.astronaut(), (1, 3, 1))[:height, :width, :channels]
    change = np.random.default_rng(seed).integers(-noise, noise + 1, truth.shape)
    return truth, (truth + change).clip(0, 255).astype(np.uint8)


@given(st.integers(11, 70), st.integers(11, 70), st.sampled_from([1, 3]), st.integers(1, 255), st.integers(0, 99))
def test_psnr_and_ssim_equal_scikit_images(height, width, channels, noise, seed):
    truth, output = pair(height, width, channels, noise, seed)
    assert ssim(truth, output, 255) == pytest.approx(reference_ssim(truth, output), abs=1e-9)
    assert psnr(truth, output, 255) == pytest.approx(metrics.peak_signal_noise_ratio(truth, output), abs=1e-9)


@pytest.mark.parametrize("side", [TILE + 10, TILE + 11, 2 * TILE + 50])
def test_ssim_has_no_seam_between_tiles(side):
    truth, output = (pixels * 0.86 for pixels in pair(side, side + TILE, 1, 20))
    assert ssim(truth, output, 255) == pytest.approx(reference_ssim(truth, output), abs=1e-9)


@pytest.mark.parametrize("levels", [(0, 0), (255, 255), (255, 254), (0, 255)])
def test_flat_pictures(levels):
    truth, output = (np.full((20, 20, 3), level, np.uint8) for level in levels)
    assert ssim(truth, output, 255) == pytest.approx(reference_ssim(truth, output), abs=1e-9)
    expected = color.deltaE_ciede2000(color.rgb2lab(truth), color.rgb2lab(output)).mean()
    assert ciede2000(truth, output) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("noise", [1, 10, 255])
def test_ciede2000_equals_scikit_images(noise):
    truth, output = pair(150, 300, 3, noise)
    expected = color.deltaE_ciede2000(color.rgb2lab(truth), color.rgb2lab(output)).mean()
    assert ciede2000(truth, output) == pytest.approx(expected, rel=1e-4)


def test_ciede2000_holds_for_each_pair_of_hues_and_for_neutral_colours():
    first, second = np.random.default_rng(0).uniform([0, -100, -100], 100, (2, 5000, 3))
    first[:100, 1:] = second[50:150, 1:] = 0
    assert lab_difference(first.T, second.T) == pytest.approx(color.deltaE_ciede2000(first, second), abs=1e-6)
