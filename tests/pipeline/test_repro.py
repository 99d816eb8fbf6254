"""The default profile, whole, on the real DVC, Ray and MLflow. The tests share one run, in this order."""

import json
import os
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from jdsr.project.init import create_project
from tests.pipeline.project import ALWAYS, edited, run, stages_run, versions

EXPERIMENTS = ["quick_joint", "quick_lpcn", "quick_lpcn_plus"]


@pytest.fixture(scope="module", autouse=True)
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline") / "mon projet d'été"
    create_project(folder)
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        # As after `make install` in such a folder, Python's own path has a space and an accent.
        (environment := folder.with_name("un env d'été")).symlink_to(sys.prefix)
        patch.setenv("PATH", str(environment / "bin"), prepend=os.pathsep)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        output = run("dvc", "repro")
        run("git", "add", "--all")
        run("git", "commit", "--message", "First run")
        yield output


def test_three_models_beat_their_baselines_and_are_registered(first_run):
    assert versions() == [(name, 1) for name in EXPERIMENTS]
    shown = json.loads(run("dvc", "metrics", "show", "--json"))[""]["data"]
    for name in EXPERIMENTS:
        metrics = shown[f"results/{name}/evaluate/metrics.json"]["data"]
        scores = {method: score["psnr"] for method, score in metrics["samples"].items()}
        assert scores.pop("model") - max(scores.values()) >= 0.7, name
        assert metrics["demonstration"] is True
    assert "demonstration" in Path("report/report.html").read_text().lower()


def test_a_second_run_with_other_workers_repeats_nothing():
    with edited("params.yaml", "workers: null  # null is one for each GPU", "workers: 1  #"):
        assert stages_run(run("dvc", "repro")) == set()
    assert versions() == [(name, 1) for name in EXPERIMENTS]


def test_a_deleted_registry_is_filled_again_as_far_as_is_asked_for():
    shutil.rmtree("mlflow")
    assert stages_run(run("dvc", "repro", "--allow-missing", "register@quick_lpcn")) == {"register@quick_lpcn"}
    assert stages_run(run("dvc", "repro")) == {"register@quick_joint", "register@quick_lpcn_plus", "report", "publish"}
    assert len(list(Path("mlflow").rglob("report.html"))) == len(EXPERIMENTS)
    assert run("jdsr", "models").count("candidate") >= len(EXPERIMENTS)


def test_an_edit_to_one_experiment_makes_no_other_stale():
    with edited("params.yaml", "plus: true, width: 16", "plus: true, width: 20"):
        stale = {name for name in json.loads(run("dvc", "status", "--json")) if not name.startswith(ALWAYS)}
    assert stale == {"train@quick_lpcn_plus", "evaluate@quick_lpcn_plus", "report"}


def test_a_mistyped_key_stops_the_run_before_any_work():
    with edited("params.yaml", "learning_rate: 0.015", "learning_rat: 0.015"):
        output = run("dvc", "repro", check=False)
    assert "active.experiments.quick_joint.train.learning_rat: unknown key; did you mean 'learning_rate'?" in output
    assert re.findall(r"Running stage '(.+)':", output) == ["check"]
    run("dvc", "checkout")


def test_results_can_be_pushed_and_pulled(tmp_path):
    weights = Path("results/quick_joint/train/weights.safetensors")
    before = weights.read_bytes()
    run("dvc", "remote", "add", "--local", "--default", "shelf", tmp_path)
    run("dvc", "push")
    for folder in (".dvc/cache", "data", weights.parent):
        shutil.rmtree(folder)
    run("dvc", "pull")
    assert weights.read_bytes() == before


def test_an_experiment_changes_one_model_and_can_be_compared():
    output = run("dvc", "exp", "run", "-S", "active.experiments.quick_joint.evaluate.protocol=luma")
    expected = {"train@quick_joint", "evaluate@quick_joint", "register@quick_joint", "report", "publish"}
    assert stages_run(output) == expected
    assert "quick_joint: already trained" in output
    changes = json.loads(run("dvc", "metrics", "diff", "--json"))
    assert list(changes) == ["results/quick_joint/evaluate/metrics.json"]
    run("dvc", "plots", "diff")
    assert "validation_psnr" in Path("dvc_plots/index.html").read_text()
    # DVC has rewritten params.yaml without the other profiles' anchors.
    run("jdsr", "use", "paper")
    assert "train@lpcn_plus" in run("dvc", "dag", "--dot")
