"""Our linear DNGs, as LibRaw and other readers see them."""

import io
import shutil
import struct
import subprocess

import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

import jdsr
from jdsr.errors import JdsrError
from jdsr.files.read import read_picture
from tests.imaging import dng
from tests.imaging.dng import CHART, opcode_list, patch_colours, write_chart, write_dng
from tests.inference.test_develop_raws import libraw


@pytest.fixture
def to_dng(tmp_path, classical):
    def run(source, **options):
        jdsr.develop(source, tmp_path / "out.dng", model=classical["bayer"], overwrite=True, **options)
        return tmp_path / "out.dng"

    return run


def stored(path):
    with tifffile.TiffFile(path) as file:
        page = file.pages.first.pages[0]
        return page.asarray(), {tag.name: tag.value for tag in (*file.pages.first.tags, *page.tags)}


@pytest.mark.parametrize(("orientation", "scale"), [(1, 2), (6, 1), (5, 2)])
def test_libraw_makes_of_it_what_it_makes_of_the_original(tmp_path, classical, orientation, scale):
    source = write_chart(tmp_path / "a.dng", (150, 300), "GBRG", (512,), orientation=orientation)
    codes = jdsr.develop(source, tmp_path / "out.dng", model=classical["bayer"], scale=scale)
    ours, theirs, grid = libraw(tmp_path / "out.dng"), libraw(source), (3, 4) if orientation < 5 else (4, 3)
    assert ours.shape == codes.shape == (scale * theirs.shape[0], scale * theirs.shape[1], 3)
    assert np.abs(patch_colours(ours, *grid) - patch_colours(theirs, *grid)).max() <= 1
    with rawpy.imread(str(tmp_path / "out.dng")) as raw:
        preview = np.asarray(Image.open(io.BytesIO(raw.extract_thumb().data)))
    assert np.abs(patch_colours(preview) - CHART).max() <= 3
    assert (tmp_path / "out.dng").stat().st_size < codes.nbytes


@pytest.mark.parametrize("size", [(24, 24), (32, 32), (32, 40), (64, 1030), (1100, 30)])
def test_libraw_reads_the_very_codes_however_they_are_tiled(tmp_path, classical, size):
    mosaic = np.random.default_rng(0).integers(0, 1000, size).astype(np.uint16)
    levels = {"cfa": "RGGB", "encoding": "linear", "black": 0, "white": 1023, "white_balance": (2, 1, 2)}
    codes = jdsr.develop(mosaic, tmp_path / "out.dng", model=classical["bayer"], scale=1, **levels)
    with rawpy.imread(str(tmp_path / "out.dng")) as raw:
        assert np.array_equal(raw.raw_image[..., :3], codes)


def test_highlights_and_colours_outside_srgb_are_kept(tmp_path, to_dng):
    light = np.linspace([(2.2, 0.7, 0.25), (0, 0.4, 0)], [(1.2, 0.7, 0.25), (-0.1, 0.4, -0.05)], 200, axis=1)
    camera = dng.camera_light(light.repeat(24, axis=0))
    codes, _ = stored(to_dng(write_dng(tmp_path / "a.dng", dng.expose(camera)), scale=1))
    assert np.abs(codes / 65535 - camera)[[10, 38], 4:-4].max() < 1e-3


def test_a_gain_map_clips_nothing_and_exposure_is_left_to_the_editor(tmp_path, to_dng):
    tags = [opcode_list(2, (9, "10I4dIf", 0, 0, 48, 64, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 4)), (50730, "2i", 1, (-3, 1))]
    source = write_dng(tmp_path / "a.dng", dng.expose(dng.camera_light(np.full((48, 64, 3), 0.8))), tags=tags)
    codes, tags = stored(to_dng(source, exposure=0.5))
    light = codes / 65535 * 2 ** np.divide(*tags["BaselineExposure"]) / dng.NEUTRAL
    assert np.abs(light - 0.8 * 4 * 2**-2.5).max() < 2e-3


