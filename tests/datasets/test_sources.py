import hashlib
import os
import shutil
import subprocess
import sys
import time
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jdsr.datasets import file_hashes
from jdsr.datasets.selection import Selection, draw
from jdsr.errors import JdsrError
from tests.datasets.helpers import folder, selected
from tests.helpers import ROOT


def touch(*names):
    for name in names:
        path = Path("photos", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(name))


def splits(**settings):
    return {entry.id: entry.split for entry in selected(mine=folder("photos", **settings)).entries}


def test_no_picture_changes_its_split_as_the_folder_grows():
    touch(*(f"{number}.jpg" for number in range(0, 600, 20)))
    before = splits()
    touch(*(f"{number}.jpg" for number in range(600)))
    after = splits()
    assert before.items() <= after.items()
    counts = Counter(after.values())
    assert 40 < counts["valid"] < 80 and 40 < counts["test"] < 80
    assert splits(seed=1) != after
    assert {id for id, split in splits(valid_share=0.3).items() if split == "test"} == {
        id for id, split in after.items() if split == "test"
    }


def test_links_move_no_picture():
    touch(*(f"trip/{number}.jpg" for number in range(30)), "../elsewhere/far.jpg")
    before = splits()
    Path("photos/best").symlink_to("trip")
    Path("photos/trip/loop").symlink_to("..")
    Path("photos/favourite.jpg").symlink_to("trip/1.jpg")
    assert splits() == before
    Path("photos/disk").symlink_to("../elsewhere")
    assert splits().keys() - before.keys() == {"disk/far.jpg"}


def test_what_projects_make_is_never_taken_for_photographs():
    own = {"data/a.jpg", "results/b.jpg", "project/photos/c.jpg"}
    made = ["data/d/patches/a.png", "results/e/crops/a.png", "report/a.png", "mlflow/artifacts/a.png", "jdsr/a.png"]
    touch(*own, "env/pyvenv.cfg", "env/lib/a.png", "conda/conda-meta/history", "conda/a.png")
    touch(*(f"project/{name}" for name in ["dvc.yaml", "params.yaml", "stages/data.py", *made]))
    Path("photos/crops").symlink_to("project/results/e/crops")
    assert splits().keys() == own
    assert len(selected(asked_for=folder("photos/project/results")).entries) == 1


def test_a_raw_and_its_jpeg_share_a_split_and_keep_their_own_ids():
    touch(*(f"trip/é{number}.{suffix}" for number in range(40) for suffix in ("JPG", "nef")), ".DS_Store", "._a.jpg")
    found = splits()
    assert len(found) == 80
    assert all(found[f"trip/é{number}.JPG"] == found[f"trip/é{number}.nef"] for number in range(40))


@given(st.integers(), st.text())
def test_a_draw_is_the_same_however_accents_are_spelled(seed, name):
    assert 0 <= draw(seed, f"{name}é") == draw(seed, unicodedata.normalize("NFD", f"{name}é")) < 1


def test_an_edit_is_noticed_and_an_untouched_file_is_not_read_again(monkeypatch):
    touch("a.jpg", "b.jpg")
    monkeypatch.setattr(file_hashes, "SETTLED_SECONDS", -1)
    before = selected(mine=folder("photos")).entries
    edited = Path("photos/a.jpg")
    times = edited.stat()
    time.sleep(0.02)
    edited.write_bytes(b"other")
    os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    read, digest = [], hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda file, how: read.append(Path(file.name).name) or digest(file, how)
    )
    after = selected(mine=folder("photos")).entries
    assert read == ["a.jpg"]
    assert after[0].sha256 != before[0].sha256 and after[1] == before[1]


def test_another_clone_writes_the_same_selection(tmp_path, monkeypatch):
    touch("a.jpg", "deep/b.png")
    sources = {
        "mine": folder("photos"),
        "samples": {"kind": "scikit-image"},
        "k": {"kind": "published", "name": "Set5"},
    }
    selected(**sources).write(Path("selection.json"))
    assert Selection.read(Path("selection.json")) == selected(**sources)
    first = Path("selection.json").read_text()
    shutil.copytree("photos", tmp_path / "clone/photos", copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path / "clone")
    selected(**dict(reversed(sources.items()))).write(Path("selection.json"))
    assert Path("selection.json").read_text() == first
    assert sys.prefix not in first


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({}, "sources: is empty"),
        ({"a": {"path": "x"}}, "sources.a: needs a `kind`"),
        ({"a": {"kind": "foldr"}}, "did you mean 'folder'"),
        ({"a": {"kind": "folder", "pth": "x"}}, "sources.a.pth: unknown key; did you mean 'path'"),
        ({"a": folder("x", "val")}, "sources.a.split: must be 'auto', 'train', 'valid' or 'test'"),
        ({"a": folder("x", valid_share=0.5, test_share=0.5)}, "nothing to train on"),
        ({"a b": folder("x")}, "only letters"),
        ({"valid": folder("x")}, "rename it"),
        ({"a": folder("x")}, "x: no such folder; set the `path` of source 'a'"),
        ({"a": folder(".")}, "holds no pictures"),
        ({"a": {"kind": "published", "name": "Set6"}}, "use one of: DIV2K_train"),
        ({"a": {"kind": "published", "name": "Set5", "count": 6}}, "Set5 has 5 pictures"),
        ({"a": {"kind": "raise"}}, "data/RAISE_all.csv: .* https://loki.disi.unitn.it/RAISE/download.html"),
    ],
)
def test_a_bad_source_is_named_with_its_fix(sources, message):
    with pytest.raises(JdsrError, match=message):
        selected(**sources)


def test_select_loads_no_slow_library():
    code = "import sys, stages.data, jdsr.datasets.select; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert not {"torch", "scipy", "requests", "cv2"} & set(loaded.split())
