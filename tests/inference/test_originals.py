"""Neither a full disk nor --overwrite costs the user a picture."""

import signal
from contextlib import contextmanager
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import jdsr
from jdsr.errors import JdsrError
from jdsr.files.picture import Picture
from jdsr.files.write import EITHER_COMMAND, made_by, srgb_profile, write_picture
from jdsr.inference.develop import Developer
from tests.imaging.dng import write_chart
from tests.inference.test_commands import make

FORMATS = ["png", "tif", "jpg"]
NOISE = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)


@pytest.fixture
def command(jdsr_command, classical, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = {"upscale": classical["rgb"], "develop": classical["bayer"]}
    return lambda line: jdsr_command(*line.split(), "--model", models[line.split()[0]])


def files(folder="."):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def room_for(size):
    """The kernel cuts a write at this size, just as on a disk that fills."""
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("short_by", [1, 500, 30_000])
def test_a_disk_that_fills_keeps_the_old_file(tmp_path, kind, short_by):
    path = tmp_path / f"a.{kind}"
    write_picture(path, Picture(NOISE))
    before = files(tmp_path)
    with pytest.raises(OSError, match="too large"), room_for(path.stat().st_size - short_by):
        write_picture(path, Picture(NOISE))
    assert files(tmp_path) == before


@pytest.mark.parametrize("kind", [*FORMATS, "dng"])
def test_a_disk_that_fills_under_the_writer_fails_the_command(tmp_path, command, kind):
    Path("card").mkdir()
    for name in "ab":
        write_chart(tmp_path / f"card/{name}.dng", (24, 32))
    line = f"develop card -o out --format {kind} --overwrite"
    command(line)
    before = files()
    with room_for(len(before[f"out/a.{kind}"]) - 1):
        status, messages = command(line)
    assert (status, messages.count("cannot be written"), files()) == (1, 2, before)


def test_ctrl_c_keeps_the_finished_picture_and_leaves_no_part(tmp_path, command, monkeypatch):
    Path("card").mkdir()
    for name in "abc":
        write_chart(tmp_path / f"card/{name}.dng", (24, 32))
    develop = Developer.develop

    def interrupted(self, prepared, *rest):
        if prepared.name.stem == "b":
            raise KeyboardInterrupt
        return develop(self, prepared, *rest)

    monkeypatch.setattr(Developer, "develop", interrupted)
    assert command("develop card -o out")[1].endswith("interrupted\n")
    assert list(files("out")) == ["out/a.tif"] and tifffile.imread("out/a.tif").shape == (48, 64, 3)


def test_originals_in_the_output_folder_are_kept_and_named(tmp_path, command):
    make(tmp_path / "photos", "a.png", "b.png", "best/a.png", "best/c.png")
    before = files()
    status, messages = command("upscale photos -o photos/best --overwrite")
    assert status == 1
    assert "photos/best/a.png, photos/best/c.png; name a file" in messages
    assert "photos/best/a.png: lies among the inputs" in messages
    assert before.items() <= files().items()
    assert set(files()) - set(before) == {"photos/best/b.png"}


@pytest.mark.parametrize(
    "line", ["card -o card", "card/a.dng card/b.dng -o card", "card/a.dng -o card/a.jpg", "card -o link", ". -o ."]
)
def test_the_cameras_jpeg_is_kept(tmp_path, command, line):
    make(tmp_path, "card/a.jpg")
    for name in "ab":
        write_chart(tmp_path / "card" / f"{name}.dng", (24, 32))
    Path("link").symlink_to("card")
    before = files()
    status, messages = command(f"develop {line} --format jpg --overwrite")
    assert (status, "a.jpg: lies among the inputs" in messages) == (1, True)
    assert before.items() <= files().items()


def test_python_keeps_the_cameras_jpeg_and_replaces_its_own(tmp_path, classical):
    make(tmp_path, "a.jpg")
    raw, before = write_chart(tmp_path / "a.dng", (24, 32)), (tmp_path / "a.jpg").read_bytes()
    with pytest.raises(JdsrError, match="never overwritten"):
        jdsr.develop(raw, tmp_path / "a.jpg", model=classical["bayer"], overwrite=True)
    assert (tmp_path / "a.jpg").read_bytes() == before
    for exposure in (0, -1):
        pixels = jdsr.develop(raw, tmp_path / "a.tif", model=classical["bayer"], exposure=exposure, overwrite=True)
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), pixels)


def test_an_original_behind_a_link_is_kept(tmp_path, command):
    make(tmp_path, "photos/a.png", "best/a.png")
    Path("photos/best").symlink_to("../best")
    before = files("best")
    assert command("upscale photos -o best --overwrite")[0] == 1
    assert before.items() <= files("best").items()


