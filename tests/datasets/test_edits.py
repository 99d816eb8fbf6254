"""Edits to a copy of the source, each of which must redo exactly what it changes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jdsr.datasets import probes
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.probes import generations, is_as_released, probe_parts, write_stamp
from jdsr.settings import Params
from tests.datasets.helpers import folder, save, scene, write_manifest
from tests.datasets.project import SMALL, run_stages, write_params
from tests.files.spaces import WRITERS
from tests.helpers import ROOT
from tests.imaging.dng import write_chart

# Every stage runs, so that what the cache saves is seen too. DVC itself would run only those whose stamp changed.
RUN = """
import json
from pathlib import Path
from jdsr.datasets import mosaic, prepare
from tests.datasets.project import run_stages

decoded, shrunk, make_truth, shrink = [], [], prepare.make_truth, mosaic._shrink
prepare.make_truth = lambda job: decoded.append(job.entry.id) or make_truth(job)
mosaic._shrink = lambda task, work: shrunk.append(work) or shrink(task, work)
before = {file: file.read_bytes() for file in Path("data/d/stamps").iterdir()}
run_stages()
stamps = [file.stem for file in before if file.read_bytes() != before[file]]
print(json.dumps([" ".join(sorted(stamps)), " ".join(sorted(decoded)), len(shrunk)]))
"""
READ, DECODERS, RAW = "files/read.py", "files/decoders.py", "files/raw.py"
RESIZE, TRUTH, LEAKS, PATCHES = "imaging/resize.py", "datasets/truth.py", "datasets/leaks.py", "datasets/patches.py"

HARMLESS = {
    "a message": (READ, "no such file; check the path", "there is no such file"),
    "a comment": (DECODERS, "import logging\n", "import logging  # for libpng\n"),
    "a limit": ("files/picture.py", "MAX_PIXELS = 500_000_000", "MAX_PIXELS = 600_000_000"),
    "a block size": (RESIZE, "BLOCK = 32", "BLOCK = 16"),
    "more precision": (RESIZE, "np.float64 if pixels.dtype == np.float64 else np.float32", "np.float64"),
    "a renamed function": (LEAKS, "_edges(", "_gradients("),
    "a chunk size": (LEAKS, "CHUNK = 256", "CHUNK = 3"),
    "a wait": ("datasets/download/transfer.py", "1.0, 60.0", "2.0, 90.0"),
    "the training loop": ("training/loop.py", "\nimport ", "\nimport sys\nimport "),
}
# The edit; then the stamps that change, the files that are decoded again, and how many pictures are shrunk again.
CHANGING = {
    "PNG depth": (
        (DECODERS, "imagecodecs.png_decode(_whole(file))", 'np.array(image.convert("RGB"))'),
        ["prepare", "a.png held.png", 0],
    ),
    "JPEG orientation": (
        (DECODERS, "orientation=exif", 'orientation=image.format != "JPEG" and exif'),
        ["prepare", "a.jpg jpeg.png", 0],
    ),
    "TIFF depth": (
        ("files/tiff.py", "return ~colours if", "return ~colours if page.bitspersample == 12 or"),
        ["prepare", "a.tif half.tif", 0],
    ),
    "colour conversion": (
        ("files/profiles.py", "_converted(picture.pixels,", "_converted(picture.pixels // 2,"),
        ["prepare", "p3.webp", 1],
    ),
    "raw brightness": ((RAW, "SRGB_CURVE = (2.4,", "SRGB_CURVE = (2.2,"), ["prepare", "a.dng", 1]),
    "a revision": (("datasets/probes.py", '"webp": 1', '"webp": 2'), ["prepare", "a.webp p3.webp", 0]),
    "halving": (
        (TRUTH, "shrink_progressive(pixels, 2, step)", "shrink_progressive(pixels, 2, 2)"),
        ["prepare", "half.tif", 1],
    ),
    "the bicubic shrink": ((RESIZE, ", round_between=True)", ")"), ["mosaic", "", 10]),
    "another task's shrink": (("task.py", "(self.blur, self.blur, 0)", "(self.blur, 0, 0)"), ["", "", 0]),
    "the leak rule": ((LEAKS, "for n in range(4)", "for n in range(1)"), ["prepare", "", 0]),
    "the patch index": ((PATCHES, "settings.stride + 1, 0)", "settings.stride, 0)"), ["patches", "", 0]),
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("edits"))
        for seed, name in enumerate(["a.png", "a.jpg", "a.tif", "a.webp", "a.bmp"]):
            save(f"photos/{name}", scene(seed))
        save("photos/jpeg.png", scene(5), format="jpeg")
        write_chart(Path("photos/a.dng"))
        WRITERS["p3.webp"](Path("photos/p3.webp"))
        save("large/half.tif", scene(6))
        save("held/held.png", scene(7))
        sources = {"mine": folder("photos", "train"), "large": folder("large", "train", halvings=1)}
        write_params(d={"sources": sources | {"held": folder("held", "valid")}, **SMALL})
        run_stages()
        # With its bytecode, which is most of a run's time.
        shutil.copytree(ROOT / "jdsr", "jdsr", ignore=shutil.ignore_patterns("*.safetensors"))
        return Path.cwd()


def edit(file, old, new):
    path = Path("jdsr", file)
    assert old in path.read_text(), f"{file} has changed; bring this edit up to date"
    path.write_text(path.read_text().replace(old, new))


def redone():
    environment = os.environ | {"PYTHONPATH": str(ROOT)}  # after the working folder, which holds the copy
    output = subprocess.run([sys.executable, "-c", RUN], env=environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def test_harmless_edits_redo_nothing(prepared, server):
    shutil.copytree(prepared, ".", dirs_exist_ok=True)
    write_manifest(1, server.url)
    save(server.folder / "r00000000t.TIF", scene(8, 160, 200))
    dataset = Params().values["active"]["datasets"]["d"]
    dataset["sources"]["r"] = {"kind": "raise", "manifest": "RAISE.csv", "valid": 0, "test": 0}
    write_params({"low_disk": True}, d=dataset)
    run_stages()
    for change in HARMLESS.values():
        edit(*change)
    shutil.copy(Path("jdsr", TRUTH), "jdsr/moved.py")
    edit(TRUTH, "def halve(", "from jdsr.moved import halve\n\n\ndef unused(")
    assert redone() == ["", "", 0] and len(server.requests) == 1


@pytest.mark.parametrize("name", CHANGING)
def test_an_edit_redoes_what_it_changes(prepared, name):
    shutil.copytree(prepared, ".", dirs_exist_ok=True)
    edit(*CHANGING[name][0])
    assert redone() == CHANGING[name][1]


def test_another_machines_rounding_changes_no_stamp_and_no_name():
    def probe(pixels):
        return {"part": probes._of_pixels(pixels)}

    pixels, stamp = scene(0), Path("stamp.json")
    rounded = pixels + (np.random.default_rng(0).random(pixels.shape) < 0.001)
    write_stamp(stamp, probe(pixels))
    first, names = stamp.read_bytes(), generations("part", probe(pixels), DataRuntime())
    write_stamp(stamp, probe(rounded))
    assert probe(rounded) != probe(pixels)
    assert stamp.read_bytes() == first and generations("part", probe(rounded), DataRuntime()) == names
    write_stamp(stamp, probe(pixels + 1))
    assert stamp.read_bytes() != first and generations("part", probe(pixels + 1), DataRuntime()) != names


@pytest.mark.parametrize("part", ["png", "jpeg", "tiff", "webp", "bmp", "halve", "fraction", "thumbnail"])
def test_this_part_still_works_as_in_0_2_0(part):
    """Take a part off this list when it is meant to change: users' pictures of that kind are then prepared again."""
    assert is_as_released(probe_parts([part], DataRuntime()))
