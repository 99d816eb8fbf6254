import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from jdsr.cli.main import main
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import DatasetSettings
from jdsr.datasets.patches import GAP
from jdsr.datasets.store import Dataset, fingerprint
from jdsr.datasets.upkeep import unused_files
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import read_scores
from jdsr.imaging.cfa import cfa_tile, sample_mosaic
from jdsr.imaging.colour import quantise, to_float, to_uint8
from jdsr.imaging.resize import resize
from jdsr.models.network import to_array
from jdsr.project.check import check_params
from jdsr.settings import Params, parse
from jdsr.training.batches import Batches
from jdsr.training.recipe import Recipe
from jdsr.training.record import read_record
from stages.results import run_evaluate
from tests.datasets.helpers import contents, folder, left_out, scene, selected
from tests.datasets.project import add_experiment, run_stages, write_params, zero

PAIRS = {"kind": "pairs", "inputs": "low", "targets": "high"}
HELD = {"kind": "pairs", "inputs": "held/low", "targets": "held/high", "split": "valid"}


def write(path, pixels, dtype=np.uint16):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(imagecodecs.png_encode(np.ascontiguousarray(quantise(pixels, dtype))))


def target(seed):
    return to_float(scene(seed, 100, 130)) + np.random.default_rng(seed).random((100, 130, 3), np.float32) / 255


def seen(truth, cfa=None):
    """A camera that no task simulates: darker, by the mean of each 2x2 pixels."""
    small = 0.5 * resize(truth, len(truth) // 2, truth.shape[1] // 2, "area")
    return sample_mosaic(small, cfa_tile(cfa)) if cfa else small


def start(cfa=None, dtype=np.uint16, **source):
    for seed, place in enumerate([".", ".", ".", ".", "held"]):
        write(f"{place}/high/{seed}.png", target(seed), dtype)
        write(f"{place}/low/{seed}x2.png", seen(target(seed), cfa), dtype)
    sources = {"mine": PAIRS | {"split": "train"} | source, "held": HELD}
    task = {"scale": 2, "cfa": cfa, "shrink": "captured"}
    write_params(d={"sources": sources, "task": task, "patches": {"size": 48, "stride": 10}})


def made():
    run_stages()
    return Dataset(Path("data/d"))


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path))


def test_pairs_match_by_name_and_stay_in_the_split_of_their_target():
    names = {"0001x4.png": "0001.png", "box4.tif": "box4.png", "bo_x4.png": "bo.png", "a/b_LR4.png": "a/b_HR.png"}
    names |= {"baby_LRBI_x4.png": "baby.png"} | {f"p{number}X4.png": f"p{number}.jpg" for number in range(30)}
    touch(*(f"low/{name}" for name in names), *(f"high/{name}" for name in names.values()))
    entries = selected(mine=PAIRS).entries
    assert {entry.path: entry.id for entry in entries if entry.role == "input"} == names
    splits = {(entry.id, entry.split) for entry in entries}
    assert splits == {(entry.id, entry.split) for entry in selected(mine=folder("high")).entries}
    assert {split for _, split in splits} == {"train", "valid", "test"}


def test_every_missing_or_doubled_partner_is_named():
    touch("low/a.png", "high/b.png", "low/cx2.png", "low/cx4.png", "high/c.png", "low/d.png", "high/d.png")
    with pytest.raises(JdsrError) as error:
        selected(mine=PAIRS)
    assert str(error.value).splitlines()[1:] == [
        "low/a.png: has no target",
        "high/b.png: has no input",
        "high/c.png: has 2 inputs, low/cx2.png and low/cx4.png",
    ]


@pytest.mark.parametrize("cfa", [None, "GRBG"])
def test_a_wrong_size_channel_count_or_shift_is_named(cfa, capsys):
    start(cfa)
    write("low/0x2.png", seen(target(0), cfa)[:-2])
    write("low/1x2.png", seen(np.roll(target(1), (-2, 3), (0, 1)), cfa))
    write("low/2x2.png", seen(target(2), None if cfa else "RGGB"))
    write("low/3x2.png", seen(target(9), cfa))
    with pytest.raises(JdsrError) as error:
        run_stages()
    size, shift, channels = str(error.value).splitlines()[1:]
    assert size == "mine/0.png: the input is 65x48, but a target of 130x100 needs 65x50 at task.scale 2"
    words = shift.split()
    assert (float(words[6]), float(words[15])) == pytest.approx((3, -2), abs=0.3) and words[0] == "mine/1.png:"
    assert channels.startswith("mine/2.png") and "task.cfa" in channels
    assert "warning: mine/3.png" in capsys.readouterr().err


