import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

import jdsr
from jdsr.errors import JdsrError
from jdsr.files.picture import from_samples
from jdsr.files.read import read_picture
from jdsr.files.write import write_picture
from jdsr.imaging.colour import luma, to_float
from jdsr.models.network import to_array, to_tensor
from jdsr.models.weights import save_weights
from tests.helpers import random_network


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(1, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_depth_alpha_and_greyness_are_kept(tmp_path, classical, jdsr_command, suffix, dtype, channels):
    samples = noise((9, 7, channels), dtype)
    write_picture(tmp_path / f"in.{suffix}", from_samples(samples))
    status, _ = jdsr_command(
        "upscale", tmp_path / f"in.{suffix}", "-o", tmp_path / f"out.{suffix}", "--model", classical["rgb"]
    )
    result = read_picture(tmp_path / f"out.{suffix}").samples()
    assert (status, result.dtype, result.shape) == (0, dtype, (36, 28, channels))
    planes = [Image.fromarray(samples[..., channel].astype(np.float32)) for channel in range(channels)]
    bicubic = np.dstack([plane.resize((28, 36), Image.Resampling.BICUBIC) for plane in planes])
    assert np.abs(result - bicubic.clip(0, np.iinfo(dtype).max))[8:-8, 8:-8].max() < 0.6


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_the_profile_is_kept_and_the_picture_stands_upright(tmp_path, classical, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif[274] = 6
    stored = Image.fromarray(noise((3, 5, 3))).resize((40, 24), Image.Resampling.BILINEAR)
    stored.save(tmp_path / "in.jpg", exif=exif, icc_profile=profile)
    jdsr.upscale(tmp_path / "in.jpg", tmp_path / f"out.{suffix}", model=classical["rgb"])
    with Image.open(tmp_path / f"out.{suffix}") as result, Image.open(tmp_path / "in.jpg") as source:
        assert result.info["icc_profile"] == profile
        assert 274 not in result.getexif()
        assert np.abs(np.array(result.reduce(4), int) - ImageOps.exif_transpose(source)).mean() < 2


@given(st.integers(1, 6), st.integers(1, 6), st.sampled_from([(), (1,), (2,), (3,), (4,)]))
def test_the_shipped_model_takes_any_size_and_layout(height, width, channels):
    assert jdsr.upscale(noise((height, width, *channels))).shape == (4 * height, 4 * width, *channels)


def test_a_16_bit_ramp_keeps_its_levels(tmp_path):
    ramp = np.tile(np.linspace(30_000, 34_000, 500).astype(np.uint16)[:, None], (4, 1, 3))
    write_picture(tmp_path / "ramp.png", from_samples(ramp))
    jdsr.upscale(tmp_path / "ramp.png", tmp_path / "out.png")
    assert len(np.unique(read_picture(tmp_path / "out.png").pixels[8, :, 1])) > 1000  # 8 bits would leave 16


def test_a_cut_out_gets_no_dark_outline(classical):
    samples = np.zeros((12, 12, 4), np.uint8)
    samples[2:10, 2:10] = (250, 200, 100, 255)
    result = jdsr.upscale(samples, model=classical["rgb"])
    assert (result[result[..., 3] > 0][:, :3] == (250, 200, 100)).all()
    assert (result[16:32, 16:32, 3] == 255).all()


@pytest.mark.parametrize("size", [(1, 1), (12, 16)])
def test_a_luma_model_gives_colour_with_its_own_luma(tmp_path, size):
    network = random_network("lpcn", {"scale": 4, "channels": "luma"}, width=8, skip=True)
    save_weights(tmp_path / "luma.safetensors", network, "jdsr/models/lpcn.py")
    pixels = 0.4 + 0.2 * to_float(noise((*size, 3)))
    result = jdsr.upscale(pixels, model=tmp_path / "luma.safetensors")
    assert (result.dtype, result.shape) == (np.float32, (4 * size[0], 4 * size[1], 3))
    assert np.abs(luma(result) - to_array(network(to_tensor(luma(pixels))))[0]).max() < 1e-5


def test_views_are_taken_and_left_unchanged(classical):
    pixels = to_float(noise((6, 8, 3)))
    flipped = pixels[::-1, :, ::-1]
    flipped.flags.writeable = False
    result = jdsr.upscale(flipped, model=classical["rgb"])
    assert np.allclose(result[::-1, :, ::-1], jdsr.upscale(pixels, model=classical["rgb"]), atol=1e-6)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 8, 8), np.uint8), "shape"),
        (np.zeros((0, 8), np.uint8), "shape"),
        (np.zeros((8, 8), np.int64), "type"),
        (np.full((8, 8), 255.0), "from 0 to 1"),
        (np.full((8, 8), np.nan), "from 0 to 1"),
    ],
)
def test_unclear_arrays_are_refused(classical, array, message):
    with pytest.raises(JdsrError, match=message):
        jdsr.upscale(array, model=classical["rgb"])


@pytest.mark.parametrize(("shape", "message"), [((4, 4, 4), "transparency"), ((1, 17_000, 3), "pixels a side")])
def test_what_jpeg_cannot_hold_is_refused(tmp_path, classical, shape, message):
    with pytest.raises(JdsrError, match=message):
        jdsr.upscale(noise(shape), tmp_path / "out.jpg", model=classical["rgb"])
    assert not list(tmp_path.iterdir())
