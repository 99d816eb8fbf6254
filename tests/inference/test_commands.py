"""What `develop` and `upscale` share: models, output names, failures and imports."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image

import jdsr
from jdsr.errors import JdsrError
from tests.imaging import dng
from tests.imaging.dng import write_chart


@pytest.fixture
def upscale(jdsr_command, classical, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: jdsr_command("upscale", "--model", classical["rgb"], *arguments)


def make(folder, *names):
    """Flat pictures, each of its own shade."""
    for shade, name in enumerate(names, 1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 2), 20 * shade).save(folder / name)


def shades(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): Image.open(path).getpixel((0, 0)) // 20 for path in files}


def test_each_input_of_a_folder_gets_its_own_output(tmp_path, upscale):
    make(tmp_path / "in", "a.png", "a.tif", "A.bmp", "día 2/a.PNG", "b.v2.tif")
    status, messages = upscale("in", "in/a.png", "-o", "out")
    assert status == 0
    assert "[5/5]" in messages
    assert shades(tmp_path / "out") == {"a.png.png": 1, "a.tif.png": 2, "A.bmp.png": 3, "día 2/a.png": 4, "b.v2.png": 5}


def test_two_inputs_of_one_name_never_share_an_output(tmp_path, upscale):
    make(tmp_path, "one/a.png", "two/a.png")
    status, messages = upscale("one", "two", "-o", "out", "--overwrite")
    assert status == 0, messages
    assert sorted(shades(tmp_path / "out").values()) == [1, 2]


def test_a_bad_file_sets_the_status_and_stops_no_other(tmp_path, upscale):
    make(tmp_path, "a.png", "c.png")
    (tmp_path / "b.png").write_text("<html>")
    status, messages = upscale("a.png", "b.png", "missing.png", "c.png", "-o", "out", "--format", "tif")
    assert status == 1
    assert all(part in messages for part in ("b.png: not a picture", "missing.png: no such file", "2 of 4 files"))
    assert shades(tmp_path / "out") == {"a.tif": 1, "c.tif": 2}


def test_an_output_is_replaced_only_when_asked(tmp_path, upscale):
    make(tmp_path, "a.png", "out.png")
    status, messages = upscale("a.png", "-o", "out.png")
    assert (status, shades(tmp_path)["out.png"]) == (1, 2)
    assert "--overwrite" in messages
    with pytest.raises(JdsrError, match="exists"):
        jdsr.upscale("a.png", "out.png")
    assert upscale("a.png", "-o", "out.png", "--overwrite")[0] == 0
    assert shades(tmp_path)["out.png"] == 1


@pytest.mark.parametrize("arguments", [("a.png", "-o", "./a.png"), (".", "-o", "."), ("a.png", "-o", "link/a.png")])
def test_an_input_is_never_replaced(tmp_path, upscale, arguments):
    make(tmp_path, "a.png")
    (tmp_path / "link").symlink_to(tmp_path)
    status, messages = upscale(*arguments, "--overwrite")
    assert (status, Image.open(tmp_path / "a.png").size) == (1, (3, 2))
    assert "is an input" in messages


def test_results_inside_the_input_folder_are_not_taken_for_inputs(tmp_path, upscale):
    make(tmp_path, "a.png")
    for _ in range(2):
        assert upscale(".", "-o", "big", "--overwrite")[0] == 0
    assert set(shades(tmp_path)) == {"a.png", "big/a.png"}


@pytest.mark.parametrize(("out", "written"), [("big", "big.png"), ("big/", "big/a.png"), ("x/y.TIFF", "x/y.TIFF")])
def test_one_file_goes_where_out_says(tmp_path, upscale, out, written):
    make(tmp_path, "a.png")
    assert upscale("a.png", "-o", out)[0] == 0
    assert Image.open(tmp_path / written).size == (12, 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.png", "-o", "out.gif"), "end the name in"),
        (("a.png", "-o", "out.png", "--format", "tif"), "does not match --format"),
        (("a.png", "b.png", "-o", "out.png"), "give -o a folder"),
        (("a.png", "-o", "b.png/out.png"), "cannot be written"),
        (("empty", "-o", "out"), "holds no"),
        (
            ("a.png", "-o", "out.png", "--model", "x5"),
            "x5: no such model; give a shipped one (camera, ",
        ),
        (("a.png", "-o", "out.png", "--model", "b.png"), "not a whole jdsr weights file"),
        (("a.png", "-o", "out.png", "--model", "joint"), "model joint restores x2 from RGGB mosaics"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, upscale, arguments, message):
    make(tmp_path, "a.png", "b.png")
    (tmp_path / "empty").mkdir()
    status, messages = upscale(*arguments)
    assert status == 1
    assert message in messages
    assert shades(tmp_path) == {"a.png": 1, "b.png": 2}


def test_develop_refuses_an_upscaling_model_by_name(tmp_path):
    with pytest.raises(JdsrError, match=r"model x4 restores x4 .*`jdsr upscale`"):
        jdsr.develop(write_chart(tmp_path / "chart.dng"), model="x4")


def test_develop_passes_over_the_jpeg_beside_a_raw(tmp_path, classical, jdsr_command):
    make(tmp_path / "card", "IMG_1.JPG")
    write_chart(tmp_path / "card" / "IMG_1.DNG")
    assert jdsr_command("develop", tmp_path / "card", "-o", tmp_path / "out", "--model", classical["bayer"])[0] == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["IMG_1.tif"]


def test_a_result_too_large_for_memory_is_refused_before_the_work(classical, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**5))
    with pytest.raises(JdsrError, match="400x400 result needs"):
        jdsr.upscale(np.zeros((100, 100, 3), np.uint8), model=classical["rgb"])


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1].split()


@pytest.mark.parametrize("command", ["develop", "upscale", "init"])
def test_help_imports_nothing_slow(command):
    code = """if True:
        import atexit, sys
        from jdsr.cli.main import main
        atexit.register(lambda: print(*sys.modules))
        main(sys.argv[1:])"""
    assert not {"numpy", "torch", "pydantic"} & set(run_python(code, command, "--help"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_24_megapixel_raw_takes_under_2_gb_and_none_of_the_pipelines_libraries(tmp_path, classical):
    codes = np.tile(dng.expose(dng.camera_light(dng.chart_light(400, 600))), (10, 10))
    raw = dng.write_dng(tmp_path / "large.dng", codes, orientation=6)
    code = """if True:
        import pathlib, sys
        from jdsr.cli.main import main
        import jdsr.api.develop, jdsr.api.upscale
        assert main(sys.argv[1:]) == 0
        print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0], *sys.modules)"""
    kilobytes, *modules = run_python(code, "develop", raw, "-o", tmp_path / "out.tif", "--model", classical["bayer"])
    with tifffile.TiffFile(tmp_path / "out.tif") as result:
        assert result.pages.first.nbytes == 8000 * 12_000 * 6
    (tmp_path / "out.tif").unlink()
    assert int(kilobytes) * 1024 < 1.8e9  # the shipped network adds 0.1 GB, and would take minutes
    assert not {"ray", "dvc", "mlflow"} & set(modules)
