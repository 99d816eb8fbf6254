import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from jdsr.datasets import file_hashes, store, truth
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import check_current
from jdsr.datasets.store import Dataset
from jdsr.datasets.upkeep import unused_files
from jdsr.errors import JdsrError, short_errors
from jdsr.settings import Params
from stages.data import run_select
from tests.datasets.helpers import add_photos, contents, folder, left_out, save, scene, write_manifest
from tests.datasets.project import SMALL, cut, dvc, run_stages, start_dvc, write_params, zero
from tests.datasets.test_fetch import png, published, write_archive

SOURCES = {"mine": folder("photos", "train"), "held": folder("held", "valid")}
D = {"sources": SOURCES, **SMALL}


@pytest.fixture
def photos(monkeypatch):
    monkeypatch.setattr(file_hashes, "SETTLED_SECONDS", -1)
    add_photos("photos", range(2))
    add_photos("held", [9])
    save("photos/twin.bmp", scene(9))
    write_params(d=D)


@pytest.fixture
def made(photos):
    run_stages()
    return contents("data")


@pytest.fixture
def low_disk(server):
    write_manifest(4, server.url)
    for number in range(4):
        save(server.folder / f"r{number:08x}t.TIF", scene(number))
    source = {"kind": "raise", "manifest": "RAISE.csv", "valid": 1, "test": 1}
    write_params({"low_disk": True}, d={"sources": {"r": source}, **SMALL})
    run_stages()
    return source


def dataset(name="d"):
    return Dataset(Path("data", name))


def remove(*paths):
    for path in map(Path, paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        (".jdsr/data/truth/*.npy", zero),
        (".jdsr/data/inputs/*.npy", zero),
        (".jdsr/data/*/*.npy", cut),
        (".jdsr/**/*.json", lambda file: cut(file, 0)),
        ("data/**/*.json", cut),
        ("data/d/patches/index.npy", zero),
    ],
)
def test_damage_mends_itself(made, pattern, damage):
    files = list(Path().glob(pattern))
    assert files
    for file in files:
        damage(file)
    run_stages()
    assert contents("data") == made


@pytest.mark.parametrize("pattern", ["truth/*.npy", "inputs/x2/*.npy", "patches/index.npy"])
@pytest.mark.parametrize("damage", [zero, cut, Path.unlink])
def test_damaged_arrays_are_refused_by_name(made, pattern, damage):
    dataset().verify(dataset().pictures)
    damage(file := next(Path("data/d").glob(pattern)))
    with pytest.raises(JdsrError, match=f"{file}: missing or damaged; run `dvc repro`"):
        dataset().verify(dataset().pictures)
        dataset().patches  # noqa: B018


def test_unchanged_arrays_are_not_read_again(made, monkeypatch):
    dataset().verify(dataset().pictures)
    monkeypatch.setattr(store, "pixel_digest", lambda _: pytest.fail("an array was read"))
    dataset().verify(dataset().pictures)
    dataset().training_key()


def test_the_training_key_follows_what_training_reads(made):
    def key(**changes):
        write_params(d=D | changes)
        run_stages()
        return dataset().training_key()

    add_photos("exam", [20])
    first = dataset().training_key()
    assert key(sources=SOURCES | {"exam": folder("exam", "test")}) == first
    others = [{"task": {"scale": 2, "blur": 1}}, {"patches": {"size": 8, "stride": 4}}]
    others.append({"sources": SOURCES | {"exam": folder("exam", "valid")}})
    assert len({first, *(key(**change) for change in others)}) == 4


@pytest.mark.parametrize(
    "change",
    [
        {"task": {"scale": 4}},
        {"patches": SMALL["patches"] | {"repeat": {"mine": 2}}},
        {"prepare": {}},
        {"sources": SOURCES | {"mine": folder("photos", "train", halvings=1)}},
        {"sources": SOURCES | {"more": folder("photos")}},
    ],
)
def test_data_from_other_settings_is_refused(made, change):
    check_current(Params(), "d")
    write_params(d=D | change)
    with pytest.raises(JdsrError, match=f"data/d: made before active.datasets.d.{next(iter(change))} changed"):
        check_current(Params(), "d")


