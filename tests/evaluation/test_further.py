"""Further metrics, degradations and kinds of model, from params.yaml to every file of scores."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from jdsr.base.layout import WATCHED, evaluate_folder
from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.evaluation import contender
from jdsr.evaluation.evaluate import score_validation
from jdsr.evaluation.plan import Plan
from jdsr.evaluation.protocol import Protocol, read_scoring
from jdsr.evaluation.scores import describe_scores, read_scores
from jdsr.files.picture import Picture
from jdsr.files.write import write_picture
from jdsr.imaging import degradations
from jdsr.imaging.vgg import Lpips
from jdsr.project.evaluations import check_evaluation, evaluate_experiment
from jdsr.project.starts import watch
from jdsr.registry.experiment import validation_of
from jdsr.task import Task
from tests.evaluation.project import photographs, write_dataset, write_params, write_training
from tests.imaging.vgg import write_stand_in

FOLDER, TASK = evaluate_folder("net"), {"scale": 2}
SETS = {"valid": photographs(1), "mine": photographs(2)}
MSE = {"file": "mine.py", "name": "mse", "lower_is_better": True}
LPIPS = {"name": "lpips", "weights": "vgg"}
SOURCE = "def mse(output, truth):\n    return ((output - truth) ** 2).mean() * {}\n"
DIM = "def dim(pixels, random):\n    return pixels * {}\n"
DEGRADED = {"noisy": [{"name": "gaussian_noise", "sigma": [0.1, 0.2]}], "dim": [{"file": "dim.py", "name": "dim"}]}
WEIGHTS = "results/net/train/weights.safetensors"
PLAIN = """
from torch import nn

