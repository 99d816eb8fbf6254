import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from jdsr.errors import JdsrError
from jdsr.files.picture import from_samples
from jdsr.files.read import find_pictures, read_picture
from jdsr.files.write import srgb_profile, write_picture
from tests.imaging import dng


def noise(shape, dtype=np.uint8, top=None):
    return np.random.default_rng(0).integers(0, top or np.iinfo(dtype).max, shape, dtype, endpoint=True)


def test_folders_are_searched_at_any_depth_and_junk_is_passed_over(tmp_path):
    wanted = ["a.JPG", "a.png", "été/照片.Tiff", "été/x/b.NEF"]
    for name in [*wanted, ".DS_Store", "._a.png", "a.xmp", ".cache/c.png", "__MACOSX/d.png", "dir.png/notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "été" / "loop").symlink_to(tmp_path)
    assert find_pictures(tmp_path) == sorted(tmp_path / name for name in wanted)


def test_listing_imports_no_decoder(tmp_path):
    code = "import sys, pathlib, jdsr.files.read as f; f.find_pictures(pathlib.Path()); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"rawpy", "cv2", "tifffile", "imagecodecs", "PIL", "torch"} & set(modules)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    "layout",
    [{}, {"compression": "lzw", "predictor": True}, {"tile": (16, 16)}, {"byteorder": ">"}, {"bigtiff": True}],
)
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_layouts(tmp_path, dtype, layout, planar):
    pixels = noise((3, 21, 3), dtype)
    stored, config = (pixels.transpose(2, 0, 1), "separate") if planar else (pixels, "contig")
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=config, **layout)
    read = read_picture(tmp_path / "a.tif").pixels
    assert read.dtype == dtype
    assert np.array_equal(read, pixels)


@pytest.mark.parametrize(("bits", "dtype"), [(4, np.uint8), (12, np.uint16), (14, np.uint16)])
def test_odd_depths_fill_the_range(tmp_path, bits, dtype):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[0, (2**bits - 1) // 3, 2**bits - 1]], dtype), bitspersample=bits)
    top = np.iinfo(dtype).max
    assert read_picture(tmp_path / "a.tif").pixels.ravel().tolist() == [0, top // 3, top]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *((mode, suffix) for mode in ("1", "L", "LA", "P", "RGBA") for suffix in ("png", "tif")),
        *[("CMYK", "tif"), ("CMYK", "jpg"), ("L", "jpg"), ("RGBA", "webp"), ("RGB", "webp"), ("P", "bmp")],
    ],
)
def test_modes_read_as_pillow_shows_them(tmp_path, mode, suffix):
    samples = noise((10, 14, 4))
    image = Image.frombytes("CMYK", (14, 10), samples) if mode == "CMYK" else Image.fromarray(samples)
    (image.convert("RGB").quantize() if mode == "P" else image.convert(mode)).save(tmp_path / f"a.{suffix}")
    picture, expected = (
        read_picture(tmp_path / f"a.{suffix}"),
        np.array(Image.open(tmp_path / f"a.{suffix}").convert("RGBA")),
    )
    assert picture.grey == (mode in ("1", "L", "LA"))
    assert np.abs(picture.rgb().astype(int) - expected[..., :3]).max() <= (mode == "CMYK")
    assert np.array_equal(picture.alpha, expected[..., 3]) if "A" in mode else picture.alpha is None


def test_a_cmyk_profile_is_applied_and_not_passed_on(tmp_path):
    inks = Image.frombytes("CMYK", (14, 10), noise((10, 14, 4)))
    inks.save(tmp_path / "a.tif", icc_profile=cmyk_profile())
    (tmp_path / "inks.icc").write_bytes(cmyk_profile())
    expected = ImageCms.profileToProfile(
        inks, str(tmp_path / "inks.icc"), ImageCms.createProfile("sRGB"), outputMode="RGB"
    )
    picture = read_picture(tmp_path / "a.tif")
    assert picture.icc is None
    assert np.abs(picture.pixels.astype(int) - expected).max() <= 2


def cmyk_profile():
    """The least that lcms takes: one table from the 16 corners of CMYK to Lab."""
    corners = [
        (250 - 30 * (c + m + y) - 150 * k, 128 + 40 * (m - c), 128 + 40 * (y - c))
        for c, m, y, k in np.ndindex(2, 2, 2, 2)
    ]
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + bytes(range(256)) * 4
    table += np.array(corners, np.uint8).tobytes() + bytes(range(256)) * 3
    header = struct.pack(">I4xI12s12x4s", 144 + len(table), 0x02100000, b"scnrCMYKLab ", b"acsp").ljust(128, b"\0")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def test_multiplied_alpha_is_divided_out_and_white_may_be_zero(tmp_path):
    stored = np.array([[[100, 50, 0, 128], [0, 0, 0, 0]]], np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    assert read_picture(tmp_path / "a.tif").samples().tolist() == [[[199, 100, 0, 128], [0, 0, 0, 0]]]
    tifffile.imwrite(tmp_path / "b.tif", np.array([[0, 55]], np.uint8), photometric="miniswhite")
    assert read_picture(tmp_path / "b.tif").pixels.ravel().tolist() == [255, 200]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise((6, 9, 3))).save(tmp_path / f"a.{suffix}", exif=exif)
    with (tmp_path / f"a.{suffix}").open("rb") as file:
        expected = ImageOps.exif_transpose(Image.open(file))
    assert np.array_equal(read_picture(tmp_path / f"a.{suffix}").pixels, expected)


def test_content_decides_and_damaged_exif_is_forgiven(tmp_path):
    Image.new("RGB", (4, 3)).save(tmp_path / "a.png", "JPEG", exif=b"Exif\0\0nonsense")
    assert read_picture(tmp_path / "a.png").pixels.shape == (3, 4, 3)


