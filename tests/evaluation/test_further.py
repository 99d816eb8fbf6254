"""Further metrics, from params.yaml to every file of scores."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from jdsr.base.layout import evaluate_folder
from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.evaluation import contender
from jdsr.evaluation.plan import Plan
from jdsr.evaluation.protocol import Protocol, read_scoring
from jdsr.evaluation.scores import describe_scores, read_scores
from jdsr.files.picture import Picture
from jdsr.files.write import write_picture
from jdsr.imaging.vgg import Lpips
from jdsr.project.evaluations import evaluate_experiment
from tests.evaluation.project import photographs, write_dataset, write_params, write_training
from tests.imaging.vgg import write_stand_in

FOLDER, TASK = evaluate_folder("net"), {"scale": 2}
SETS = {"valid": photographs(1), "mine": photographs(2)}
MSE = {"file": "mine.py", "name": "mse", "lower_is_better": True}
LPIPS = {"name": "lpips", "weights": "vgg"}
SOURCE = "def mse(output, truth):\n    return ((output - truth) ** 2).mean() * {}\n"


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(contender, "TIMED_SIDE", 24)
    write_dataset("d", TASK, SETS)
    write_training("net", TASK)
    write_stand_in(Path("vgg"))
    Path("mine.py").write_text(SOURCE.format(1))
    return lambda **block: evaluate_experiment(write_params(tmp_path, {"net": ("d", block)}), "net")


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
    for name, pixels in SETS["mine"].items():
        write_picture(Path(f"truth/{name}.png"), Picture(pixels))
    command = ["score", "--truth", "truth", "--model", "results/net/train/weights.safetensors"]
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
