import re

import numpy as np
import pytest
import rawpy
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jdsr
from jdsr.camera.stated import Stated
from jdsr.errors import JdsrError
from jdsr.files.read import read_picture
from jdsr.imaging.cfa import BAYER_PHASES, cfa_tile, sample_mosaic
from jdsr.imaging.colour import linear_to_srgb, quantise, srgb_to_linear, to_float, to_uint8
from jdsr.inference.develop import default_model
from jdsr.inference.finish import Finish, Window, srgb_codes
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
    linear = [Stated(cfa, "linear", [0], 1023, (2, 1, 2)) for cfa in ("GRBG", "XTRANS")]
    mosaics = [stated.mosaic("", np.zeros((6, 6, 1), np.uint8)) for stated in (*linear, Stated("RGGB"))]
    assert [default_model(mosaic) for mosaic in mosaics] == ["camera", "camera_xtrans", "joint"]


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
        (["--denoise", 2], "give from 0"),
        (["--scale", 3], "cannot give 3; use 1 or 2"),
        (["--matrix", *range(9)], "each must sum to 1"),
        (["--size", "12x12"], "add --cfa PATTERN and --encoding"),
        (["--size", "12"], "give WIDTHxHEIGHT"),
        (["--packing", "raw10"], "add --size"),
        (["--cfa", "RGGB", *LINEAR, "--black", 0, "--white", 200], "far above --white 200"),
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
    light = (srgb_to_linear(planes.astype(float).transpose(1, 2, 0)) * 1.3 - 0.1) @ matrix.T
    finish = Finish(Window(-0.1, 1.2), 1, matrix, srgb_codes(np.dtype(np.uint16), None))
    exact = quantise(linear_to_srgb(light.clip(0, 1)), np.uint16)
    difference = np.abs(finish(torch.from_numpy(planes)[None]).astype(int) - exact)
    assert difference.mean() < 1
    assert difference.max() < 64  # a quarter of an 8-bit step, where the matrix cancels bright colours to near black


def pack(codes, bits):
    """MIPI CSI-2's packing, spelled out in binary digits."""
    group, low = 8 // (bits - 8), bits - 8
    rows = []
    for row in codes.reshape(len(codes), -1, group).tolist():
        rows.append([])
        for samples in row:
            digits = [f"{sample:0{bits}b}" for sample in samples]
            rows[-1] += [int(each[:8], 2) for each in digits] + [int("".join(d[-low:] for d in digits[::-1]), 2)]
    return np.array(rows, np.uint8)


DUMP = np.random.default_rng(0).integers(0, 1024, (10, 12)).astype(np.uint16)
DUMP_LEVELS = {"cfa": "BGGR", "encoding": "linear", "black": 64, "white": 1023, "white_balance": (2, 1, 1.5)}


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("packing", [None, "u16be", "raw10", "raw12"])
def test_a_headerless_dump_is_developed_as_its_array(tmp_path, classical, packing, padding):
    rows = (
        pack(DUMP, int(packing[3:])) if "raw" in str(packing) else DUMP.astype(">u2" if packing else "<u2").view("u1")
    )
    (path := tmp_path / "dump.raw").write_bytes(np.pad(rows, [(0, 0), (0, padding)], constant_values=255).tobytes())
    options, stride = DUMP_LEVELS | {"model": classical["bayer"]}, rows.shape[1] + padding
    if padding:
        with pytest.raises(JdsrError, match=f"dump.raw: has {10 * stride} bytes, .* give --stride {stride}"):
            jdsr.develop(path, size=(12, 10), packing=packing, **options)
    developed = jdsr.develop(path, size=(12, 10), packing=packing, stride=stride if padding else None, **options)
    assert np.array_equal(developed, jdsr.develop(DUMP, **options))


def test_folders_of_npy_and_pgm_files_are_read_in_their_own_codes(tmp_path, classical, jdsr_command):
    np.save(tmp_path / "a.npy", DUMP.astype(np.int64))
    (tmp_path / "b.pgm").write_bytes(b"P5\n# sensor\n12 10\n1023\n" + DUMP.astype(">u2").tobytes())
    (tmp_path / "c.pgm").write_text("P2 12 10 1023 " + " ".join(map(str, DUMP.ravel())))
    levels = ["--cfa", "BGGR", "--encoding", "linear", "--black", 64, "--white", 1023, "--white-balance", 2, 1, 1.5]
    arguments = [tmp_path, "-o", tmp_path / "out", "--format", "tif", "--model", classical["bayer"], *levels]
    assert jdsr_command("develop", *arguments)[0] == 0
    expected = jdsr.develop(DUMP, model=classical["bayer"], **DUMP_LEVELS)
    assert all(np.array_equal(tifffile.imread(tmp_path / "out" / f"{name}.tif"), expected) for name in "abc")


@pytest.mark.parametrize("options", [{}, DUMP_LEVELS])
def test_no_camera_is_guessed_from_a_files_size(tmp_path, classical, options):
    (path := tmp_path / "dump.raw").write_bytes(np.full((512, 768), 600, "<u2").tobytes())
    assert rawpy.imread(str(path)).sizes.width == 1024  # LibRaw's guess
    with pytest.raises(JdsrError, match=r"dump\.raw: no header .* --size WIDTHxHEIGHT"):
        jdsr.develop(path, model=classical["bayer"], **options)
    with pytest.raises(JdsrError, match="no header"):
        read_picture(path)


def test_a_matrix_gives_a_dump_its_true_colours_in_a_dng_too(tmp_path, classical):
    codes = dng.expose(dng.camera_light(dng.chart_light(96, 128)))
    matrix = np.linalg.inv(dng.camera_light(np.eye(3)).T / dng.NEUTRAL[:, None])
    levels = {"black": dng.BLACK, "white": dng.WHITE, "white_balance": 1 / dng.NEUTRAL, "matrix": matrix}
    options = {"cfa": "RGGB", "encoding": "linear", "model": classical["bayer"], **levels}
    jdsr.develop(codes, tmp_path / "out.dng", **options)
    for pixels in (jdsr.develop(codes, **options), read_picture(tmp_path / "out.dng").pixels):
        assert np.abs(dng.patch_colours(pixels) - dng.CHART).max() <= 1


@pytest.mark.parametrize("name", ["a.tif", "a.pgm"])
def test_further_frames_of_a_mosaic_are_named(tmp_path, classical, jdsr_command, name):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 8, 8), np.uint8))
    (tmp_path / "a.pgm").write_bytes((b"P5 8 8 255\n" + bytes(64)) * 2)
    options = "--cfa", "RGGB", "--model", classical["bayer"]
    status, messages = jdsr_command("develop", tmp_path / name, "-o", tmp_path / "out.png", *options)
    assert (status, f"{name}: holds several frames" in messages) == (0, True)
