import io
import struct

import numpy as np
import pytest
import rawpy
import tifffile
from PIL import ExifTags, Image, ImageCms

import jdsr
from jdsr.errors import JdsrError
from jdsr.files.read import read_picture
from jdsr.imaging.cfa import BAYER_PHASES
from jdsr.imaging.colour import linear_to_srgb, srgb_to_linear, to_float, to_uint8
from tests.imaging import dng
from tests.imaging.dng import BLOWN, CHART, GREYS, patch_colours, write_chart, write_dng


def libraw(path):
    with rawpy.imread(str(path)) as raw:
        return raw.postprocess(
            use_camera_wb=True, no_auto_bright=True, adjust_maximum_thr=0, gamma=(2.4, 12.92), output_bps=16
        )


def assert_like_libraw(developed, path, grid=(3, 4)):
    reference = libraw(path)
    assert developed.shape == (2 * reference.shape[0], 2 * reference.shape[1], 3)
    assert np.abs(patch_colours(developed, *grid) - patch_colours(reference, *grid)).max() <= 3


@pytest.mark.parametrize("cfa", BAYER_PHASES)
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(1, 0), (6, 1), (3, 2), (8, 3)])
def test_the_shipped_model_gives_libraws_colours_and_the_true_ones(tmp_path, cfa, orientation, quarter_turns):
    developed = jdsr.develop(write_chart(tmp_path / "chart.dng", cfa=cfa, orientation=orientation, margins=(3, 5)))
    # LibRaw misplaces black levels after an odd margin, so it gets the same sites behind even ones.
    twin = write_dng(
        tmp_path / "twin.dng",
        dng.expose(dng.camera_light(dng.chart_light(145, 193)), cfa)[1:, 1:],
        cfa[::-1],
        dng.BLACK[::-1],
        margins=(4, 6),
        orientation=orientation,
    )
    assert_like_libraw(developed, twin, (4, 3) if quarter_turns % 2 else (3, 4))
    colours = patch_colours(np.rot90(developed, quarter_turns))
    assert np.abs(colours - CHART).max() <= 3
    assert np.ptp(colours[GREYS], axis=1).max() <= 2
    assert colours[BLOWN].min() >= 253


@pytest.mark.parametrize("margins", [(0, 0), (2, 4), (3, 4), (2, 5), (3, 5)])
@pytest.mark.parametrize("cfa", BAYER_PHASES)
def test_black_levels_start_at_the_active_area(tmp_path, classical, cfa, margins):
    path = write_chart(tmp_path / "chart.dng", cfa=cfa, margins=margins, black=(256, 700, 1100, 1500))
    assert np.abs(patch_colours(jdsr.develop(path, model=classical["bayer"])) - CHART).max() <= 1
    errors = np.abs(patch_colours(read_picture(path).pixels) - CHART)
    errors[BLOWN] = 0  # in LibRaw's development, a site with a higher black level never reaches white
    assert errors.max() <= 1


