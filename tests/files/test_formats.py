"""The formats beyond PNG, JPEG and TIFF; frames; and damage that decoders paint over."""

import gc
import io
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jdsr.datasets.probes import PICTURES
from jdsr.errors import JdsrError
from jdsr.files.profiles import in_srgb, is_srgb
from jdsr.files.read import find_pictures, open_picture, read_picture
from jdsr.imaging.colour import to_float
from tests.datasets.helpers import scene
from tests.files.spaces import BT2020, LOOK, WRITERS, profile, save_png

ORIGINAL = read_picture(PICTURES / "png_alpha.png")
NEWER = [file for kind in ("heif", "avif", "jxl", "jp2", "gif", "pnm", "tga") for file in PICTURES.glob(f"{kind}_*")]


@pytest.mark.parametrize("file", sorted(NEWER), ids=lambda file: file.name)
def test_each_format_gives_the_picture_at_its_depth_and_is_refused_when_cut(file, tmp_path):
    picture = read_picture(file)
    gc.collect()  # the pixels must outlive their decoder
    pixels = np.rot90(picture.pixels) if "turned" in file.name else picture.pixels
    assert (pixels.dtype == np.uint16, picture.grey) == ("10_bits" in file.name, "grey" in file.name)
    assert (picture.alpha is not None, picture.notes) == ("alpha" in file.name, ())
    weights = [1] if picture.grey else [0.299, 0.587, 0.114]  # lossy formats keep luma best
    assert np.abs(to_float(pixels) @ weights - to_float(ORIGINAL.pixels) @ [0.299, 0.587, 0.114]).mean() < 8 / 255
    if "10_bits" in file.name:
        assert np.abs(pixels.astype(int) - read_picture(PICTURES / "png_16_bits.png").pixels).max() <= 64
    if picture.alpha is not None:
        assert np.abs(picture.alpha.astype(int) - ORIGINAL.alpha).mean() < 6
    (tmp_path / file.name).write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    with pytest.raises(JdsrError, match=f"{file.name}: damaged"):
        read_picture(*find_pictures(tmp_path))


def test_an_iphones_picture(real_data):
    picture = read_picture(real_data / "cameras/iphone_13.HEIC")
    assert (picture.pixels.shape, picture.notes, is_srgb(picture.icc)) == ((4032, 3024, 3), (), False)
    assert (picture.shot[272], picture.shot[36867]) == ("iPhone 13 Pro Max", "2022:02:16 12:55:41")


