"""No picture is scored twice, and no score outlives what it was made of."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from jdsr.base.layout import evaluate_folder
from jdsr.errors import JdsrError
from jdsr.evaluation import contender, protocol
from jdsr.evaluation.plan import Plan
from jdsr.evaluation.scores import read_scores
from jdsr.inference import restorer
from jdsr.models import classical
from jdsr.project.evaluations import evaluate_experiment
from tests.evaluation.project import JOINT, X4, photographs, write_dataset, write_params, write_training
from tests.helpers import ROOT

FOLDER = evaluate_folder("net")
SETS = {"valid": photographs(1), "mine": photographs(5)}
SMALL = (32, 40)  # the size of their inputs


@pytest.fixture
def params(tmp_path, monkeypatch):
    """Of a project in which `net` has been scored."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(contender, "TIMED_SIDE", 24)
    write_dataset("d", JOINT, SETS)
    write_training("net", JOINT)
    write_training("other", {"scale": 2}, seed=1)
    params = write_params(tmp_path, {"net": ("d", {"compare_with": "other"}), "other": ("d", {})})
    evaluate_experiment(params, "net")
    return params


@pytest.fixture
def runs(monkeypatch):
    """Counts, from now on, how often each class of network meets a picture's mosaic."""
    counts, restore = Counter(), restorer.Restorer.__call__

    def counted(self, observed):
        counts[type(self.network).__name__] += observed.shape[1:] == (1, *SMALL)
        return restore(self, observed)

    monkeypatch.setattr(restorer.Restorer, "__call__", counted)
    return counts


def block(params):
    return params.values["active"]["experiments"]["net"]


def stamps():
    return {file: (file.stat().st_ino, file.read_bytes()) for file in FOLDER.rglob("*.*")}


def means(scores):
    return {name: method.means for name, method in scores.sets["mine"].methods.items()}


def edit_our_code(monkeypatch):
    monkeypatch.setattr(Plan, "code", {"jdsr/evaluation/evaluate.py": "edited"})


def test_standing_scores_need_no_torch_and_no_cache(params):
    before = stamps()
    shutil.rmtree(".jdsr")
    script = (
        "import sys, stages.results, jdsr.settings; stages.results.run_evaluate(jdsr.settings.Params(), 'net'); "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", f"import sys; sys.path[:0] = [{str(ROOT)!r}]; {script}"], check=True)
    assert stamps() == before


def test_an_edit_that_changes_no_result_rewrites_nothing(params, monkeypatch):
    before = stamps()
    shutil.rmtree(".jdsr")
    edit_our_code(monkeypatch)
    evaluate_experiment(params, "net")
    assert stamps() == before


@pytest.mark.parametrize(
    ("owner", "name", "change"),
    [
        (protocol, "ssim", lambda result: result + 0.001),
        (restorer, "assemble", lambda result: result.roll(1, -1)),
        (classical.Demosaic, "forward", lambda result: result * 0.99),
    ],
)
def test_an_edit_that_changes_a_result_is_seen_through_the_cache(params, monkeypatch, owner, name, change):
    before, original = means(read_scores(FOLDER)), getattr(owner, name)
    edit_our_code(monkeypatch)
    monkeypatch.setattr(owner, name, lambda *arguments: change(original(*arguments)))
    assert means(evaluate_experiment(params, "net"))["malvar+other"] != before["malvar+other"]


def test_other_weights_settings_and_pictures_are_scored_anew(params):
    first = means(read_scores(FOLDER))
    write_training("other", {"scale": 2}, seed=2)
    second = means(evaluate_experiment(params, "net"))
    assert [name for name in first if first[name] != second[name]] == ["bilinear+other", "malvar+other"]
    write_training("net", JOINT, seed=3)
    third = means(evaluate_experiment(params, "net"))
    assert [name for name in first if third[name] != second[name]] == ["model"]
    block(params)["evaluate"]["shave"] = 0
    fourth = means(evaluate_experiment(params, "net"))
    shutil.rmtree("data")
    write_dataset("d", JOINT | {"shrink": "progressive"}, SETS)
    scores = evaluate_experiment(params, "net")
    assert all(third[name] != fourth[name] != means(scores)[name] for name in first)
    assert len(list(FOLDER.glob("crops/*"))) == len({e.file for each in scores.sets.values() for e in each.examples})


def test_an_edit_to_the_users_second_file_is_seen(params, tmp_path):
    source = (ROOT / "jdsr/models/compact.py").read_text()
    Path("mine.py").write_text(
        f"{source}\nimport my_gain\n\nclass Mine(NETWORK):\n"
        "    def forward(self, observed):\n        return super().forward(observed) * my_gain.GAIN\n\nNETWORK = Mine\n"
    )
    write_training("net", JOINT, file="mine.py")
    block(params)["network"] = {"file": "mine.py"}
    results = []
    for text in ("GAIN = 1", "GAIN = 0.5"):
        Path("my_gain.py").write_text(text)
        results.append(means(evaluate_experiment(params, "net"))["model"]["psnr"])
    assert results[0] > results[1] + 3


def test_each_demosaicer_runs_once_a_picture_and_then_only_for_the_examples(params, runs):
    before = means(read_scores(FOLDER))
    shutil.rmtree(".jdsr")
    shutil.rmtree(FOLDER)
    evaluate_experiment(params, "net")
    assert +runs == {"LinearDemosaicer": 2 * 6, "Compact": 6}
    runs.clear()
    shutil.rmtree(FOLDER)
    scores = evaluate_experiment(params, "net")
    examples = sum(len(scored.examples) for scored in scores.sets.values())
    assert +runs == {"LinearDemosaicer": examples, "Compact": examples} and means(scores) == before


@pytest.mark.parametrize("pattern", ["scores.json", "metrics.json", "pictures.csv", "crops/*"])
def test_cut_files_mend_themselves(params, pattern):
    before = {file: content for file, (_, content) in stamps().items() if file.name != "scores.json"}
    for file in [*FOLDER.glob(pattern), *Path(".jdsr/scores").iterdir()]:
        file.write_bytes(file.read_bytes()[:100])
    if pattern == "scores.json":
        with pytest.raises(JdsrError, match=r"scores.json: damaged or cut short; run `dvc repro`"):
            read_scores(FOLDER)
    assert evaluate_experiment(params, "net") == read_scores(FOLDER)
    assert {file: file.read_bytes() for file in before} == before


def test_a_new_label_needs_no_scoring(params, runs):
    shutil.rmtree(".jdsr")
    params.values["active"]["demonstration"] = True
    evaluate_experiment(params, "net")
    assert json.loads((FOLDER / "metrics.json").read_text())["demonstration"] and not runs


def test_weights_for_another_task_are_refused(params):
    write_training("net", X4)
    with pytest.raises(JdsrError, match=r"does x4 from luma.*but data/d holds x2"):
        evaluate_experiment(params, "net")