@pytest.mark.parametrize(("repeat", "sites"), [((2, 2), [0, 1, 2, 3]), ((2, 1), [0, 0, 1, 1]), ((1, 2), [0, 1, 0, 1])])
def test_black_levels_may_be_fractions_behind_a_preview_as_adobe_writes_them(tmp_path, classical, repeat, sites):
    levels = np.array([256, 700, 1100, 1500])
    plain = write_chart(tmp_path / "plain.dng", margins=(3, 5), black=levels[sites].tolist())
    with tifffile.TiffFile(plain) as file:
        codes = file.asarray()
        tags = {tag.code: (tag.code, tag.dtype, tag.count, tag.value) for tag in file.pages.first.tags}
    fractions = [part for level in levels[: max(sites) + 1].tolist() for part in (256 * level, 256)]
    black = [(50713, "H", 2, repeat), (50714, "2I", len(fractions) // 2, fractions)]
    with tifffile.TiffWriter(tmp_path / "adobe.dng") as file:
        shot = [tags[code] for code in (271, 272, 50706, 50721, 50728, 50778)]
        file.write(np.zeros((24, 32, 3), np.uint8), subfiletype=1, subifds=1, extratags=shot)
        sensor = [tags[code] for code in (33421, 33422, 50717, 50829)]
        file.write(codes, photometric="cfa", subfiletype=0, extratags=sensor + black)
    assert np.abs(patch_colours(jdsr.develop(tmp_path / "adobe.dng", model=classical["bayer"])) - CHART).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_libraws(tmp_path, classical, orientation):
    path = write_chart(tmp_path / "chart.dng", cfa="BGGR", orientation=orientation)
    assert_like_libraw(jdsr.develop(path, model=classical["bayer"]), path, (4, 3) if orientation > 4 else (3, 4))


@pytest.mark.parametrize("neutral", [dng.NEUTRAL * 2.2, (1.3, 1, 0.4), None])
def test_white_balance_is_libraws_when_green_is_not_1_not_the_least_or_missing(tmp_path, classical, neutral):
    light = dng.chart_light(145, 193)
    dim = np.where(light < 4, light / 3, light)  # LibRaw clips a colour that the gains lift above 1, and we do not
    path = write_dng(tmp_path / "chart.dng", dng.expose(dng.camera_light(dim)), neutral=neutral)
    developed = jdsr.develop(path, model=classical["bayer"])
    assert_like_libraw(developed, path)
    assert patch_colours(developed)[BLOWN].min() >= 254


@pytest.mark.parametrize("stops", [-1, 0.5])
def test_exposure_multiplies_light(tmp_path, classical, stops):
    developed = jdsr.develop(write_chart(tmp_path / "chart.dng"), model=classical["bayer"], exposure=stops)
    light = srgb_to_linear(CHART / 255)
    light[BLOWN] = 1 / dng.NEUTRAL.min()  # as bright as the last colour to clip
    expected = 255 * linear_to_srgb(np.minimum(light * 2**stops, 1))
    assert np.abs(patch_colours(developed) - expected).max() <= 1


def test_oblong_sites_are_stretched_as_libraw_does(tmp_path, classical):
    path = write_chart(tmp_path / "chart.dng", (144, 192), orientation=6, tags=[(50718, "2I", 2, (2, 1, 1, 1))])
    developed = jdsr.develop(path, model=classical["bayer"])
    assert developed.shape == (768, 288, 3)
    assert_like_libraw(developed, path, (4, 3))


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
def test_the_file_has_a_profile_and_the_shot(tmp_path, classical, jdsr_command, suffix):
    path = write_chart(tmp_path / "chart.dng", orientation=6, tags=[(37380, "2i", 1, (2, 3))])
    options = [] if suffix == "tif" else ["--format", suffix]
    assert jdsr_command("develop", tmp_path, "-o", tmp_path / "out", "--model", classical["bayer"], *options)[0] == 0
    written = tmp_path / "out" / f"chart.{suffix}"
    pixels = read_picture(written).pixels
    assert pixels.dtype == (np.uint8 if suffix == "jpg" else np.uint16)
    assert_like_libraw(pixels, path, (4, 3))
    with Image.open(written) as image:
        assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(image.info["icc_profile"]))
        exif = image.getexif()
        tags = {ExifTags.TAGS[tag]: value for tag, value in (dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)).items()}
    assert (tags["Make"], tags["Model"], tags["ISOSpeedRatings"]) == ("Maker", "Model One", 400)
    assert (float(tags["ExposureTime"]), float(tags["FNumber"])) == (1 / 250, 2.8)
    assert float(tags["ExposureBiasValue"]) == pytest.approx(2 / 3)
    assert "Orientation" not in tags


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_copyright_keeps_its_accents(tmp_path, classical, suffix, encoding):
    path = write_chart(tmp_path / "chart.dng", (48, 64), tags=[(33432, "s", 0, "© José".encode(encoding))])
    jdsr.develop(path, tmp_path / f"out.{suffix}", model=classical["bayer"])
    with Image.open(tmp_path / f"out.{suffix}") as image:
        assert image.getexif()[ExifTags.Base.Copyright].encode("latin-1").decode() == "© José"


def test_a_ramp_keeps_its_levels(tmp_path, classical):
    light = np.broadcast_to(np.linspace(0, 1, 1000)[:, None], (32, 1000, 3))
    path = write_dng(tmp_path / "ramp.dng", dng.expose(dng.camera_light(light)))
    jdsr.develop(path, tmp_path / "ramp.tif", model=classical["bayer"])
    assert len(np.unique(tifffile.imread(tmp_path / "ramp.tif")[32, :, 1])) > 1500


@pytest.mark.parametrize("margins", [(0, 0), (12, 0), (0, 624), (1, 2)])
def test_xtrans_needs_a_model_for_it(tmp_path, classical, margins):
    cfa = "GGBGGR/BRGRBG/GGBGGR/GGRGGB/RBGBRG/GGRGGB"  # a row further on than the model's
    path = write_chart(tmp_path / "fuji.dng", (540, 600), cfa=cfa, black=(512,), margins=margins)
    with pytest.raises(JdsrError, match=r"fuji.dng: its pattern is X-Trans, .* is for Bayer; leave out --model"):
        jdsr.develop(path, model=classical["bayer"])
    developed = jdsr.develop(path, model=classical["xtrans"])
    assert_like_libraw(developed, path)
    assert np.abs(patch_colours(read_picture(path).pixels) - CHART).max() <= 1
    assert np.abs(patch_colours(developed) - CHART).max() <= 1


@pytest.mark.parametrize(("cause", "channels"), [("linear", slice(None)), ("monochrome", 1)])
def test_a_raw_without_a_mosaic_is_sent_to_upscale_which_takes_it(tmp_path, classical, cause, channels):
    codes = (np.minimum(dng.camera_light(dng.chart_light(48, 64)), 1) * dng.WHITE).astype(np.uint16)
    path = write_dng(tmp_path / "shot.dng", codes[..., channels], cfa=None)
    with pytest.raises(JdsrError, match=f"shot.dng: a {cause} raw.*run `jdsr upscale`"):
        jdsr.develop(path, model=classical["bayer"])
    assert jdsr.upscale(path, model=classical["rgb"]).shape[:2] == (192, 256)


