import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import PatchSettings
from jdsr.datasets.mosaic import make_inputs
from jdsr.datasets.patches import GAP, make_patches, patch_index
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.task import Task
from tests.datasets.helpers import add_photos, contents, folder, prepared, save, scene
from tests.helpers import ROOT

SOURCES = {"mine": folder("photos", "train"), "held": folder("held", "valid")}


@pytest.fixture
def dataset():
    add_photos("held", [9])
    add_photos("photos", [0], height=99, width=131)
    return prepared(SOURCES)


def test_each_input_is_its_whole_picture_shrunk(dataset):
    task = Task(scale=2, extra_scales=[3], cfa="RGGB", shrink="progressive")
    make_inputs(dataset.folder, task, DataRuntime())
    assert dataset.task == task
    for picture in dataset.pictures:
        for scale in (2, 3):
            assert np.array_equal(dataset.pair(picture, scale)[0], task.make_small(dataset.truth(picture), scale))


@pytest.mark.parametrize(
    ("change", "shrunk"),
    [
        ({"cfa": "BGGR"}, 0),
        ({"cfa": "XTRANS"}, 2),
        ({"scale": 4}, 2),
        ({"blur": 1}, 2),
        ({"step": 1.5}, 2),
        ({"shrink": "bicubic"}, 2),
    ],
)
def test_inputs_are_made_again_only_when_they_would_differ(dataset, change, shrunk, capsys):
    task = {"scale": 2, "cfa": "RGGB", "shrink": "progressive"}
    make_inputs(dataset.folder, Task(**task), DataRuntime())
    shutil.rmtree("set/inputs")
    capsys.readouterr()
    make_inputs(dataset.folder, Task(**task | change), DataRuntime())
    assert f"Shrinking {shrunk} of 2" in capsys.readouterr().out


@given(st.lists(st.tuples(st.integers(1, 150), st.integers(1, 150)), max_size=5), st.integers(2, 30))
def test_the_index_holds_every_patch_that_fits_at_every_scale(shapes, half_stride):
    shapes, stride = [*shapes, (50, 50)], 2 * half_stride
    index = patch_index(shapes, Task(scale=2, extra_scales=[3], cfa="RGGB"), PatchSettings(size=24, stride=stride))

    def starts(side):
        return [start for start in range(0, side, stride) if start + 24 <= min(side // 4 * 4, side // 6 * 6)]

    assert index.tolist() == [[n, y, x] for n, (h, w) in enumerate(shapes) for y in starts(h) for x in starts(w)]


def test_a_repeated_source_has_each_of_its_patches_that_many_times():
    add_photos("held", [9])
    add_photos("photos", [0])
    add_photos("more", [1])
    dataset = prepared(SOURCES | {"more": folder("more", "train")})
    make_inputs(dataset.folder, Task(scale=2), DataRuntime())
    make_patches(dataset.folder, PatchSettings(size=32, stride=32, repeat={"more": 3}))
    rows, counts = np.unique(dataset.patches, axis=0, return_counts=True)
    sources = [dataset.split("train")[picture].source for picture in rows[:, 0]]
    assert sorted(zip(sources, counts.tolist(), strict=True)) == [("mine", 1)] * 12 + [("more", 3)] * 12


def test_six_thousand_raise_pictures_make_a_small_index():
    index = patch_index([(1632, 2464)] * 6000, Task(scale=2, cfa="RGGB"), PatchSettings(size=128, stride=128))
    assert len(index) == 6000 * 12 * 19 and index.nbytes < 17e6
    with pytest.raises(JdsrError, match=r"raise patches\.stride"):
        patch_index([(1632, 2464)] * 6000, Task(scale=2), PatchSettings(size=128, stride=2))


@pytest.mark.parametrize(
    ("size", "stride", "message"),
    [(30, 8, "patches: size 30 .* multiple of 4"), (32, 5, "stride 5"), (128, 8, "the largest would hold 96")],
)
def test_impossible_patches_name_the_fix(dataset, size, stride, message):
    make_inputs(dataset.folder, Task(scale=2, cfa="RGGB"), DataRuntime())
    with pytest.raises(JdsrError, match=message):
        make_patches(dataset.folder, PatchSettings(size=size, stride=stride))


def test_the_summary_and_the_sheet_show_what_training_gets(dataset):
    save("photos/small.png", scene(1, 70, 70))
    save("photos/twin.png", scene(9))
    dataset = prepared(SOURCES)
    make_inputs(dataset.folder, Task(scale=2, cfa="RGGB"), DataRuntime())
    make_patches(dataset.folder, PatchSettings(size=96, stride=32))
    summary = json.loads(Path("set/patches/summary.json").read_text())
    assert (summary["patches"], summary["pictures"]) == (2, {"train": 2, "valid": 1, "test": 0})
    assert [item["id"] for item in summary["left_out"]] == ["twin.png"]
    assert summary["notes"] == ["1 of the training pictures are smaller than a patch and give none"]

    small, truth = dataset.pair(dataset.split("train")[0])
    sheet = np.asarray(Image.open("set/patches/contact_sheet.png"))[GAP : GAP + 96, GAP:]
    assert np.array_equal(sheet[:, 96 + GAP : 192 + GAP], truth[:96, :96])
    assert np.array_equal(sheet[::4, :96:4], small[:48:2, :48:2] * [1, 0, 0])
    assert np.array_equal(sheet[2::4, 2:96:4], small[1:48:2, 1:48:2] * [0, 0, 1])


def test_the_five_stages_on_the_samples(tmp_path):
    dataset = {
        "sources": {"samples": {"kind": "scikit-image"}},
        "prepare": {},
        "task": {"scale": 4, "channels": "luma"},
        "patches": {"size": 64, "stride": 32},
    }
    params = {"runtime": {"data": {}, "cluster": {}}, "active": {"datasets": {"d": dataset}}}
    Path("params.yaml").write_text(json.dumps(params))
    Path("stages").symlink_to(ROOT / "stages")
    for stage in ("select", "fetch", "prepare", "mosaic", "patches"):
        subprocess.run([sys.executable, "-m", "stages", stage, "d"], check=True)
    made = Dataset(Path("data/d"))
    assert len(made.pictures) == 13 and len(made.patches) > 1000
    assert all(any(not picture.grey for picture in made.split(split)) for split in ("train", "valid", "test"))
    assert not any(tmp_path.name.encode() in content for content in contents("data").values())
