"""Sensors as they really are: early clipping, bad sites, shading, unequal greens, fringes and noise below black."""

import io

import numpy as np
import pytest
import rawpy
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import jdsr
from jdsr.camera.bad_sites import find_bad_sites
from jdsr.camera.calibrate import calibrate
from jdsr.camera.fringes import measure_fringe
from jdsr.camera.stated import Stated
from jdsr.errors import JdsrError
from jdsr.files.clipping import clipping_levels
from jdsr.files.read import read_picture
from jdsr.imaging.cfa import cfa_tile, sample_mosaic
from jdsr.imaging.colour import linear_to_srgb
from jdsr.inference.finish import choose_window
from tests.imaging import dng
from tests.imaging.dng import opcode_list, write_dng

GREY = np.full((96, 120, 3), 0.3)
GREY_LEVEL = 255 * linear_to_srgb(0.3)
CHANNELS = np.array([[0, 1], [3, 2]])


@pytest.fixture
def develop(tmp_path, classical):
    """Codes to levels of 255."""

    def run(codes, cfa="RGGB", exposure=0, **options):
        path = write_dng(tmp_path / "a.dng", codes, cfa, black=(512,), **options)
        return jdsr.develop(path, model=classical["xtrans" if cfa == "XTRANS" else "bayer"], exposure=exposure) / 257

    return run


def codes_of(light, cfa="RGGB", noise=0.0, **options):
    grain = np.random.default_rng(0).normal(0, noise, light.shape)
    return dng.expose(dng.camera_light(light) + grain, cfa, (512,), **options)


@pytest.mark.parametrize("cfa", ["RGGB", "XTRANS"])
@pytest.mark.parametrize(("cloud", "noise"), [(4, 0), (4, 0.003), (1.1, 0.003)], ids=["drawn", "all", "green alone"])
def test_highlights_are_white_where_the_sensor_clips_early(tmp_path, develop, cfa, cloud, noise):
    codes = codes_of(np.where(np.arange(96)[:, None, None] < 48, cloud, GREY), cfa, noise, clips_at=12_500)
    codes[80, 80] = 16_000
    assert develop(codes, cfa)[:80].min() >= 254.5
    if cfa == "RGGB":  # LibRaw demosaics no X-Trans picture that is so small
        assert read_picture(tmp_path / "a.dng").pixels[:40].min() / 257 >= 254.5
    assert np.ptp(develop(codes, cfa, exposure=-2)[:80].mean(axis=(0, 1))) < 1.5


def test_a_negative_baseline_exposure_leaves_highlights_white(tmp_path, develop):
    assert develop(codes_of(20 * GREY), tags=[(50730, "2i", 1, (-1, 2))]).min() >= 254.5
    assert read_picture(tmp_path / "a.dng").pixels.min() / 257 >= 254.5


@settings(max_examples=25)
@given(st.floats(0.7, 1), st.floats(0.003, 0.02), st.floats(0, 0.5), st.integers(0, 99))
def test_a_bright_wall_is_not_taken_for_clipping(level, noise, fall, seed):
    wall = level * np.linspace(1 - fall, 1, 200) + np.random.default_rng(seed).normal(0, noise, (200, 200))
    codes = np.minimum(512 + wall * 15_488, 16_000).astype(np.uint16)
    assert (clipping_levels(codes, CHANNELS, 512, 16_000) == 16_000).all()


def test_each_channel_has_its_own_clipping_level():
    levels = np.array([[13_430, 13_367], [13_367, 14_558]])
    codes = np.random.default_rng(0).uniform(2048, 1.1 * np.tile([[13_430, 13_367], [13_367, 9000]], (100, 100)))
    codes = np.minimum(codes, np.tile(levels, (100, 100))).astype(np.uint16)
    codes[0, :2] = 16_383
    assert np.array_equal(clipping_levels(codes, CHANNELS, 2048, 14_558), levels)


def test_colours_above_white_are_kept_until_the_end(develop):
    orange = np.array([2.2, 0.7, 0.25])
    developed = develop(codes_of(np.broadcast_to(orange, GREY.shape)), exposure=-2)
    assert np.abs(developed - 255 * linear_to_srgb(orange / 4)).max() < 0.5


@pytest.mark.parametrize("cfa", ["RGGB", "XTRANS"])
def test_hot_and_dead_sites_that_nothing_names_leave_no_dot(develop, cfa):
    clean = codes_of(GREY, cfa, noise=0.001)
    codes = clean.copy()
    codes[::13, ::17], codes[6::13, 8::17] = 16_000, 0
    assert np.abs(develop(codes, cfa) - develop(clean, cfa)).max() < 4