class Nearest(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Conv2d(3, 3, 1)

    def forward(self, x):
        return nn.functional.interpolate(self.mix(x) + {}, scale_factor=2)
"""


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(contender, "TIMED_SIDE", 24)
    write_dataset("d", TASK, SETS)
    write_training("net", TASK)
    write_stand_in(Path("vgg"))
    Path("mine.py").write_text(SOURCE.format(1))
    Path("dim.py").write_text(DIM.format(0.5))
    return lambda **block: evaluate_experiment(write_params(tmp_path, {"net": ("d", block)}), "net")


def write_truth():
    for name, pixels in SETS["mine"].items():
        write_picture(Path(f"truth/{name}.png"), Picture(pixels))


def test_each_metric_is_in_every_file_with_its_direction(evaluate):
    scores = evaluate(metrics=["psnr", LPIPS, MSE])
    assert read_scores(FOLDER) == scores
    assert scores.lower_is_better == {"psnr": False, "ssim": False, "ciede2000": True, "lpips": True, "mse": True}
    for method in scores.sets["mine"].methods.values():
        assert -10 * np.log10(method.metrics["mse"]) == pytest.approx(method.psnr, abs=1e-4)
    model, means = scores.sets["mine"].methods["model"], json.loads((FOLDER / "metrics.json").read_text())
    assert means["mine"]["model"] == pytest.approx(model.means, rel=1e-3)
    rows = list(csv.DictReader((FOLDER / "pictures.csv").read_text().splitlines()))
    assert [float(row["lpips"]) for row in rows[1:]] == pytest.approx(model.metrics["lpips"], rel=1e-5)
    assert f"lpips {model.means['lpips']:.4g} (lower is better)" in describe_scores(scores)


def test_a_metric_is_known_by_its_code(evaluate, monkeypatch):
    def means(**block):
        return evaluate(**block).sets["mine"].methods["bicubic"].means

    plain, first = means(), means(metrics=[MSE, LPIPS])
    assert plain.items() < first.items()
    Path("mine.py").write_text(SOURCE.format(100))
    assert means(metrics=[MSE, LPIPS]) == pytest.approx(first | {"mse": 100 * first["mse"]})

    # Our own LPIPS changes while no experiment uses it. The cache still holds its old values.
    monkeypatch.setattr(Plan, "code", {"jdsr/imaging/vgg.py": "edited"})
    monkeypatch.setattr(Lpips, "__call__", lambda *_: 7.0)
    assert means() == plain and means(metrics=[LPIPS])["lpips"] == 7


def test_jdsr_score_gives_the_pipelines_figures(evaluate, capsys):
    expected = evaluate(metrics=[MSE, LPIPS]).sets["mine"].methods["model"].means
    write_truth()
    command = ["score", "--truth", "truth", "--model", WEIGHTS]
    command += ["--metric", "{name: lpips, weights: vgg}", "--metric", "{file: mine.py, name: mse}"]
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {metric: result[metric] for metric in expected} == pytest.approx(expected)
    assert main(command) == 0
    headings, _, _, mean, conditions = capsys.readouterr().out.splitlines()
    assert headings.split()[-2:] == ["lpips", "mse"] and mean.endswith(f"{expected['mse']:.4g}")
    assert "lower lpips is better" in conditions


@pytest.mark.parametrize(
    ("entry", "columns", "chosen_by"),
    [
        ({"train": {"choose_by": {"name": "ssim"}}}, [], "ssim"),
        ({"train": {"choose_by": MSE}}, ["mse"], "mse"),
        ({"train": {"choose_by": MSE}, "register": {"choose_by": "psnr"}}, [], "psnr"),
        ({"evaluate": {"metrics": [MSE, LPIPS]}, "register": {"choose_by": "mse"}}, ["mse", "lpips"], "mse"),
    ],
)
def test_the_metric_that_chooses_is_measured_too(entry, columns, chosen_by):
    settings, found = read_scoring(entry, "net")
    assert ([metric.column for metric in settings.metrics], found) == (columns, chosen_by)


@pytest.mark.parametrize("metrics", [[MSE, MSE], [MSE | {"label": "gain"}], [MSE | {"name": "psnr"}]])
def test_no_metric_takes_anothers_column(metrics):
    with pytest.raises(JdsrError, match=r"net.evaluate.metrics: there is a column .* `label`"):
        read_scoring({"evaluate": {"metrics": metrics}}, "net")


@pytest.mark.parametrize("protocol", ["rgb", "luma"])
def test_16_bits_are_scored_on_the_same_scale_and_unrounded(protocol):
    measure, truth = Protocol(protocol=protocol).measure, SETS["valid"]["p0"] // 2
    deep = truth.astype(np.uint16) * 257
    assert measure(deep, deep + 5 * 257, False) == pytest.approx(measure(truth, truth + 5, False))
    assert measure(deep, deep + 10, False)["psnr"] == pytest.approx(
        measure(truth, truth + 1, False)["psnr"] + 20 * np.log10(25.7)
    )


def test_captured_pairs_keep_their_16_bits(evaluate):
    # A flat picture between two 8-bit levels, whose input is 10 of 65,535 too bright.
    shutil.rmtree("data")
    flat = np.full((40, 40, 3), 100 * 257 + 123, np.uint16)
    dataset = write_dataset("d", TASK, {"valid": {"flat": flat}}, inputs=lambda truth: truth[::2, ::2] + 10)
    scores = evaluate(metrics=[MSE])
    bicubic = scores.sets["valid"].methods["bicubic"].means
    assert bicubic["psnr"] == pytest.approx(20 * np.log10(65535 / 10))
    assert bicubic["mse"] == pytest.approx((10 / 65535) ** 2, rel=1e-2)
    assert score_validation({}, {}, dataset, scores.settings) == ({"bicubic": bicubic["psnr"]}, False)


def test_each_degradation_gives_further_sets(evaluate, monkeypatch):
    def psnr(**block):
        scores = evaluate(degradations=DEGRADED, **block)
        return {name: scored.methods["bicubic"].means["psnr"] for name, scored in scores.sets.items()}

    plain, first = evaluate(), psnr()
    scores = read_scores(FOLDER)
    assert list(first) == ["valid", "mine", "valid+noisy", "mine+noisy", "valid+dim", "mine+dim"]
    assert first["mine+noisy"] < first["mine"] - 3 and scores.sets["mine+noisy"].degradation == "noisy"
    assert scores.sets["valid"] == plain.sets["valid"] and validation_of(scores) == validation_of(plain)
    assert len({scored.fingerprint for scored in scores.sets.values()}) == 6
    assert "mine+dim,p0," in (FOLDER / "pictures.csv").read_text()
    shutil.rmtree(FOLDER)
    shutil.rmtree(".jdsr")
    assert psnr() == first

    Path("dim.py").write_text(DIM.format(1))
    assert psnr() == first | {"valid+dim": first["valid"], "mine+dim": first["mine"]}
    monkeypatch.setattr(Plan, "code", {"jdsr/imaging/degradations.py": "edited"})
    monkeypatch.setattr(degradations, "gaussian_noise", lambda pixels, random, sigma: pixels)
    assert psnr()["mine+noisy"] == first["mine"]


def test_jdsr_score_degrades_as_the_pipeline_but_runs_no_file_unasked(evaluate, capsys):
    shutil.rmtree("data")
    task = TASK | {"degradations": [*DEGRADED["noisy"], DEGRADED["dim"][0] | {"target": True}]}
    write_dataset("d", task, SETS)
    write_training("net", task)
    write_truth()
    command = ["score", "--truth", "truth", "--model", WEIGHTS, "--json"]
    with pytest.raises(SystemExit, match=r"a degradation in dim.py; if you trust") as stop:
        main(command)
    offered = shlex.split(str(stop.value).partition(" add ")[2].partition(", or else")[0])
    assert main([*command, *offered]) == 0
    assert json.loads(capsys.readouterr().out)["psnr"] == evaluate().sets["mine"].methods["model"].means["psnr"]


def import_nearest():
    Path("plain.py").write_text(PLAIN.format(0))
    torch.save({"mix.weight": torch.eye(3)[..., None, None], "mix.bias": torch.zeros(3)}, "theirs.pth")
    assert (
        main(["import", "theirs.pth", "--network-file", "plain.py", "--name", "Nearest", "-o", "near.safetensors"]) == 0
    )
    return {"model": "near.safetensors", "network_file": "plain.py"}


def test_imported_and_onnx_models_are_compared_with(evaluate):
    near = import_nearest()
    assert main(["export", "--model", WEIGHTS, "-o", "exported.onnx"]) == 0
    scores = evaluate(compare_with=[near, "exported.onnx"])
    methods, costs = scores.sets["mine"].methods, scores.costs
    assert methods["exported"].psnr == pytest.approx(methods["model"].psnr, abs=0.01)
    truth = SETS["mine"]["p0"]
    repeated = Task(**TASK).make_small(truth, 2).repeat(2, 0).repeat(2, 1)
    assert methods["near"].psnr[0] == Protocol().psnr(truth, repeated, False)
    assert (costs["near"].parameters, costs["near"].flops_per_pixel) == (12, 18) and read_scores(FOLDER) == scores

    # An edit to its file is seen. This one makes it depend on the whole picture.
    Path("plain.py").write_text(PLAIN.format("x.mean() / 4"))
    assert evaluate(compare_with=near).sets["mine"].methods["near"].psnr[0] < methods["near"].psnr[0] - 1


@pytest.mark.parametrize(
    ("file", "fault", "message"),
    [
        ("mine.py", SOURCE.format("output"), r"mine.py: 'mse' returned shape"),
        ("dim.py", DIM.format("missing"), r"dim.py, line 2: NameError"),
        ("plain.py", PLAIN.format(0).replace("mix", "blend"), r"compare_with: near.safetensors: .* not fit plain.py"),
    ],
)
def test_each_file_is_watched_and_checked(evaluate, tmp_path, file, fault, message):
    block = {"metrics": [MSE, LPIPS], "degradations": DEGRADED, "compare_with": import_nearest()}
    params = write_params(tmp_path, {"net": ("d", block)})
    check_evaluation(params, "active", "net", {"net": Task(**TASK)}, is_active=True)
    params.values["active"]["experiments"]["net"]["train"] = {"steps": 1}
    params.values["active"]["datasets"]["d"]["task"] = TASK
    watch(params)
    before = (WATCHED / "net.json").read_text()
    Path(file).write_text(fault)
    watch(params)
    assert (WATCHED / "net.json").read_text() != before
    with pytest.raises(JdsrError, match=message):
        check_evaluation(params, "active", "net", {"net": Task(**TASK)}, is_active=True)