def test_lens_corrections_are_handed_on_for_the_cropped_frame(tmp_path, to_dng):
    warp, vignette = (1, 0.1, -0.05, 0.02, 0.003, 0.001, 0.45, 0.55), (0.3, 0.2, 0.1, 0.05, 0.02, 0.45, 0.55)
    tags = [
        opcode_list(3, (1, "I8d", 1, *warp), (3, "7d", *vignette)),
        (50719, "H", 2, (8, 4)),
        (50720, "H", 2, (48, 40)),
    ]
    listed = stored(to_dng(write_chart(tmp_path / "a.dng", (48, 64), tags=tags), scale=1))[1]["OpcodeList3"]

    def corrected(place, size, warp, vignette):
        """The DNG specification's formulas: where a pixel comes from, and its gain."""
        centre = np.array(warp[-2:]) * size
        reach = np.hypot(*np.maximum(centre, size - centre))
        x, y = (place - centre) / reach
        square, (first, second) = x * x + y * y, warp[4:6]
        tangential = [
            first * 2 * x * y + second * (square + 2 * x * x),
            second * 2 * x * y + first * (square + 2 * y * y),
        ]
        source = np.polyval(warp[3::-1], square) * np.array([x, y]) + tangential
        return (*(centre + reach * source - place), np.polyval([*vignette[4::-1], 1], square))

    ours = struct.unpack_from(">8d", listed, 24), struct.unpack_from(">7d", listed, 104)
    assert corrected(np.array([2, 3]), (48, 40), *ours) == pytest.approx(
        corrected(np.array([10, 7]), (64, 48), warp, vignette)
    )


@pytest.mark.parametrize("order", "<>")
def test_the_shot_the_lens_and_the_place_are_kept_but_a_finished_picture_has_no_place(tmp_path, to_dng, order):
    exif = {Base.LensModel: "Zoom é".encode(), Base.ExposureBiasValue: -0.5, Base.MakerNote: b"private"}
    exif |= dict.fromkeys((Base.BodySerialNumber, Base.LensSerialNumber, Base.CameraOwnerName), "private")
    place = {GPS.GPSVersionID: b"\2\3\0\0", GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48.0, 12.0, 30.5)}
    source = dng.add_tags(write_chart(tmp_path / "a.dng", (48, 64)), {IFD.Exif: exif, IFD.GPSInfo: place}, order)
    _, tags = stored(to_dng(source))
    assert (tags["Model"], tags["GPSTag"]["GPSLatitude"]) == ("Model One", (48, 1, 12, 1, 61, 2))
    assert (tags["ExifTag"]["LensModel"], tags["ExifTag"]["ExposureBiasValue"]) == ("Zoom é".encode(), -0.5)
    assert tags["ExifTag"]["ExposureTime"] == (1, 250) and b"private" not in (tmp_path / "out.dng").read_bytes()
    jdsr.develop(source, tmp_path / "out.jpg")
    assert IFD.GPSInfo not in Image.open(tmp_path / "out.jpg").getexif()


@pytest.mark.parametrize("keep", [False, True])
def test_an_upscaled_raw_has_its_place_on_request(tmp_path, classical, keep):
    place = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48.0, 12.0, 30.5), GPS.GPSAltitudeRef: b"\1"}
    source = dng.add_tags(write_chart(tmp_path / "a.dng", (48, 64)), {IFD.GPSInfo: place})
    jdsr.upscale(source, tmp_path / "out.jpg", model=classical["rgb"], keep_position=keep)
    assert read_picture(tmp_path / "out.jpg").shot.get(IFD.GPSInfo) == (place if keep else None)


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_finds_no_fault(tmp_path, to_dng):
    command = ["exiftool", "-validate", "-warning", "-a", "-s3", to_dng(write_chart(tmp_path / "a.dng", (48, 64)))]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "OK\n"


def test_a_raw_that_is_no_dng_keeps_its_colours(real_data, to_dng):
    source = real_data / "raw/RAW_KODAK_DC50_é.KDC"
    difference = patch_colours(libraw(to_dng(source, scale=1)), 12, 16) - patch_colours(libraw(source), 12, 16)
    assert np.median(np.abs(difference)) < 1


def test_what_a_dng_cannot_hold_is_refused(tmp_path, to_dng):
    with pytest.raises(JdsrError, match="an sRGB mosaic"):
        to_dng(np.zeros((8, 8), np.uint8), cfa="RGGB")
    with pytest.raises(JdsrError, match="leave out --look"):
        to_dng(write_chart(tmp_path / "a.dng", (48, 64)), look="camera")
    with pytest.raises(JdsrError, match="too large for a DNG"):
        to_dng(
            np.zeros((2, 33_000), np.uint8), cfa="RGGB", encoding="linear", black=0, white=9, white_balance=(1, 1, 1)
        )