@pytest.mark.parametrize("cfa", ["RGGB", "XTRANS"])
def test_hot_sites_at_the_edge_or_side_by_side_spoil_no_dark_frame(develop, cfa):
    codes = np.full((96, 120), 512, np.uint16)
    codes[10, 1] = codes[20, 3] = codes[40, 30:44] = 16_000
    assert develop(codes, cfa, tags=[opcode_list(1, (5, "7I", 0, 0, 1, 40, 30, 41, 44))]).max() < 1


def test_stars_are_no_bad_sites():
    random, sky = np.random.default_rng(0), np.zeros((800, 800))
    sky[tuple(random.integers(0, 800, (2, 60)))] = 30
    stars = ndimage.gaussian_filter(sky, 1.4).reshape(200, 4, 200, 4).mean(axis=(1, 3))  # a third of a site
    for noise in (0.0003, 0.02):
        light = (stars + random.normal(0, noise, stars.shape)).astype(np.float32)
        found = find_bad_sites(light, np.array([[0, 1], [1, 2]]))
        assert len(found) <= 2 and (stars[tuple(found.T)] < noise).all()  # the odd outlier of noise, and no star


@pytest.mark.parametrize("opcode", [(4, "2I", 7, 0), (5, "9I", 0, 1, 1, 14, 17, 24, 36, 64, 38)], ids=["value", "list"])
def test_sites_that_an_opcode_names_are_filled_in(develop, opcode):
    codes = codes_of(GREY)
    codes[10, 11] = codes[20:60, 30:32] = 7
    assert np.abs(develop(codes, margins=(4, 6), tags=[opcode_list(1, opcode)]) - GREY_LEVEL).max() < 0.5


@pytest.mark.parametrize("stage", [2, 3])
def test_gain_maps_undo_shading_in_a_cropped_frame(develop, stage):
    grids = np.random.default_rng(0).uniform(1, 2, (4, 5, 3))
    places = np.meshgrid((np.arange(96) + 0.5) / 96 * 3, (np.arange(120) + 0.5) / 120 * 4, indexing="ij")
    shading = np.dstack([ndimage.map_coordinates(grids[..., colour], places, order=1) for colour in range(3)])
    grid = (4, 5, 1 / 3, 1 / 4, 0, 0)
    maps = [(9, "10I4dI60f", 0, 0, 96, 120, 0, 3, 1, 1, *grid, 3, *grids.ravel())]
    if stage == 2:
        sites = [(y, x, grids[..., y + x].ravel()) for y, x in np.ndindex(2, 2)]
        maps = [(9, "10I4dI20f", y, x, 96, 120, 0, 1, 2, 2, *grid, 1, *gains) for y, x, gains in sites]
    tags = [opcode_list(stage, *maps), (50719, "H", 2, (5, 3)), (50720, "H", 2, (100, 90))]
    developed = develop(dng.expose(dng.camera_light(GREY) / shading, black=(512,)), margins=(2, 4), tags=tags)
    assert np.abs(developed - GREY_LEVEL).max() < 0.5


def test_what_is_not_applied_is_named(develop):
    tags = [opcode_list(2, (7, "I", 0), (99, "I", 0)), opcode_list(3, (3, "7d", *[0.5] * 7))]
    with pytest.warns(match="a.dng: not applied: MapTable, opcode 99, DefaultUserCrop, FixVignetteRadial; a raw ed"):
        develop(codes_of(GREY), tags=[*tags, (51125, "2I", 4, (0, 1, 1, 4, 1, 1, 3, 4))])


@pytest.mark.parametrize(("pitch", "points", "gain"), [(0, 1, 2), (1, 0, 2), (1, 1, np.nan), (1, 1, 1e38)])
def test_a_gain_map_of_nonsense_is_damage(develop, pitch, points, gain):
    gain_map = (9, "10I4dIf", 0, 0, 96, 120, 0, 1, pitch, 1, points, 1, 1, 1, 0, 0, 1, gain)
    with pytest.raises(JdsrError, match=r"a\.dng: damaged"):
        develop(codes_of(GREY), tags=[opcode_list(2, gain_map)])


def test_a_colour_matrix_of_nonsense_is_damage(tmp_path, classical):
    with tifffile.TiffFile(path := dng.write_chart(tmp_path / "a.dng", (48, 64)), mode="r+") as file:
        file.pages.first.tags[50721].overwrite([1, 1] * 9)
    with pytest.raises(JdsrError, match=r"a\.dng: damaged"):
        jdsr.develop(path, model=classical["bayer"])