@given(st.integers(5, 100), st.sampled_from([5, 8, 16, 24, 600]), st.integers(1, 4), st.sampled_from([8, 12, 16]))
def test_a_jpeg_xl_header_is_read_as_libjxl_wrote_it(tmp_path_factory, height, width, channels, bits):
    path = tmp_path_factory.mktemp("jxl") / "a.jxl"
    samples = np.full((height, width, channels), (2**bits - 1) // 3, np.min_scalar_type(2**bits - 1))
    options = {"usecontainer": height % 2}
    path.write_bytes(
        imagecodecs.jpegxl_encode(samples.squeeze(), lossless=True, effort=1, bitspersample=bits, **options)
    )
    with open_picture(path) as stored:
        assert (stored.height, stored.width, stored.bits) == (height, width, bits)
    read = read_picture(path).samples()
    assert read.shape == samples.shape and np.allclose(to_float(read), 1 / 3)


def test_a_jpeg_xls_primaries_are_read():
    wide = replace(ORIGINAL, icc=profile(BT2020, 1.0))
    assert (
        np.abs(
            in_srgb(read_picture(PICTURES / "jxl-colours_chromaticities.jxl")).pixels - in_srgb(wide).pixels.astype(int)
        ).max()
        <= 2
    )


def test_a_lossy_jpeg_xl_with_a_profile_keeps_its_look():
    ours, source = (in_srgb(read_picture(PICTURES / name)) for name in ("jxl-colours_lossy.jxl", "png_profile.png"))
    assert ours.pixels.dtype == np.uint16
    assert np.median(np.abs(to_float(ours.pixels) - to_float(source.pixels))) < 5 / 255


@pytest.mark.parametrize("name", WRITERS)
def test_every_way_to_state_a_colour_space_gives_the_same_look(tmp_path, name):
    WRITERS[name](tmp_path / name)
    picture = read_picture(tmp_path / name)
    assert np.abs(255 * to_float(picture.pixels) - LOOK).max() > 8
    assert np.abs(255 * to_float(in_srgb(picture).pixels) - LOOK).max() <= 3


@pytest.mark.parametrize("chunks", [{"gAMA": 45455}, {"sRGB": b"\0", "gAMA": 1e5}, {"cICP": bytes([1, 13, 0, 1])}])
def test_a_png_that_means_srgb_is_left_alone(tmp_path, chunks):
    save_png(tmp_path / "a.png", LOOK, **chunks)
    assert read_picture(tmp_path / "a.png").icc is None


def test_real_srgb_profiles_change_no_pixel_and_a_broken_one_is_ignored(real_data, tmp_path):
    profiles = {read_picture(path).icc for path in find_pictures(real_data / "formats/tiff")} - {None}
    assert profiles and all(is_srgb(icc) and is_srgb(icc[:200]) for icc in profiles)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif", "tif", "jxl"])
def test_further_frames_are_named(tmp_path, suffix):
    frames = np.full((2, 16, 24, 3), [[[[50]]], [[[200]]]], np.uint8)
    first, second = map(Image.fromarray, frames)
    if suffix == "jxl":
        (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(frames, lossless=True))
    else:
        first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    picture = read_picture(tmp_path / f"a.{suffix}")
    assert picture.pixels.shape == (16, 24, 3) and abs(picture.pixels.mean() - 50) < 2
    assert "several frames" in picture.notes[0]


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("frame", [b"P5 4 2 255\n" + bytes(8), b"P6 4 2 1023\n" + bytes(48)])
def test_a_stream_of_pnm_frames_is_named(tmp_path, frame, frames):
    (tmp_path / "a.pnm").write_bytes(frame * frames)
    assert len(read_picture(tmp_path / "a.pnm").notes) == frames - 1


@pytest.mark.parametrize(("kind", "notes"), [(0x020002, 1), (0x010002, 0), (0, 0)], ids=["view", "preview", "gain map"])
def test_a_jpegs_second_picture_is_named_if_it_is_another_view(tmp_path, kind, notes):
    image, path = Image.fromarray(LOOK), tmp_path / "a.mpo"
    image.save(path, save_all=True, append_images=[image])
    content = bytearray(path.read_bytes())
    second = content.index(b"MPF\0") + 70  # the mark, a directory of three tags, and the first picture's entry
    content[second : second + 4] = kind.to_bytes(4, "little")
    path.write_bytes(content)
    assert len(read_picture(path).notes) == notes


@pytest.mark.parametrize("layout", ["marked", "unmarked", "in a subdirectory", "last"])
def test_a_tiffs_thumbnail_is_never_taken_for_the_picture(tmp_path, layout):
    small = {"data": LOOK[::4, ::4], "subfiletype": int(layout != "unmarked"), "subifds": int("sub" in layout)}
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in [small, {"data": LOOK}][:: -1 if layout == "last" else 1]:
            file.write(**page, metadata=None)
    picture = read_picture(tmp_path / "a.tif")
    assert np.array_equal(picture.pixels, LOOK) and not picture.notes


def jpeg(pixels=None, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(scene(0, 128, 192) if pixels is None else pixels).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


KINDS = [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}, {"mode": "L"}, {"mode": "CMYK"}]
DAMAGE = {
    "cut and ended": lambda whole, at: whole[:at] + whole[-2:],
    "zeroed to the end": lambda whole, at: whole[:at].ljust(len(whole), b"\0"),
    "zeroed to the end marker": lambda whole, at: whole[:at].ljust(len(whole) - 2, b"\0") + whole[-2:],
    "a zeroed sector": lambda whole, at: whole[:at] + bytes(512) + whole[at + 512 :],
}
QUIRKS = {
    "none": lambda whole: whole,
    "a trailer": lambda whole: whole + bytes(999) + whole[:2000],
    "a few bytes before the end": lambda whole: whole[:-2] + b"123456789012" + whole[-2:],
    "padding before the end": lambda whole: whole[:-2] + bytes(999) + whole[-2:],
    "bytes in the header": lambda whole: whole.replace(b"\xff\xdb", bytes(range(40)) + b"\xff\xdb", 1),
    "an unknown JFIF": lambda whole: whole.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "Samsung's scan": lambda whole: whole.replace(b"\3\x11\0\x3f\0", b"\3\x11\0\0\0"),
}


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_jpeg_is_refused(tmp_path, kind, damage):
    whole = jpeg(quality=90, **kind)
    for content in (whole, QUIRKS["bytes in the header"](whole)):
        for share in np.linspace(0.2, 0.85, 8):
            (tmp_path / "a.jpg").write_bytes(DAMAGE[damage](content, int(share * len(content))))
            with pytest.raises(JdsrError, match=r"a\.jpg: damaged"):
                read_picture(tmp_path / "a.jpg")


# Zeros at a progressive file's end cannot be told from lost scans.
@pytest.mark.parametrize(
    ("kind", "quirk"),
    [(k, q) for k in KINDS[:5] for q in QUIRKS if not ("progressive" in k and "padding" in q)],
    ids=str,
)
def test_a_whole_jpeg_is_read_whatever_its_quirks(tmp_path, kind, quirk):
    (tmp_path / "a.jpg").write_bytes(QUIRKS[quirk](jpeg(**kind)))
    assert np.array_equal(read_picture(tmp_path / "a.jpg").pixels.squeeze(), Image.open(io.BytesIO(jpeg(**kind))))


@pytest.mark.parametrize("kind", KINDS[1:3], ids=str)
def test_a_flat_jpeg_may_hold_long_runs_of_zeros(tmp_path, kind):
    page = np.full((1024, 1024, 3), 255, np.uint8)
    page[500:564, :80] = scene(0, 64, 80)
    (tmp_path / "a.jpg").write_bytes(content := jpeg(page, **kind))
    assert bytes(512) in content and read_picture(tmp_path / "a.jpg").pixels.shape == page.shape


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([0, 1, 2]), st.sampled_from(KINDS[:5]))
def test_a_jpeg_has_pillows_very_pixels(tmp_path_factory, height, width, subsampling, kind):
    path = tmp_path_factory.mktemp("jpeg") / "a.jpg"
    path.write_bytes(jpeg(scene(1, height, width), subsampling=subsampling, **kind))
    assert np.array_equal(read_picture(path).pixels, np.atleast_3d(Image.open(path)))
