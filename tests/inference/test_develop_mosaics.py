import re

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jdsr
from jdsr.camera.mosaic import Stated, ToSrgb
from jdsr.errors import JdsrError
from jdsr.imaging.cfa import BAYER_PHASES, cfa_tile, sample_mosaic
from jdsr.imaging.colour import linear_to_srgb, quantise, srgb_to_linear, to_float, to_uint8
from jdsr.inference.develop import default_model
from jdsr.inference.restorer import Restorer
from jdsr.models.classical import Interpolate
from jdsr.models.network import to_array, to_tensor
from jdsr.project.resolve import resolve_model
from jdsr.task import Task
from tests.imaging import dng

LINEAR = ["--encoding", "linear", "--white-balance", *(1 / dng.NEUTRAL)]


@pytest.mark.parametrize("cfa", BAYER_PHASES)
def test_one_model_serves_every_phase_without_moving_a_pixel(classical, cfa):
    mosaic = np.random.default_rng(0).random((40, 800, 1), np.float32)  # wider than one tile
    native = to_array(Interpolate(Task(scale=2, cfa=cfa))(to_tensor(mosaic)))[0].clip(0, 1)
    developed = jdsr.develop(mosaic, cfa=cfa, encoding="srgb", model=classical["bayer"])
    assert np.abs(developed - native)[8:-8, 8:-8].max() < 1e-5


@given(st.integers(2, 9), st.integers(2, 9), st.sampled_from(BAYER_PHASES))
def test_any_size_keeps_a_flat_colour(classical, height, width, cfa):
    colour = np.array([200, 90, 40], np.uint8)
    mosaic = to_uint8(sample_mosaic(np.broadcast_to(to_float(colour), (height, width, 3)), cfa_tile(cfa)))
    developed = jdsr.develop(mosaic[..., 0], cfa=cfa.lower(), model=classical["bayer"])
    assert developed.shape == (2 * height, 2 * width, 3)
    assert (developed == colour).all()


def test_an_8_bit_mosaic_gives_just_what_the_clean_network_does(tmp_path, jdsr_command):
    mosaic = np.random.default_rng(0).integers(0, 256, (30, 40), np.uint8)
    Image.fromarray(mosaic).save(tmp_path / "mosaic.png")
    assert jdsr_command("develop", tmp_path / "mosaic.png", "--cfa", "RGGB", "-o", tmp_path / "out.png")[0] == 0
    # In the command's own memory layout: another picks other kernels, whose last bit can tip a rounding.
    expected = to_array(Restorer(resolve_model("joint"))(torch.from_numpy(to_float(mosaic))[None, None]))[0]
    assert np.array_equal(Image.open(tmp_path / "out.png"), to_uint8(expected))


def test_sensor_data_gets_the_camera_model():
    dump = Stated("RGGB", "linear", [0], 1023, (2, 1, 2))
    assert [default_model(stated) for stated in (Stated(), dump, Stated("RGGB"))] == ["camera", "camera", "joint"]


@pytest.mark.parametrize("bits", [14, 16])
def test_a_linear_dump_is_developed_by_its_stated_levels(tmp_path, classical, jdsr_command, bits):
    codes = dng.expose(dng.chart_light(96, 128) * dng.NEUTRAL, "GBRG")
    tifffile.imwrite(tmp_path / "dump.tif", codes, bitspersample=bits)
    levels = ["--black", *dng.BLACK, "--white", dng.WHITE, "--model", classical["bayer"]]
    status, _ = jdsr_command(
        "develop", tmp_path / "dump.tif", "-o", tmp_path / "o.tif", "--cfa", "GBRG", *LINEAR, *levels
    )
    assert status == 0
    assert np.abs(dng.patch_colours(tifffile.imread(tmp_path / "o.tif")) - dng.CHART).max() <= 1


def test_a_deep_srgb_mosaic_keeps_its_depth(classical):
    ramp = np.tile(np.linspace(20_000, 22_000, 1000).astype(np.uint16), (8, 1))
    developed = jdsr.develop(ramp, cfa="RGGB", encoding="srgb", model=classical["bayer"])
    assert np.abs(developed[::2, ::2].astype(int) - ramp[..., None]).max() <= 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "not a camera raw; .* add --cfa"),
        (["--cfa", "RGGB"], "may be a linear sensor dump; add --encoding srgb"),
        (["--cfa", "RGGX"], "not a colour filter array"),
        (["--cfa", "XTRANS", "--encoding", "srgb"], "its pattern is X-Trans"),
        (["--cfa", "RGGB", *LINEAR], "never guessed; add --black and --white"),
        (["--cfa", "RGGB", "--white", 1023], "add --encoding linear"),
        (["--cfa", "RGGB", *LINEAR, "--black", 64, "--white", 64], "not above the black level"),
        (["--cfa", "RGGB", *LINEAR, "--black", 1, 2, "--white", 64], "each of the 4 sites"),
        (["--white-balance", 1, 0, 1], "three gains above 0"),
        (["--encoding", "srgb"], "add --cfa"),
        (["--exposure", "nan"], "give stops"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, classical, jdsr_command, options, message):
    tifffile.imwrite(tmp_path / "deep.tif", np.full((12, 12), 500, np.uint16))
    arguments = [tmp_path / "deep.tif", "-o", tmp_path / "out.png", "--model", classical["bayer"], *options]
    status, messages = jdsr_command("develop", *arguments)
    assert status == 1
    assert re.search(message, messages)
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize(
    ("pixels", "message"),
    [(np.arange(48, dtype=np.uint8).reshape(4, 4, 3), "a colour picture"), (np.zeros((1, 9), np.uint8), "2x2")],
)
def test_what_is_no_mosaic_is_refused(classical, pixels, message):
    with pytest.raises(JdsrError, match=message):
        jdsr.develop(pixels, cfa="RGGB", model=classical["bayer"])


def test_the_tables_follow_the_formulas():
    matrix = np.array([[1.8, -0.9, 0.1], [-0.2, 1.7, -0.5], [0, -0.5, 1.5]])
    planes = np.random.default_rng(0).uniform(-0.1, 1.1, (3, 70, 50)).astype(np.float32)
    light = srgb_to_linear(planes.clip(0, 1).astype(float).transpose(1, 2, 0)) @ matrix.T
    exact = quantise(linear_to_srgb(light.clip(0, 1)), np.uint16)
    difference = np.abs(ToSrgb(matrix, np.dtype(np.uint16))(planes).astype(int) - exact)
    assert difference.mean() < 1
    assert difference.max() < 32  # an eighth of an 8-bit step, where the matrix cancels bright colours to near black