@pytest.mark.parametrize("keep", [0, 100, 0.5])
def test_a_cut_raw_is_named(tmp_path, classical, keep):
    path = write_chart(tmp_path / "cut.dng")
    content = path.read_bytes()
    path.write_bytes(content[: keep if isinstance(keep, int) else int(keep * len(content))])
    with pytest.raises(JdsrError, match=r"cut\.dng: "):
        jdsr.develop(path, model=classical["bayer"])


@pytest.mark.parametrize("name", ["colorchart.dng", "RAW_KODAK_DC50_é.KDC"])
def test_real_raws_have_libraws_colours(real_data, classical, name):
    path = real_data / "raw" / name
    difference = patch_colours(jdsr.develop(path, model=classical["bayer"]), 12, 16) - patch_colours(
        libraw(path), 12, 16
    )
    assert np.median(np.abs(difference)) < 1  # not the largest: in fine detail, ways of demosaicing differ


@pytest.mark.parametrize(("compression", "fix"), [(9, "gpr_tools"), (52546, "JPEG XL.*DNG 1.4")])
def test_a_dng_that_libraw_cannot_decode_is_not_told_to_become_a_dng(tmp_path, classical, compression, fix):
    path = write_chart(tmp_path / "shot.dng", (48, 64))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(compression)
    with pytest.raises(JdsrError, match=fix):
        jdsr.develop(path, model=classical["bayer"])


@pytest.mark.parametrize("cfa", ["RGGB", "GBRG"])
def test_scale_1_is_the_mean_light_of_four_pixels(tmp_path, classical, cfa):
    light = np.random.default_rng(0).uniform(0.2, 0.3, (41, 801, 1)).repeat(3, axis=2)  # wider than one tile
    path = write_dng(tmp_path / "a.dng", dng.expose(dng.camera_light(light), cfa), cfa, orientation=8)
    small, large = (srgb_to_linear(jdsr.develop(path, model=classical["bayer"], scale=n) / 65535) for n in (1, 2))
    assert np.abs(small - large.reshape(801, 2, 41, 2, 3).mean(axis=(1, 3))).max() < 1e-4


def test_less_denoising_gives_back_grain_without_colour_or_a_change_of_level(tmp_path):
    light = dng.camera_light(np.full((64, 64, 3), 0.1)) + np.random.default_rng(0).normal(0, 0.006, (64, 64, 3))
    path = write_dng(tmp_path / "a.dng", dng.expose(light))
    full, half, none = (jdsr.develop(path, denoise=share) / 257 for share in (1, 0.5, 0))
    assert 1.5 * full[..., 1].std() < half[..., 1].std() < none[..., 1].std() / 1.5
    assert np.ptp(none - full, axis=2).mean() < 0.2
    assert abs(none.mean() - full.mean()) < 0.5


def test_a_jpeg_has_the_cameras_tone_and_deeper_results_stay_plain(tmp_path, classical, jdsr_command):
    plain = np.broadcast_to(np.linspace(0.05, 0.6, 192)[:, None], (128, 192, 3))
    rendered = np.sin(plain * 2.4) ** 1.3
    path = write_dng(tmp_path / "a.dng", dng.expose(dng.camera_light(srgb_to_linear(plain))))
    model = {"model": classical["bayer"], "scale": 1}
    without = jdsr_command("develop", path, "-o", tmp_path / "o.png", "--look", "camera", "--model", classical["bayer"])
    assert "holds no JPEG of the camera's" in without[1]
    dng.add_preview(path, np.pad(to_uint8(rendered), [(8, 8), (0, 0), (0, 0)]))  # with black bars
    for options in ({"output": tmp_path / "o.jpg"}, {"look": "camera"}):
        assert np.abs(to_float(jdsr.develop(path, **options, **model)) - rendered)[:, 4:-4].max() < 3 / 255
    for options in ({"output": tmp_path / "o.tif"}, {"output": tmp_path / "p.jpg", "look": "plain"}, {}):
        assert np.abs(to_float(jdsr.develop(path, **options, **model)) - plain)[:, 4:-4].max() < 1 / 255


def test_a_multiple_exposure_is_not_balanced_twice(tmp_path, classical):
    path = write_dng(tmp_path / "a.dng", dng.expose(dng.camera_light(dng.chart_light(48, 64)) / dng.NEUTRAL))
    # Nikon's maker note is a TIFF file of its own. Its tag 0xB0 holds a version and then the mode.
    note = b"Nikon\0\2\x10\0\0II*\0" + struct.pack("<IHHHIII4s3I", 8, 1, 0xB0, 7, 16, 26, 0, b"0100", 1, 2, 0)
    dng.add_tags(path, {ExifTags.Base.Make: "NIKON", ExifTags.IFD.Exif: {ExifTags.Base.MakerNote: note}})
    assert np.abs(patch_colours(jdsr.develop(path, model=classical["bayer"])) - CHART).max() <= 1