def test_a_clone_goes_on_without_the_photographs_until_their_settings_change(made, capsys):
    remove("photos", "held", ".jdsr")
    run_stages()
    assert contents("data") == made and "source 'mine' is not on this machine; going on" in capsys.readouterr().out
    write_params(d=D | {"task": {"scale": 4}})
    run_stages()
    before = contents("data")
    write_params(d=D | {"sources": SOURCES | {"mine": folder("photos", "train", halvings=1)}})
    with pytest.raises(JdsrError, match=r"photos: no such folder.*undo the change"):
        run_stages()
    write_params(d=D | {"prepare": {"leak_similarity": 1}})
    with pytest.raises(JdsrError, match=r"photos: needed to prepare twin\.bmp again"):
        run_stages()
    assert contents("data") == before


def test_a_clone_that_cannot_mend_an_array_stops_before_it_loses_the_others(made):
    remove("photos", "held", ".jdsr")
    zero(next(Path("data/d/truth").glob("*.npy")))
    with pytest.raises(JdsrError, match=r"\(1 pictures in all\).*or run `dvc pull`"):
        run_stages()
    assert len(list(Path("data/d/truth").glob("*.npy"))) == 2


def test_a_clone_without_the_manifest_downloads_nothing(server, low_disk, decoded):
    made = contents("data")
    remove("RAISE.csv", ".jdsr")
    run_stages()
    assert contents("data") == made and len(server.requests) == 4 and not decoded
    write_params(d={"sources": {"r": low_disk | {"seed": 1}}, **SMALL})
    with pytest.raises(JdsrError, match="manifest is not there"):
        run_stages()


def test_a_clone_downloads_neither_a_leak_nor_an_archive_again(server, decoded):
    write_manifest(3, server.url)
    for number in range(3):
        save(server.folder / f"r{number:08x}t.TIF", scene(0), description=str(number))
    write_archive(server.folder / "DIV2K_train_HR.zip", {f"DIV2K_train_HR/000{n}.png": png(n) for n in (1, 2)})
    sources = {"r": {"kind": "raise", "manifest": "RAISE.csv", "valid": 1, "test": 1}}
    write_params({"mirror": server.url}, d={"sources": sources | {"k": published("DIV2K_train", count=1)}, **SMALL})
    run_stages()
    made = contents("data")
    remove(".jdsr")
    run_stages()
    assert len(left_out(dataset())) == 1 and contents("data") == made and len(server.requests) == len(decoded) == 4
    write_params({"mirror": server.url}, d={"sources": sources | {"k": published("DIV2K_train", count=2)}, **SMALL})
    run_stages()
    assert [picture.id for picture in dataset().split("train")] == ["0001", "0002"]


def test_old_pixels_are_not_saved_under_an_edited_photograph(made):
    save("photos/photo0.png", scene(30))
    run_select(Params(), "d")
    shutil.copy("data/d/selection.json", "data/d/fetched.json")  # as if `dvc repro` had stopped after fetch
    run_stages()
    assert np.array_equal(dataset().truth(dataset().split("train")[0]), scene(30))


@pytest.mark.parametrize(
    "gone", [[], ["data"], [".jdsr"], [".jdsr", "photos", "held", "RAISE.csv"]], ids=["all", "cache", "data", "clone"]
)
def test_what_0_2_0_made_is_not_made_again(gone, decoded, server):
    """The archive holds a project that 0.2.0 prepared with low_disk: leaks, a picture too small, and strips."""
    zipfile.ZipFile(Path(__file__).with_name("made_by_0.2.0.zip")).extractall()
    write_params({"low_disk": True, "mirror": server.url}, **Params().values["active"]["datasets"])
    before = {name: (dataset(name).training_key(), left_out(dataset(name))) for name in ("d", "strips")}
    arrays = {path: content for path, content in contents("data").items() if path.suffix == ".npy"}
    for name in before:
        check_current(Params(), name)
        dataset(name).verify(dataset(name).pictures)
    assert not unused_files(DataRuntime())
    remove(*gone)
    for name in [*before, *before]:
        run_stages(name)
        assert (dataset(name).training_key(), left_out(dataset(name))) == before[name]
    assert arrays.items() <= contents("data").items() and not server.requests
    # The dataset holds no array of what it left out, so that is judged again where the photographs are.
    assert set(decoded) == ({"icon.png", "twin.bmp"} if gone == [".jdsr"] else set())


