import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data
from threadpoolctl import threadpool_info, threadpool_limits

from jdsr.cluster.session import ClusterSettings
from jdsr.cluster.tasks import map_on_cluster
from jdsr.datasets.cache import DataRuntime, on_cores
from jdsr.datasets.definition import PrepareSettings
from jdsr.datasets.prepare import prepare
from jdsr.datasets.store import fingerprint
from jdsr.errors import JdsrError
from jdsr.files.read import find_pictures
from jdsr.imaging.resize import shrink_progressive
from tests.datasets.helpers import add_photos, contents, folder, left_out, prepared, save, scene, selected
from tests.helpers import ROOT

SOURCES = {"mine": folder("photos", "train"), "held": folder("held", "valid")}
KILLED_IN_THE_THIRD_PICTURE = f"""
import os, signal, sys
from jdsr.datasets.cache import DataRuntime
from tests.datasets.helpers import prepared

renames = []

def kill(event, arguments):
    if event == "os.rename" and "truth" in str(arguments[1]) and str(arguments[1]).endswith(sys.argv[1]):
        renames.append(arguments[1])
        if len(renames) == 3:  # the file is written, but does not have its name yet
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
prepared({SOURCES!r}, runtime=DataRuntime(workers=1))
"""


@pytest.fixture(autouse=True)
def validation_picture():
    add_photos("held", [1000])


def test_ground_truth_is_the_picture_in_eight_bit_colour():
    photo = scene(0, 130, 171)
    save("photos/a.png", photo)
    save("photos/grey.png", photo[..., 0])
    tifffile.imwrite("photos/deep.tif", (photo.astype(np.uint16) * 257).clip(100) - 100)
    dataset = prepared(SOURCES | {"half": folder("photos", "train", halvings=1)})
    pictures = {(picture.source, picture.id): picture for picture in dataset.pictures}
    assert np.array_equal(dataset.truth(pictures["mine", "a.png"]), photo)
    assert np.array_equal(dataset.truth(pictures["mine", "deep.tif"]), photo)
    assert np.array_equal(dataset.truth(pictures["mine", "grey.png"]), photo[..., [0, 0, 0]])
    assert np.array_equal(dataset.truth(pictures["half", "a.png"]), shrink_progressive(photo, 2, 1.25))
    assert {id for (_, id), picture in pictures.items() if picture.grey} == {"grey.png"}


def test_part_of_a_halving_shrinks_by_that_power_of_two():
    save("photos/a.png", photo := scene(0, 300, 400))
    dataset = prepared(SOURCES | {"third": folder("photos", "train", halvings=1.5)})
    (truth,) = [dataset.truth(picture) for picture in dataset.pictures if picture.source == "third"]
    assert truth.shape == (106, 141, 3)
    assert np.abs(truth - np.asarray(Image.fromarray(photo).resize((141, 106)), float)).mean() < 1


def test_only_new_pictures_are_decoded(decoded):
    add_photos("photos", range(4))
    before = prepared(SOURCES).pictures
    shutil.rmtree("set")
    decoded.clear()
    assert fingerprint(prepared(SOURCES, "other").pictures) == fingerprint(before)
    Path("photos/photo0.png").rename("photos/renamed.png")
    save("photos/photo1.png", scene(50))
    add_photos("photos", [4])
    assert len(prepared(SOURCES).pictures) == 6
    assert sorted(decoded) == ["photo1.png", "photo4.png"]


@pytest.mark.parametrize("suffix", [".npy", ".json"])
def test_a_run_that_was_killed_half_way_does_only_the_rest(decoded, suffix):
    add_photos("photos", range(6))
    command = [sys.executable, "-c", KILLED_IN_THE_THIRD_PICTURE, suffix]
    assert subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}).returncode == -signal.SIGKILL
    assert [path.suffix for path in Path(".jdsr/data/truth").glob(".partial-*")] == [suffix]
    prepared(SOURCES)
    assert sorted(decoded) == [f"photo{number}.png" for number in range(1, 6)]
    prepared(SOURCES, "whole", DataRuntime(cache="fresh", workers=1))
    assert contents("set") == contents("whole")


