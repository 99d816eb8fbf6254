import csv
import json
import shutil
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import stages.results
from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_file
from jdsr.base.layout import evaluate_folder, train_folder
from jdsr.errors import JdsrError
from jdsr.evaluation.contender import Contender
from jdsr.evaluation.evaluate import score_validation
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.evaluation.scores import read_scores
from jdsr.models.weights import save_weights
from jdsr.project.evaluations import compared_weights, evaluate_experiment
from jdsr.settings import parse
from jdsr.task import Task
from tests.evaluation.project import JOINT, X4, photographs, write_dataset, write_params, write_training
from tests.helpers import ROOT, random_network


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(tmp_path, block, demonstration=False):
    stages.results.run_evaluate(write_params(tmp_path, {"net": ("d", block)}, demonstration), "net")
    return read_scores(evaluate_folder("net"))


def test_the_stage_scores_each_set_beside_the_classical_baselines(tmp_path, capsys):
    dataset = write_dataset("d", JOINT, {"valid": photographs(2), "mine": photographs(5)})
    network = write_training("net", JOINT)
    scores = run(tmp_path, {}, demonstration=True)

    folder = evaluate_folder("net")
    metrics = json.loads((folder / "metrics.json").read_text())
    assert list(metrics) == ["demonstration", "valid", "mine"]
    assert metrics["demonstration"] is True and "a demonstration" in capsys.readouterr().out
    assert list(metrics["mine"]) == ["bilinear+bicubic", "malvar+bicubic", "model"]
    assert list(metrics["mine"]["model"]) == ["psnr", "ssim", "ciede2000"]
    expected = [
        peak_signal_noise_ratio(truth[4:-4, 4:-4], Contender(network)(observed)[4:-4, 4:-4])
        for observed, truth in map(dataset.example, dataset.split("test"))
    ]
    assert scores.sets["mine"].methods["model"].psnr == pytest.approx(expected)
    assert metrics["mine"]["model"]["psnr"] == pytest.approx(np.mean(expected), abs=1e-4)
    gain = np.mean(expected) - metrics["mine"]["malvar+bicubic"]["psnr"]
    assert scores.sets["mine"].gains["malvar+bicubic"].mean == pytest.approx(gain, abs=1e-4)
    assert scores.weights_sha256 == hash_file(train_folder("net") / "weights.safetensors")
    assert len(list(csv.DictReader((folder / "pictures.csv").read_text().splitlines()))) == 7

    worst = next(example for example in scores.sets["mine"].examples if "lowest PSNR" in example.reasons)
    assert worst.picture == f"p{np.argmin(expected)}"
    assert Image.open(folder / worst.file).size == (3 * 72, 56)


def test_a_name_like_a_formula_stays_text_in_the_table(tmp_path):
    write_dataset("d", X4, {"valid": {"=1+1": photographs(1)["p0"]}})
    write_training("net", X4)
    run(tmp_path, {})
    (row,) = csv.DictReader((evaluate_folder("net") / "pictures.csv").read_text().splitlines())
    assert row["picture"] == "'=1+1"


def test_validation_agrees_with_the_stage_and_needs_no_test_picture(tmp_path):
    dataset = write_dataset("d", X4, {"valid": photographs(2), "mine": photographs(1)})
    network = write_training("net", X4)
    block = {"protocol": "luma", "crop": 48, "self_ensemble": True}
    methods = run(tmp_path, block).sets["valid"].methods
    assert methods["model"].psnr != methods["model, self-ensemble"].psnr
    (dataset.folder / "truth" / dataset.split("test")[0].file).unlink()
    assert score_validation({"it": network}, {}, dataset, EvaluateSettings(**block))[0] == pytest.approx(
        {"it": methods["model"].means["psnr"], "bicubic": methods["bicubic"].means["psnr"]}
    )
    with pytest.raises(JdsrError, match="other does x2 from RGGB"):
        score_validation({"other": random_network("compact", JOINT)}, {}, dataset, EvaluateSettings())


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ({"scale": 2, "channels": "luma"}, ["bilinear+other", "malvar+other"]),
        ({"scale": 1, "cfa": "RGGB"}, ["other+bicubic"]),
        (JOINT, ["other"]),
    ],
)
def test_other_weights_take_the_place_that_their_task_fits(tmp_path, task, rows):
    write_dataset("d", JOINT, {"valid": photographs(1)})
    write_training("net", JOINT)
    write_training("other", task, seed=1)
    costs = run(tmp_path, {"compare_with": "results/other/train/weights.safetensors"}).costs
    assert [name for name, cost in costs.items() if cost.kind == "learned"] == rows