@given(
    st.integers(1, 70),
    st.integers(1, 5),
    st.integers(1, 4),
    st.sampled_from([np.uint8, np.uint16]),
    st.sampled_from(["png", "tif"]),
)
def test_what_is_written_is_read_back_here_and_by_opencv(tmp_path_factory, height, width, channels, dtype, suffix):
    path, samples = tmp_path_factory.mktemp("round") / f"a.{suffix}", noise((height, width, channels), dtype)
    write_picture(path, from_samples(samples, srgb_profile()))
    picture = read_picture(path)
    assert np.array_equal(picture.samples(), samples)
    assert picture.icc == (None if picture.grey else srgb_profile())
    if picture.alpha is None or suffix == "png":
        assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH), picture.rgb())


def test_a_png_may_carry_megabytes_of_editing_history(tmp_path):
    pixels, history = noise((8, 8, 3)), PngImagePlugin.PngInfo()
    history.add_itxt("XML:com.adobe.xmp", "<li>x</li>" * 1_200_000, zip=True)
    Image.fromarray(pixels).save(tmp_path / "a.png", pnginfo=history)
    assert np.array_equal(read_picture(tmp_path / "a.png").pixels, pixels)


def test_a_browsers_or_editors_picture_is_read_or_named_but_never_passed_over(tmp_path):
    Image.fromarray(noise((8, 8, 3))).save(tmp_path / "a.jfif")
    (tmp_path / "b.PSD").write_bytes(b"8BPS" + bytes(100))
    jpeg, layers = find_pictures(tmp_path)
    assert read_picture(jpeg).pixels.shape == (8, 8, 3)
    with pytest.raises(JdsrError, match=r"b\.PSD: not a picture that jdsr reads; use JPEG"):
        read_picture(layers)


def test_a_raw_is_developed_as_shot_and_not_brightened(tmp_path):
    codes = dng.expose(dng.camera_light(np.full((48, 64, 3), 0.8)))  # LibRaw's defaults would make this white
    pixels = read_picture(dng.write_dng(tmp_path / "é.DNG", codes, orientation=6)).pixels
    assert (pixels.dtype, pixels.shape) == (np.uint16, (64, 48, 3))
    assert np.abs(dng.patch_colours(pixels) - 231).max() < 1.5


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_cut_file_is_named(tmp_path, suffix, share):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(noise((64, 64, 3))).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(JdsrError, match=rf"cut\.{suffix}: "):
        read_picture(path)


def test_unusable_tiffs_are_told_how_to_export(tmp_path):
    tifffile.imwrite(tmp_path / "float.tif", np.zeros((4, 4), np.float32))
    tifffile.imwrite(tmp_path / "lab.tif", noise((4, 4, 3)), photometric="cielab")
    dng.write_chart(tmp_path / "raw.tif")
    for name, fix in [("float", "8 or 16 bits"), ("lab", "as RGB"), ("raw", r"\.dng")]:
        with pytest.raises(JdsrError, match=fix):
            read_picture(tmp_path / f"{name}.tif")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "dng"])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, suffix):
    path, side = tmp_path / f"huge.{suffix}", 30_000
    if suffix == "dng":
        dng.write_chart(path)
    else:
        Image.new("RGB", (8, 8)).save(path)
    content = path.read_bytes()
    if suffix == "png":
        header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    elif suffix == "jpg":
        path.write_bytes(content.replace(b"\x08\x00\x08\x00\x08\x03", struct.pack(">BHHB", 8, side, side, 3)))
    else:
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages.first.tags[tag].overwrite(side)
    with pytest.raises(JdsrError, match="30000x30000 is past the limit of 500 megapixels"):
        read_picture(path)


def test_pngsuite_equals_opencv(real_data):
    paths = find_pictures(real_data / "formats" / "pngsuite")
    assert len(paths) > 150
    for path in paths:
        picture = read_picture(path)
        assert np.array_equal(picture.rgb(), cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)), path
        with Image.open(path) as image:
            assert (picture.alpha is not None) == image.has_transparency_data, path
        if picture.alpha is not None and (stored := cv2.imread(str(path), cv2.IMREAD_UNCHANGED)).ndim == 3:
            assert np.array_equal(picture.alpha, stored[..., 3]), path


def test_real_tiffs_and_jpegs_equal_pillow(real_data):
    paths = [path for path in find_pictures(real_data / "formats") if path.suffix != ".png"]
    assert len(paths) == 25
    for path in paths:
        picture = read_picture(path)
        assert (picture.pixels.dtype == np.uint16) == any(part in path.name for part in ("16bit", "12bps", "palette"))
        # Pillow rejects 12 bits, but the same picture is there in 8.
        with Image.open(path.with_name(path.name.replace("_12bps", ""))) as image:
            if image.mode.startswith("I;16"):
                assert np.array_equal(picture.pixels[..., 0], image), path
                continue
            expected = np.array(ImageOps.exif_transpose(image).convert("RGB"), float)
        difference = np.abs(picture.rgb() * (255 / np.iinfo(picture.pixels.dtype).max) - expected)
        if picture.alpha is not None:  # Pillow divides by alpha after cutting to 8 bits
            difference *= picture.alpha[..., None] / np.iinfo(picture.alpha.dtype).max / 2
        assert difference.max() <= 1, path


def test_real_raws_read(real_data):
    headerless, *others = find_pictures(real_data / "raw")
    assert [read_picture(path).pixels.shape for path in others] == [(512, 768, 3), (1156, 1734, 3)]
    with pytest.raises(JdsrError, match="no header"):
        read_picture(headerless)