def test_elsewhere_any_file_is_replaced(tmp_path, command):
    make(tmp_path, "photos/a.png", "out/a.png")
    assert command("upscale photos -o out --overwrite")[0] == 0
    assert Image.open("out/a.png").size == (12, 8)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_result_is_passed_over_and_replaced_unless_it_is_named(tmp_path, command, kind):
    make(tmp_path, "p/a.bmp")
    for _ in range(2):
        status, messages = command(f"upscale p -o p --format {kind} --overwrite")
        assert status == 0
    assert f"passed over, as made by jdsr: p/a.{kind}" in messages
    assert {name: Image.open(name).size for name in files()} == {"p/a.bmp": (3, 2), f"p/a.{kind}": (12, 8)}
    assert command(f"upscale p/a.{kind} -o twice.png")[0] == 0
    assert Image.open("twice.png").size == (48, 32)


def test_folders_of_results_can_be_chained(tmp_path, command):
    make(tmp_path, "developed/scan.png")
    write_chart(tmp_path / "a.dng", (24, 32))
    for line in ("develop a.dng -o developed/", "upscale developed -o large", "upscale large -o larger"):
        assert command(line)[0] == 0
    assert [Image.open(name).size for name in sorted(files("larger"))] == [(1024, 768), (48, 32)]


def test_results_of_0_2_0_are_known_and_other_programs_files_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Without a mark, the PNG and JPEG writers give the bytes that 0.2.0's gave.
    write_picture(Path("ours.png"), Picture(NOISE))
    write_picture(Path("ours deep.png"), Picture(NOISE.astype(np.uint16) * 200, icc=srgb_profile()))
    write_picture(Path("ours.jpg"), Picture(NOISE, icc=srgb_profile()))
    tifffile.imwrite("ours.tif", NOISE, software="jdsr")
    for kind in FORMATS:
        cv2.imwrite(f"opencv.{kind}", NOISE)
        Image.fromarray(NOISE).save(f"pillow.{kind}", quality=95 if kind == "jpg" else None, subsampling=0)
        Path(f"cut.{kind}").write_bytes(Path(f"ours.{kind}").read_bytes()[:40])
    Image.open("ours.jpg").save("saved again.jpg", icc_profile=srgb_profile())
    Path("same filter.png").write_bytes(imagecodecs.png_encode(NOISE // 64, filter=imagecodecs.PNG.FILTER.UP))
    makers = {name: made_by(Path(name)) for name in files()}
    assert makers == {name: EITHER_COMMAND if name.startswith("ours") else None for name in makers}


def test_a_dng_of_ours_is_passed_over_and_the_cameras_is_kept(tmp_path, command):
    (tmp_path / "card").mkdir()
    original = write_chart(tmp_path / "card/a.dng", (24, 32)).read_bytes()
    assert "is an input" in command("develop card -o card --format dng --overwrite")[1]
    assert command("develop card/a.dng -o card/b.dng")[0] == 0
    status, messages = command("develop card -o out")
    assert (status, "passed over, as made by jdsr: card/b.dng" in messages) == (0, True)
    assert Path("card/a.dng").read_bytes() == original


def test_no_picture_in_a_folder_is_passed_over_in_silence(tmp_path, command):
    make(tmp_path, "card/a.jpg", "card/more/b.ico")
    write_chart(tmp_path / "card/a.dng", (24, 32))
    for name in ("a.xmp", ".hidden", "no suffix"):
        Path("card", name).touch()
    status, messages = command("develop card -o out")
    assert (status, list(files("out"))) == (0, ["out/a.tif"])
    assert "for another kind of file: card/a.jpg;" in messages
    unknown = "not known as pictures by their names: card/more/b.ico, card/no suffix;"
    assert unknown in messages and unknown in command("upscale card -o large")[1]


def test_a_file_that_fails_at_any_stage_stops_no_other(tmp_path, command):
    Path("card/blocked").mkdir(parents=True)
    for name in ("a", "blocked/c", "e"):
        write_chart(tmp_path / f"card/{name}.dng", (24, 32))
    Path("card/b.dng").write_text("cut")
    write_chart(tmp_path / "card/d.dng", (48, 48), cfa="XTRANS", black=(512,))
    Path("out").mkdir()
    Path("out/blocked").touch()
    status, messages = command("develop card -o out")
    assert (status, sorted(files("out"))) == (1, ["out/a.tif", "out/blocked", "out/e.tif"])
    assert all(part in messages for part in ("b.dng: ", "c.tif: cannot be written", "is X-Trans", "3 of 5 files"))