def test_compare_with_takes_experiments_shipped_models_and_files(tmp_path, capsys):
    write_dataset("d", X4, {"valid": photographs(2)})
    for seed, name in enumerate(["net", "other", "start"]):
        write_training(name, X4, seed=seed)
    shutil.copy(train_folder("start") / "weights.safetensors", "other.safetensors")
    listed = ["other", "x4", "other.safetensors", "start", "jdsr/models/classical.py"]
    params = write_params(tmp_path, {"net": ("d", {"compare_with": listed}), "other": ("d", {}), "start": ("d", None)})
    assert compared_weights(params, "other") == compared_weights(params, "start") == {}
    assert compared_weights(params, "net")["other"] == train_folder("other") / "weights.safetensors"
    stages.results.run_evaluate(params, "net")
    scores = read_scores(evaluate_folder("net"))
    assert list(scores.sets["valid"].gains) == [
        "bicubic",
        "other",
        "x4",
        "other.safetensors (weights)",
        "start (weights)",
    ]
    assert scores.origins["x4"].network["file"] == "jdsr/models/compact.py"
    assert "over x4: the model LOSES to it" in capsys.readouterr().out
    with pytest.raises(JdsrError, match=r"compare_with: nothing: no such model"):
        run(tmp_path, {"compare_with": "nothing"})


def test_the_start_is_scored_only_while_it_is_what_the_run_began_from(tmp_path, capsys):
    write_dataset("d", X4, {"valid": photographs(2)})
    write_training("first", X4, seed=1)
    write_training("net", X4, start_from="first", classical=31)
    params = write_params(tmp_path, {"first": ("d", {}), "net": ("d", {})})
    params.values["active"]["experiments"]["net"]["train"] = {"start_from": "first"}
    first = evaluate_experiment(params, "first").sets["valid"].methods["model"]
    stages.results.run_evaluate(params, "net")
    scores, printed = read_scores(evaluate_folder("net")), capsys.readouterr().out
    assert scores.sets["valid"].methods["start"] == first and scores.costs["start"].kind == "learned"
    assert "over start" in printed and "the training FAILED: its 29.80 dB" in printed

    write_training("first", X4, seed=2)
    assert evaluate_experiment(params, "net") == scores
    shutil.rmtree(evaluate_folder("net"))
    scores = evaluate_experiment(params, "net")
    assert "start" not in scores.costs and "since first is not known to be" in scores.notes[0]

    write_training("first", {"scale": 2})
    write_training("net", X4, seed=3, start_from="first")
    scores = evaluate_experiment(params, "net")
    assert "start" not in scores.costs and "since it does x2" in scores.notes[0]


def test_scores_of_format_1_open_whole_and_are_then_made_anew(tmp_path):
    released = json.loads((ROOT / "tests/evaluation/scores_format_1.json").read_text())
    write_json(evaluate_folder("net") / "scores.json", released)
    scores = read_scores(evaluate_folder("net"))
    assert scores.subject == "model, self-ensemble" and scores.costs[scores.subject].kind == "ensemble"
    assert scores.sets["valid"].methods[scores.subject].model_dump() == released["sets"]["valid"]["methods"]["model"]
    assert scores.settings.compare_with == () and "wall time" in scores.timing

    write_dataset("d", X4, {"valid": photographs(2)})
    write_training("net", X4)
    again = run(tmp_path, released["settings"]).sets["valid"].methods
    for name in ("bicubic", "model, self-ensemble"):
        assert again[name].means == pytest.approx(scores.sets["valid"].methods[name].means, abs=1e-3)


