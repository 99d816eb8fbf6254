"""What is known of a shot comes back from every format, in the places that the standard gives it."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from jdsr.files import tiff
from jdsr.files.picture import Picture
from jdsr.files.read import read_picture
from jdsr.files.write import write_picture
from tests.files.spaces import LOOK

POSITION = {0: b"\2\3\0\0", 1: "S", 2: (33.0, 51.0, 24.5), 3: "E", 4: (151.0, 12.0, 0.0), 27: b"ASCII\0\0\0GPS"}
MAIN = {Base.Make: "Nikon", Base.Artist: "Zoë 李", Base.XResolution: 300.0, Base.YResolution: 300.0, 296: 2}
EXIF = {
    Base.DateTimeOriginal: "2020:01:02 03:04:05",
    Base.ExposureTime: 1 / 8000,
    Base.ExposureBiasValue: -2 / 3,
    Base.BrightnessValue: 1.5,
    Base.ISOSpeedRatings: 6400,
    Base.LensSpecification: (24.0, 70.0, 2.8, 4.0),
}
SHOT = MAIN | EXIF | {IFD.GPSInfo: POSITION}


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_a_shot_is_read_back(tmp_path, suffix):
    write_picture(path := tmp_path / f"a.{suffix}", Picture(LOOK), SHOT)
    assert read_picture(path).shot == SHOT
    with Image.open(path) as image:
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert EXIF.keys() <= image.getexif().get_ifd(IFD.Exif).keys() and not EXIF.keys() & image.getexif().keys()


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_finds_no_fault(tmp_path):
    pictures = [Picture(LOOK), Picture(LOOK[..., :1].astype(np.uint16) * 257)]
    for suffix in ("png", "tif", "jpg"):
        for name, shot in {"all": SHOT, "bias": {Base.ExposureBiasValue: 1}, "none": {}}.items():
            for number, picture in enumerate(pictures):
                write_picture(tmp_path / f"{name}{number}.{suffix}", picture, shot)
    write_picture(tmp_path / "all with alpha.tif", Picture(LOOK, LOOK[..., 0]), SHOT)
    command = ["exiftool", "-json", "-validate", "-warning", "-ExifIFD:ExposureCompensation", tmp_path]
    found = json.loads(subprocess.check_output(command))
    assert len(found) == 19 and [each for each in found if each["Validate"] != "OK"] == []
    assert [each.get("ExposureCompensation") for each in found].count("-2/3") == 7


@pytest.mark.parametrize("big", [False, True])
def test_a_tiff_is_compressed_and_keeps_its_shot_past_4_gb(tmp_path, monkeypatch, big):
    monkeypatch.setattr(tiff, "CLASSIC_BYTES", 0 if big else tiff.CLASSIC_BYTES)
    deep = LOOK.astype(np.uint16) * 257
    write_picture(path := tmp_path / "a.tif", Picture(deep), SHOT)
    with tifffile.TiffFile(path) as file:
        assert file.is_bigtiff == big and file.pages.first.tags["ExifTag"].value["ISOSpeedRatings"] == 6400
    assert path.stat().st_size < deep.nbytes / 4 and read_picture(path).shot == SHOT


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif"])
def test_nonsense_and_what_names_the_owner_are_dropped(tmp_path, suffix):
    exif = Image.Exif()
    exif[Base.Model] = "D800"
    exif.get_ifd(IFD.Exif).update(
        {Base.FNumber: IFDRational(0, 0), Base.ISOSpeedRatings: "high", Base.BodySerialNumber: "1", 37500: b"notes"}
    )
    Image.fromarray(LOOK).save(tmp_path / f"a.{suffix}", exif=exif)
    assert read_picture(tmp_path / f"a.{suffix}").shot == {Base.Model: "D800"}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp"])
def test_a_resolution_outside_exif_is_read(tmp_path, suffix):
    Image.fromarray(LOOK).save(tmp_path / f"a.{suffix}", dpi=(240, 240))
    assert read_picture(tmp_path / f"a.{suffix}").shot[Base.XResolution] == 240


def test_a_damaged_tag_is_passed_over_without_pillows_warning(tmp_path):
    write_picture(path := tmp_path / "a.jpg", Picture(LOOK), SHOT)
    content = bytearray(path.read_bytes())
    content[content.index(b"\x0f\x01\2\0") + 11] = 0x7F  # Make now lies far beyond the end
    path.write_bytes(content)
    code = "import pathlib, sys, jdsr.files.read as r; print(r.read_picture(pathlib.Path(sys.argv[1])).shot[315])"
    result = subprocess.run([sys.executable, "-Xutf8", "-c", code, path], capture_output=True, encoding="utf-8")
    assert (result.stdout, result.stderr) == ("Zoë 李\n", "")