def test_inputs_of_0_2_0_stay_if_they_are_right_within_rounding():
    zipfile.ZipFile(Path(__file__).with_name("made_by_0.2.0.zip")).extractall()
    remove(".jdsr")
    rounded, broken, *_ = sorted(Path("data/d/inputs/x2").iterdir())
    right, pixels = broken.read_bytes(), np.load(rounded)
    pixels[0, 0, 0] ^= 1
    np.save(rounded, pixels)
    zero(broken)
    run_stages()
    assert np.array_equal(np.load(rounded), pixels) and broken.read_bytes() == right


def test_dvc_never_brings_damage_back_and_a_pulled_clone_reruns_nothing(photos, monkeypatch):
    write_params(d={key: value for key, value in D.items() if key != "prepare"})
    start_dvc("hardlink")
    dvc("repro")
    made = contents("data")
    array = next(Path("data/d/truth").glob("*.npy"))
    assert array.stat().st_nlink == 3  # our cache, the output and DVC's cache
    zero(array)
    zero(next(Path("data/d/inputs/x2").iterdir()))
    cut(Path("data/d/patches/summary.json"))
    assert "Preparing 1 of 4" in dvc("repro")
    assert contents("data") == made

    dvc("push")
    Path("../clone").mkdir()
    for name in ("params.yaml", "dvc.lock"):
        shutil.copy(name, "../clone")
    monkeypatch.chdir("../clone")
    start_dvc("copy")
    dvc("pull")
    output = dvc("repro")
    assert re.findall("Running stage '(.+)'", output) == ["check", "select@d"]
    assert "going on from its 3 prepared pictures" in output
    assert contents("data") == made


def test_no_memory_names_the_picture_and_the_fix(made, monkeypatch):
    add_photos("photos", [5])
    monkeypatch.setattr(truth, "read_picture", lambda path: np.empty(1 << 60, np.uint8))
    with pytest.raises(JdsrError, match=r"photo5\.png: out of memory; lower runtime\.data\.workers"):
        run_stages()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_loses_nothing(made, monkeypatch, decoded):
    def open_full(path, mode="r", *arguments, **options):
        is_array = mode == "wb" and path.suffix == ".npy"
        return real_open(Path("/dev/full") if is_array else path, mode, *arguments, **options)

    add_photos("photos", [5])
    real_open = Path.open
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"\.npy: the disk is full"), short_errors():
        patch.setattr(Path, "open", open_full)
        run_stages()
    run_stages()
    assert set(decoded) == {"photo5.png"}


def test_unused_files_are_those_of_no_dataset(made, decoded):
    for part in ("downloads", "downloads/holiday", "truth"):
        save(f".jdsr/data/{part}/not ours.png", scene(0))
    assert not unused_files(DataRuntime())
    remove("photos/photo0.png")
    write_params(other=D | {"task": {"scale": 4}})
    run_stages("other")
    assert not unused_files(DataRuntime())
    remove("data/d")
    unused = unused_files(DataRuntime())
    assert sorted(file.parent.name for file in unused if file.suffix == ".npy") == ["inputs"] * 3 + ["truth"]
    remove(*unused, "data/other")
    run_stages("other")
    assert not decoded


def test_what_took_a_download_is_spared_while_its_dataset_is_selected(server, low_disk):
    remove("data/d/truth", "data/d/fetched.json", "data/d/inputs")
    assert {file.parent.name for file in unused_files(DataRuntime())} == {"inputs"}
    remove("data/d")
    assert {file.parent.name for file in unused_files(DataRuntime())} == {"inputs", "truth", "RAISE"}


def test_a_shared_cache_keeps_what_another_project_uses(photos, project, monkeypatch, capsys):
    runtime = DataRuntime(cache=str(project.parent / "shared"))
    write_params({"cache": runtime.cache}, d=D)
    run_stages()
    Path("../second").mkdir()
    monkeypatch.chdir("../second")
    assert not unused_files(runtime)
    project.rename(project.with_name("moved"))
    assert not unused_files(runtime)
    remove(capsys.readouterr().out.rsplit("delete ", 1)[1].strip())
    assert len(unused_files(runtime)) == 2 * (4 + 3)