def test_a_damaged_tag_costs_no_other(tmp_path, classical):
    tags = [(50719, "H", 2, (8, 4)), (50720, "H", 2, (100, 80)), (50730, "2i", 1, (10**6, 1))]
    path = write_dng(tmp_path / "a.dng", codes_of(GREY), black=(512,), tags=tags)
    with tifffile.TiffFile(path) as file:
        at = file.pages.first.tags["XResolution"].offset + 8
    path.write_bytes(path.read_bytes()[:at] + b"\xff" * 4 + path.read_bytes()[at + 4 :])
    developed = jdsr.develop(path, model=classical["bayer"], scale=1)
    assert developed.shape == (80, 100, 3) and np.abs(developed / 257 - GREY_LEVEL).max() < 1


def test_black_levels_of_rows_and_columns_are_subtracted(develop):
    rows, columns = np.arange(96) % 5 * 20, np.arange(120) % 7 * 10
    tags = [
        (tag, "2i", len(d), [n for each in d.tolist() for n in (each, 1)])
        for tag, d in ((50716, rows), (50715, columns))
    ]
    developed = develop((codes_of(GREY / 10) + rows[:, None] + columns).astype(np.uint16), tags=tags)
    assert np.abs(developed - 255 * linear_to_srgb(0.03)).max() < 0.5


def test_unequal_greens_leave_no_grid(develop):
    codes = codes_of(GREY)
    codes[::2, 1::2] = 512 + (codes[::2, 1::2] - 512) * 1.05
    assert develop(codes).std(axis=(0, 1)).max() < 0.1


def test_the_cameras_frame_and_baseline_exposure_hold_in_both_readers(tmp_path, develop):
    codes = np.random.default_rng(0).integers(0, dng.WHITE, (96, 120)).astype(np.uint16)
    codes[5:85, 9:109] = codes_of(GREY / 4)[5:85, 9:109]
    tags = [(50719, "H", 2, (9, 5)), (50720, "H", 2, (100, 80)), (50730, "2i", 1, (2, 1))]
    developed = develop(codes, margins=(3, 2), orientation=6, tags=tags)
    shared = read_picture(tmp_path / "a.dng").pixels / 257
    assert (developed.shape, shared.shape) == ((200, 160, 3), (100, 80, 3))
    assert max(np.abs(pixels - GREY_LEVEL).max() for pixels in (developed, shared[4:-4, 4:-4])) < 1


@pytest.mark.parametrize("sees_below_black", [False, True])
def test_no_model_gets_noise_clipped_at_black(sees_below_black):
    light = np.random.default_rng(0).normal(0, 0.01, (300, 300)).astype(np.float32)
    window = choose_window(light, sees_below_black, 1)
    below = (window.encode(light).numpy() < 0).mean()
    assert below == pytest.approx(0.5 if sees_below_black else 0, abs=0.01)


def test_the_deep_shadows_of_floats_are_kept(tmp_path):
    light = np.where(np.arange(96)[:, None, None] < 24, 0.9, GREY / 1024)
    samples = sample_mosaic(dng.camera_light(light), cfa_tile("RGGB"))[..., 0].astype(np.float32)
    path = write_dng(tmp_path / "a.dng", samples, black=(0,))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[50717].overwrite(1)
    assert np.abs(jdsr.develop(path, exposure=10)[120:].mean(axis=(0, 1)) / 257 - GREY_LEVEL).max() < 2


@pytest.mark.parametrize("width", [0, 1.5])
def test_wide_fringes_are_measured_and_undone(width):
    scene = 0.3 + ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 0.5, (600, 600)), 2)
    places = np.mgrid[:600, :600] - 299.5
    zooms = 1 + np.array([width, 0, -width]) / np.hypot(300, 300)
    seen = np.dstack([ndimage.map_coordinates(scene, places / zoom + 299.5, mode="nearest") for zoom in zooms])
    mosaic = Stated("GRBG", "linear", [0], 1, (1, 1, 1)).mosaic("", sample_mosaic(seen, cfa_tile("GRBG")))
    fringe = measure_fringe(mosaic.samples.astype(np.float32), mosaic.tile, 0)
    assert sum(fringe) == pytest.approx(width, rel=0.1) if width else fringe is None
    errors = [np.abs(light - scene)[8:-8, 8:-8].mean() for light in (mosaic.samples, calibrate(mosaic))]
    assert errors[1] < 0.15 * errors[0] + 2e-4


def test_a_real_raw_has_the_cameras_frame_and_brightness(real_data, classical):
    developed = jdsr.develop(real_data / "cameras/canon_30d.CR2", model=classical["bayer"], scale=1, look="camera")
    with rawpy.imread(str(real_data / "cameras/canon_30d.CR2")) as raw:
        theirs = Image.open(io.BytesIO(raw.extract_thumb().data))
        differences = dng.patch_colours(developed, 6, 8) - dng.patch_colours(np.asarray(theirs), 6, 8)
    assert developed.shape == (2336, 3504, 3)
    assert abs(differences.mean()) < 2 and np.abs(differences).mean() < 4