@pytest.mark.cluster
def test_ray_tasks_make_the_same_ground_truth(decoded):
    add_photos("photos", range(3))
    on_ray = partial(map_on_cluster, ClusterSettings())
    prepare(selected(**SOURCES), PrepareSettings(), DataRuntime(), Path("set/truth"), on_ray)
    assert not decoded
    prepared(SOURCES, "local", DataRuntime(cache="fresh"))
    assert contents("set") == contents("local")


def test_a_file_edited_after_select_never_enters_the_cache():
    add_photos("photos", [0])
    selection = selected(**SOURCES)
    save("photos/photo0.png", scene(1))
    with pytest.raises(JdsrError, match=r"photo0\.png: changed since it was selected"):
        prepare(selection, PrepareSettings(), DataRuntime(), Path("set/truth"))


def test_outputs_are_links_to_the_cache_or_copies_across_disks(monkeypatch):
    def refuse(*_):
        raise OSError("Invalid cross-device link")

    add_photos("photos", [0])
    prepared(SOURCES, "linked")
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    prepared(SOURCES, "copied")
    assert [file.stat().st_nlink for file in Path("linked").rglob("*.npy")] == [2, 2]
    assert contents("linked") == contents("copied")


def test_unusable_pictures_are_left_out_with_their_reasons(capsys, project):
    add_photos("photos", range(4))
    save("photos/icon.png", scene(9, 40, 200))
    Path("photos/cut.png").write_bytes(Path("photos/photo0.png").read_bytes()[:5000])
    Path("photos/dangling.jpg").symlink_to("nowhere")
    with pytest.raises(JdsrError, match=r"source 'mine': 3 of 7 .* prepare.max_left_out \(0.25\)"):
        prepared(SOURCES)
    assert "left out mine/icon.png: too small: 200x40" in capsys.readouterr().err
    reasons = left_out(prepared(SOURCES, max_left_out=0.5))
    assert set(reasons) == {"icon.png", "cut.png", "dangling.jpg"}
    assert project.name not in str(reasons)


def test_a_stage_that_fails_names_every_unusable_picture(capsys):
    add_photos("photos", range(30), height=20)
    with pytest.raises(JdsrError, match="30 of 30 pictures"):
        prepared(SOURCES)
    assert capsys.readouterr().err.count("too small") == 30


def test_a_name_that_is_not_utf_8_survives():
    add_photos("photos", [0])
    try:
        save(os.fsdecode(b"photos/\xe9t\xe9.png"), scene(1))
    except OSError:
        pytest.skip("this file system allows only UTF-8 names")
    # Later stages write the ids into CSV and HTML, as UTF-8.
    assert [picture.id for picture in prepared(SOURCES).split("train")] == ["photo0.png", r"\xe9t\xe9.png"]


