import io
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

import jdsr
from jdsr.errors import JdsrError
from jdsr.files.picture import from_samples
from jdsr.files.read import read_picture
from jdsr.files.write import made_by, srgb_profile, write_picture
from jdsr.imaging.colour import luma, srgb_to_linear, to_float
from jdsr.imaging.resize import resize
from jdsr.inference.restorer import assemble, restore_tiles
from jdsr.inference.sizes import Size, resampled
from jdsr.models.network import Geometry, to_array, to_tensor
from jdsr.models.weights import save_weights
from tests.datasets.helpers import scene
from tests.files import spaces
from tests.files.test_exif import EXIF, MAIN, SHOT
from tests.helpers import random_network
from tests.imaging.dng import write_chart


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


def test_a_masked_array_hides_nothing(classical):
    values = np.full((8, 8), 0.5)
    assert type(jdsr.upscale(np.ma.array(values), model=classical["rgb"])) is np.ndarray
    values[2, 2] = np.nan
    with pytest.raises(JdsrError, match="masked"):
        jdsr.upscale(np.ma.masked_invalid(values), model=classical["rgb"])


def lanczos(pixels, height, width):
    planes = (
        Image.fromarray(plane).resize((width, height), Image.Resampling.LANCZOS) for plane in pixels.transpose(2, 0, 1)
    )
    return np.dstack(list(planes))


@pytest.mark.parametrize(
    ("size", "model", "shape"),
    [
        ({}, "photo", (96, 128)),
        ({"scale": 2}, "photo_x2", (48, 64)),
        ({"scale": 3}, "photo", (72, 96)),
        ({"width": 50}, "photo_x2", (38, 50)),
        ({"width": 64}, "photo_x2", (48, 64)),
        ({"width": 65}, "photo", (49, 65)),
        ({"scale": 2, "model": "x4"}, "x4", (48, 64)),
    ],
)
def test_a_size_takes_the_smallest_model_that_reaches_it(size, model, shape):
    pixels = to_float(scene(0, 24, 32))
    result = jdsr.upscale(pixels, **size)
    assert result.shape == (*shape, 3)
    assert np.abs(result - lanczos(jdsr.upscale(pixels, model=model), *shape).clip(0, 1))[4:-4, 4:-4].max() < 1e-4


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 150), st.integers(1, 40), st.sampled_from([1, 3]))
def test_resampling_tiles_equals_resampling_the_whole(height, width, wanted, tile, channels):
    pixels, size = to_float(noise((height, width, channels))), Size(width=wanted).of(height, width, 4)
    pieces = restore_tiles(lambda window: window, to_tensor(pixels), Geometry(1, 0), 1, max(tile, width // 4))
    result = assemble(resampled(pieces, (height, width), size), (1, channels, *size))
    assert np.abs(to_array(result)[0] - resize(pixels, *size, "lanczos")).max() < 1e-5


def test_past_the_models_scale_lanczos_adds_the_rest_and_the_command_says_so(tmp_path, jdsr_command):
    samples = noise((6, 8, 4)) | np.array([0, 0, 0, 255], np.uint8)
    write_picture(tmp_path / "in.png", from_samples(samples))
    for options, width in ((["--width", 40], 40), (["--scale", 3, "--model", "photo_x2"], 24)):
        status, messages = jdsr_command("upscale", tmp_path / "in.png", "-o", tmp_path / f"{width}.png", *options)
        result = read_picture(tmp_path / f"{width}.png")
        assert (status, result.alpha.shape, result.alpha.min()) == (0, (width * 3 // 4, width), 255)
        assert "in.png: the model enlarges" in messages
    with pytest.warns(UserWarning, match="Lanczos adds the rest of 5"):
        jdsr.upscale(samples, width=40)


@pytest.mark.parametrize("size", [{"scale": 5}, {"scale": 2.5}, {"width": 0}, {"width": 9.5}, {"scale": 2, "width": 9}])
def test_an_unclear_size_is_refused(size):
    with pytest.raises(JdsrError, match=next(iter(size))):
        jdsr.upscale(noise((4, 4)), **size)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_the_shot_is_kept_and_its_position_only_on_request(tmp_path, classical, jdsr_command, suffix):
    write_picture(source := tmp_path / "in.jpg", from_samples(noise((6, 8, 3))), SHOT)
    jdsr.upscale(source, tmp_path / f"shared.{suffix}", model=classical["rgb"])
    jdsr_command("upscale", source, "-o", tmp_path / f"own.{suffix}", "--model", classical["rgb"], "--keep-position")
    assert read_picture(tmp_path / f"shared.{suffix}").shot == MAIN | EXIF
    assert read_picture(tmp_path / f"own.{suffix}").shot == SHOT
    assert made_by(tmp_path / f"own.{suffix}") == "jdsr upscale"


@pytest.mark.filterwarnings("ignore:.*is HDR")
@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
@pytest.mark.parametrize("name", spaces.WRITERS)
def test_a_result_looks_as_its_source_to_a_colour_managed_viewer(tmp_path, classical, name, suffix):
    spaces.WRITERS[name](tmp_path / name)
    jdsr.upscale(tmp_path / name, path := tmp_path / f"out.{suffix}", model=classical["rgb"], scale=2)
    with Image.open(path) as result:
        icc = io.BytesIO(result.info.get("icc_profile") or srgb_profile())
        shown = np.array(ImageCms.profileToProfile(result, icc, ImageCms.createProfile("sRGB")), int)
    # Pillow first cuts 16 bits to 8, which costs wide, linear and HDR values a few levels.
    assert np.abs(shown[16::32, 16::32] - spaces.LOOK[::16, ::16]).max() <= (7 if "hdr" in name else 5)
    assert bool(read_picture(path).hdr) == ((name, suffix) == ("hdr.avif", "png"))


def test_a_linear_picture_is_restored_as_its_srgb_twin(tmp_path):
    encoded = to_float(scene(0, 24, 32))
    write_picture(tmp_path / "a.tif", from_samples(srgb_to_linear(encoded), spaces.profile(spaces.SRGB, 1.0)))
    assert np.abs(to_float(jdsr.upscale(tmp_path / "a.tif")) - srgb_to_linear(jdsr.upscale(encoded))).max() < 1e-3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_works_after_its_parent_has(tmp_path):
    code = """if True:
        import rawpy  # before torch, so that LibRaw uses its own OpenMP
        import multiprocessing, sys, numpy, torch, jdsr
        torch.set_num_threads(2)
        pixels = numpy.random.default_rng(0).random((96, 96, 3))
        first, raw = jdsr.upscale(pixels), jdsr.develop(sys.argv[1])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert abs(pool.apply_async(jdsr.upscale, [pixels]).get(60) - first).max() < 1e-5
            assert abs(pool.apply_async(jdsr.develop, [sys.argv[1]]).get(60) / 257 - raw / 257).max() < 0.1
        assert torch.get_num_threads() == 2"""
    raw = write_chart(tmp_path / "a.dng", (48, 64))
    subprocess.run([sys.executable, "-c", code, raw], check=True, env=os.environ | {"OMP_NUM_THREADS": "2"})