def test_grey_pictures_in_colour_files_are_noted_under_luma(tmp_path):
    dataset = write_dataset("d", X4, {"valid": {"ash": photographs(1)["p0"][..., [1, 1, 1]], **photographs(2)}})
    index = dataset.folder / "truth/index.json"
    index.write_text(index.read_text().replace('"grey": true', '"grey": false'))
    write_training("net", X4)
    assert run(tmp_path, {"protocol": "luma"}).sets["valid"].notes[0].endswith("a grey file: ash")
    assert run(tmp_path, {"protocol": "rgb"}).sets["valid"].notes == []


def test_weights_for_another_scale_are_refused(tmp_path):
    write_dataset("d", JOINT, {"valid": photographs(1)})
    write_training("net", JOINT)
    write_training("other", X4)
    with pytest.raises(JdsrError, match=r"active.experiments.net.evaluate: other does x4"):
        run(tmp_path, {"compare_with": "results/other/train/weights.safetensors"})


def test_a_users_network_loads_from_the_experiments_file_only(tmp_path):
    write_dataset("d", JOINT, {"valid": photographs(1)})
    shutil.copy(ROOT / "jdsr/models/compact.py", "mine.py")
    network = write_training("net", JOINT, file="mine.py")
    save_weights(tmp_path / "foreign.safetensors", network, "theirs.py")
    params = write_params(tmp_path, {"net": ("d", {})})
    block = params.values["active"]["experiments"]["net"]
    block["network"] = {"file": "mine.py"}
    stages.results.run_evaluate(params, "net")
    block["evaluate"] = {"compare_with": "foreign.safetensors"}
    with pytest.raises(JdsrError, match=r"made by theirs\.py"):
        stages.results.run_evaluate(params, "net")


def test_damaged_ground_truth_gets_no_score(tmp_path):
    dataset = write_dataset("d", X4, {"valid": photographs(1)})
    write_training("net", X4)
    np.save(dataset.folder / "truth/0.npy", np.zeros((64, 80, 3), np.uint8))
    with pytest.raises(JdsrError, match=r"0\.npy"):
        run(tmp_path, {})


def test_damaged_weights_get_no_score(tmp_path):
    write_dataset("d", X4, {"valid": photographs(1)})
    write_training("net", X4)
    weights = train_folder("net") / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    with pytest.raises(JdsrError, match=r"weights\.safetensors: missing or damaged"):
        run(tmp_path, {})


def test_a_diverged_network_gets_no_score():
    network = random_network("compact", X4, width=4, blocks=0)
    network.tail.bias.fill_(torch.nan)
    with pytest.raises(JdsrError, match="not numbers"):
        Contender(network)(np.zeros((8, 8, 3), np.float32))


def test_a_picture_too_small_to_score_is_named(tmp_path):
    write_dataset("d", X4, {"valid": photographs(1, side=16)})
    write_training("net", X4)
    with pytest.raises(JdsrError, match="valid/p0: 32x16 is too small"):
        run(tmp_path, {})


def test_memory_does_not_grow_with_the_number_of_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr("jdsr.evaluation.contender.TIMED_SIDE", 24)
    write_training("net", X4)
    peaks = []
    for count in (3, 3, 30):  # the first run pays for imports
        for made in ("data", ".jdsr", evaluate_folder("net")):
            shutil.rmtree(made, ignore_errors=True)
        write_dataset("d", X4, {"valid": photographs(count, side=128)})
        tracemalloc.start()
        run(tmp_path, {"protocol": "luma"})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 27 * 128 * 144 * 3 / 2


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"protocl": "rgb"}, "did you mean 'protocol'"),
        ({"crop": 10}, "at least 19"),
        ({"compare_with": {"a": 1}}, "compare_with.0.a: unknown key; use one of: model"),
        ({"demosaicers": ["flexisp"]}, "must be 'demosaicnet'"),
    ],
)
def test_bad_settings_state_the_fix(block, message):
    with pytest.raises(JdsrError, match=message):
        parse(EvaluateSettings, block, "evaluate")


def test_settings_are_checked_against_the_task():
    with pytest.raises(ValueError, match="takes Bayer mosaics"):
        EvaluateSettings(demosaicers=["demosaicnet"]).check_task(Task(scale=2, cfa="XTRANS"))
    with pytest.raises(ValueError, match="at least 24"):
        EvaluateSettings(crop=20).check_task(Task(scale=2, cfa="XTRANS"))