@pytest.mark.parametrize("cfa", [None, "GRBG", "XTRANS", "QUAD_BAYER", "CYGM"])
def test_turned_patches_keep_sixteen_bits_and_the_phase_of_a_mosaic(cfa):
    start(cfa)
    dataset = made()
    for crops in ("grid", "random"):
        recipe = Recipe(steps=1, batch=48, crops=crops, flips=True, candidates=2)
        inputs, targets = map(to_array, Batches(dataset, recipe)[0][:2])
        assert max(np.abs(given - seen(truth, cfa)).max() for given, truth in zip(inputs, targets, strict=True)) < 2e-5
    picture = dataset.split("valid")[0]
    observed, exact = dataset.exact_example(picture, 40)
    assert np.abs(observed - seen(to_float(exact), cfa)).max() < 2e-5
    assert np.array_equal(dataset.example(picture, 40)[1], to_uint8(to_float(exact)))

    sheet = to_float(np.asarray(Image.open("data/d/patches/contact_sheet.png")))
    row = sheet[GAP : GAP + 48]
    for left in range(GAP, sheet.shape[1], 96 + 4 * GAP):
        given, truth = row[::2, left : left + 48 : 2], row[:, left + 48 + GAP : left + 96 + GAP]
        assert np.abs((given.max(2, keepdims=True) if cfa else given) - seen(truth, cfa)).max() < 1 / 255


def test_a_bayer_mosaic_is_turned_in_all_eight_ways():
    start("RGGB")
    ramp = np.add.outer(np.arange(100) / 200, np.arange(130) / 1000)[..., None]
    for seed in range(4):
        write(f"high/{seed}.png", ramp + target(seed) / 100)
        write(f"low/{seed}x2.png", seen(ramp + target(seed) / 100, "RGGB"))
    targets = to_array(Batches(made(), Recipe(steps=1, batch=64, flips=True))[0][1])[..., 1]
    slopes = [((each[-1] - each[0]).mean(), (each[:, -1] - each[:, 0]).mean()) for each in targets]
    assert len({(down > 0, across > 0, abs(down) > abs(across)) for down, across in slopes}) == 8


@pytest.mark.parametrize("cfa", [None, "GRBG"])
def test_a_network_learns_the_camera_behind_the_pairs_and_is_scored_on_them(cfa):
    start(cfa)
    made()
    add_experiment(steps=60, learning_rate=0.01, flips=True)
    main(["train", "e", "--no-tracking"])
    record = read_record(Path("results/e/train"))
    assert record.best_validation_psnr > record.classical_validation_psnr + 6
    run_evaluate(Params(), "e")
    scored = read_scores(Path("results/e/evaluate")).sets["valid"]
    assert scored.methods["model"].psnr[0] == pytest.approx(record.best_validation_psnr, abs=2)
    if cfa:
        add_experiment(recolour=0.5)
        with pytest.raises(JdsrError, match=r"e\.train\.recolour: a captured mosaic"):
            check_params(Params(), ["active"])


def test_one_target_may_have_two_inputs_and_an_edited_input_is_other_data():
    start(dtype=np.uint8)
    shutil.copy("high/0.png", "high/1.png")
    write("low/1x2.png", seen(target(0)) / 2, np.uint8)
    dataset = made()
    bright, dark = (dataset.pair(picture)[0].mean() for picture in dataset.split("train")[:2])
    assert bright / dark == pytest.approx(2, abs=0.01)
    before = dataset.training_key(), fingerprint(dataset.pictures)
    write("low/1x2.png", seen(target(0)) / 3, np.uint8)
    dataset = made()
    assert before[0] != dataset.training_key() and before[1] != fingerprint(dataset.pictures)


def test_pairs_are_left_out_whole_and_go_on_without_their_files(decoded):
    start("RGGB")
    Path("low/0x2.png").write_bytes(b"\x89PNG")
    write("high/1.png", target(4), np.uint8)
    dataset = made()
    assert left_out(dataset).keys() == {"0.png", "1.png"}
    assert left_out(dataset)["0.png"].startswith("its input 0x2.png: ")
    assert left_out(dataset)["1.png"] == "same picture as held/4.png (valid)"
    assert not unused_files(DataRuntime())
    before = contents("data")

    decoded.clear()
    zero(Path("data/d/truth", dataset.captured[-1].file))
    assert made() and contents("data") == before and sorted(decoded) == ["0x2.png", "3x2.png"]
    for gone in ("low", "high", "held", ".jdsr"):
        shutil.rmtree(gone)
    assert made() and contents("data") == before


@pytest.mark.parametrize(
    ("sources", "task", "fix"),
    [
        ({"a": PAIRS}, {"shrink": "bicubic"}, "set task.shrink to captured"),
        ({"a": folder("x")}, {}, "needs sources of kind pairs"),
        ({"a": PAIRS, "b": folder("x")}, {}, "a dataset of its own"),
        ({"a": PAIRS | {"inputs": "high/low"}}, {}, "two folders"),
        ({"a": PAIRS | {"halvings": 1}}, {}, "remove halvings"),
        ({"a": PAIRS}, {"degradations": ["shrink"]}, "small already"),
        ({"a": PAIRS}, {"degradations": ["quantise"], "cfa": "RGGB"}, "before the CFA"),
    ],
)
def test_settings_that_do_not_fit_pairs_are_refused(sources, task, fix):
    values = {"sources": sources, "task": {"scale": 2, "shrink": "captured"} | task, "patches": {}}
    with pytest.raises(JdsrError, match=fix):
        parse(DatasetSettings, values, "d")