def test_copies_of_held_out_pictures_leave_the_training_split():
    cat = data.chelsea()
    save("test/cat.png", cat)
    save("photos/squeezed.jpg", np.asarray(Image.fromarray(cat).resize((150, 128))), quality=40)
    save("photos/turned.webp", np.rot90(cat[..., 1]))
    save("photos/copy.tif", scene(1000))
    for name in ("coffee", "astronaut", "rocket"):
        save(f"photos/{name}.png", getattr(data, name)()[::2, ::2])
    # Two landscapes with one horizon are not the same picture.
    sky = np.where(np.arange(96) < 40, 180, 0).astype(np.uint8)[:, None, None]
    save("test/field.png", sky + scene(1) // 8)
    save("photos/meadow.png", sky + scene(2) // 8)
    dataset = prepared(SOURCES | {"exam": folder("test", "test")})
    assert left_out(dataset) == {
        "copy.tif": "same picture as held/photo1000.png (valid)",
        "squeezed.jpg": "same picture as exam/cat.png (test)",
        "turned.webp": "same picture as exam/cat.png (test)",
    }
    assert len(dataset.split("train")) == 4 and len(dataset.split("test")) == 2


@pytest.mark.parametrize("cropped", ["photos", "test"])
def test_cropped_copies_are_leaks_too(cropped):
    crops = {"chelsea": (5, 0, 0, 0), "coffee": (0, 5, 0, 5), "astronaut": (5, 5, 5, 5), "rocket": (0, 0, 10, 0)}
    for name, (top, bottom, left, right) in crops.items():
        photo = getattr(data, name)()
        rows, columns = np.array(photo.shape[:2]) / 100
        part = photo[int(top * rows) : int((100 - bottom) * rows), int(left * columns) : int((100 - right) * columns)]
        for place in ("photos", "test"):
            save(f"{place}/{name}.jpg", np.rot90(part) if place == cropped else photo)
    for name in ("camera", "brick", "immunohistochemistry"):
        save(f"photos/{name}.jpg", getattr(data, name)())
    dataset = prepared(SOURCES | {"exam": folder("test", "test")})
    assert left_out(dataset) == {f"{name}.jpg": f"same picture as exam/{name}.jpg (test)" for name in crops}


def test_the_one_set5_picture_in_bsds_is_found(real_data):
    sources = {"b": folder(str(real_data / "train/bsds"), "train"), "s": folder(str(real_data / "test/Set5"), "valid")}
    assert left_out(prepared(sources)) == {"302003.jpg": "same picture as s/woman.png (valid)"}


def test_a_handful_of_photographs_is_validated_on_strips_that_training_never_sees(capsys):
    wide, tall = scene(0, 100, 400), scene(1, 200, 90)
    save("photos/a.png", wide)
    save("photos/b.png", tall)
    dataset = prepared({"mine": folder("photos")})
    assert "a strip of each training picture" in capsys.readouterr().out
    train, valid = ([dataset.truth(picture) for picture in dataset.split(split)] for split in ("train", "valid"))
    assert np.array_equal(np.hstack([train[0], valid[0]]), wide) and valid[0].shape[1] == 80
    assert np.array_equal(np.vstack([train[1], valid[1]]), tall)


@pytest.mark.parametrize(("split", "message"), [("valid", "left to train on"), ("train", "left for validation")])
def test_an_empty_split_names_its_fix(split, message):
    save("photos/a.png", scene(0, 80, 80))
    with pytest.raises(JdsrError, match=f"{message}; add photographs, or"):
        prepared({"mine": folder("photos", split)})


def test_memory_does_not_grow_with_the_number_of_pictures():
    def peak(name, count):
        add_photos(name, range(count), height=300, width=400)
        tracemalloc.start()
        prepared(SOURCES | {"mine": folder(name, "train")}, runtime=DataRuntime(cache=f"{name}.cache", workers=1))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak("warm", 1)
    assert peak("many", 20) - peak("few", 2) < 300 * 400 * 3 * 2


def test_workers_do_not_each_start_blas_threads():
    with threadpool_limits(2):
        (pools,) = on_cores(2)(lambda _: threadpool_info(), [0])
    assert all(pool["num_threads"] == 1 for pool in pools if pool["user_api"] == "blas")


def test_every_real_format_and_raw_is_read(real_data):
    sources = {name: folder(str(real_data / name), "train") for name in ("formats", "raw")}
    dataset = prepared(sources | {"held": SOURCES["held"]}, min_side=16, max_left_out=1)
    reasons = left_out(dataset)
    (headerless,) = [name for name, reason in reasons.items() if not reason.startswith("too small")]
    assert "C330" in headerless and "no header" in reasons[headerless]
    assert len(dataset.split("train")) + len(reasons) == sum(len(find_pictures(real_data / name)) for name in sources)
    assert sum(picture.source == "raw" for picture in dataset.pictures) == 2
