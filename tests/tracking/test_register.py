import json
import math
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import stages.results
from jdsr.base.hashing import hash_file
from jdsr.base.layout import REPORT, evaluate_folder, train_folder
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import read_scores
from jdsr.project.evaluations import evaluate_experiment
from jdsr.registry.versions import download_weights, registered_work
from jdsr.settings import Params
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.record import WEIGHTS, read_record
from tests.tracking.project import (
    BETTER,
    GOOD,
    NAME,
    add_version,
    jdsr,
    leave_training,
    mlflow_client,
    python,
    registered,
    set_param,
)

pytestmark = pytest.mark.usefixtures("project")


def store_files():
    with closing(sqlite3.connect("mlflow/mlflow.db")) as database:
        rows = list(database.iterdump())
    return rows, {path: path.stat().st_mtime_ns for path in Path("mlflow/artifacts").rglob("*") if path.is_file()}


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def test_a_version_carries_its_lineage_scores_and_card():
    add_version(GOOD)
    version, client = registered().version("candidate"), mlflow_client()
    scores = read_scores(evaluate_folder(NAME))
    valid, test = (scores.sets[name].methods for name in ("valid", "my_test"))
    assert version.lineage.train_data == read_record(train_folder(NAME)).data["train"]
    assert (version.lineage.valid_psnr, version.lineage.classical_psnr) == (
        *valid["model"].psnr,
        *valid["bicubic"].psnr,
    )
    assert len(version.tags) <= 14
    card = [line.split() for line in client.get_model_version(NAME, "1").description.splitlines()]
    assert ["my_test", "this", "version", f"{test['model'].psnr[0]:.2f}"] in [line[:4] for line in card]
    run = client.get_run(version.run_id)
    assert (run.info.status, run.data.params["recipe.amount"]) == ("FINISHED", str(GOOD))
    assert [each.dataset.name for each in run.inputs.dataset_inputs] == ["few"]
    assert run.data.metrics["my_test/bicubic/psnr"] == test["bicubic"].psnr[0]
    assert hash_file(download_weights(f"models:/{NAME}@candidate")) == hash_file(train_folder(NAME) / WEIGHTS)


def test_the_commit_is_recorded_with_whether_the_files_match_it():
    add_version(0.0)
    git("init")
    Path(".gitignore").write_text("/.jdsr/\n/mlflow/\n/results/\n__pycache__/\n")
    git("add", ".")
    git("commit", "-m", "Start")
    Path("dvc.lock").write_text("the pipeline's own")
    add_version(GOOD)
    set_param("active.name", "edited")
    add_version(BETTER)
    states = [(each.lineage.git_commit, each.lineage.git_dirty) for each in registered().versions.values()]
    assert states == [("none", None), (git("rev-parse", "HEAD"), False), (git("rev-parse", "HEAD"), True)]


def test_registering_again_writes_nothing_and_returning_to_old_weights_adds_no_version():
    add_version(GOOD)
    before = store_files()
    stages.results.run_register(Params(), NAME)
    assert store_files() == before
    add_version(BETTER)
    assert registered().aliases == {"candidate": 2}
    add_version(GOOD)
    assert (list(registered().versions), registered().aliases) == ([1, 2], {"candidate": 1})


def test_a_deleted_database_is_rebuilt_from_the_results_alone_and_the_next_time_needs_no_torch():
    add_version(GOOD)
    shutil.rmtree("mlflow")
    shutil.rmtree("data")
    os.chdir(shutil.copytree(".", "../clone"))  # MLflow keeps a connection for each address that it has seen
    code = f"""
import runpy, sys
sys.argv[1:] = ["register", {NAME!r}]
runpy.run_module("stages", run_name="__main__")
assert "torch" not in sys.modules
"""
    jdsr("register", NAME)
    assert "version 1 (unchanged)" in python("-c", code)
    history = mlflow_client().get_metric_history(registered().version(1).run_id, "loss")
    assert [(point.step, point.value) for point in history] == [(1, 0.5), (2, 0.25)]
    assert json.loads(Path("results", NAME, "registered.json").read_text())["version"] == 1
    assert not Path("mlruns").exists()


def test_deleted_files_and_a_deleted_run_are_put_back():
    add_version(GOOD)
    shutil.rmtree("mlflow/artifacts")
    mlflow_client().delete_run(registered().version(1).run_id)
    jdsr("register", NAME)
    assert download_weights(f"models:/{NAME}/1").is_file()
    assert len(mlflow_client().get_metric_history(registered().version(1).run_id, "loss")) == 2


def test_a_new_protocol_replaces_the_scores_and_both_are_named():
    add_version(GOOD)
    before = registered().version(1).lineage
    set_param(f"active.experiments.{NAME}.evaluate", {"protocol": "luma", "self_ensemble": True})
    jdsr("register", NAME)
    (version,), client = registered().versions.values(), mlflow_client()
    methods, card = read_scores(evaluate_folder(NAME)).sets["valid"].methods, client.get_model_version(NAME, "1")
    assert version.lineage.valid_psnr == methods["model"].psnr[0] != before.valid_psnr
    assert version.lineage.validation != before.validation and not version.lineage.warning
    assert "luma" in card.description and "served without it" in card.description

    set_param(f"active.experiments.{NAME}.evaluate", {})
    jdsr("register", NAME)
    run = client.get_run(version.run_id)
    assert run.data.metrics["valid/model/psnr"] == before.valid_psnr
    assert math.isnan(run.data.metrics["valid/model__self-ensemble/psnr"])
    named = {
        run.data.tags[f"jdsr.scoring.step_{point.step}"]: point.value
        for point in client.get_metric_history(version.run_id, "valid/model/psnr")
    }
    luma = version.lineage.valid_psnr
    assert named == {"RGB, 4 pixels shaved": before.valid_psnr, "BT.601 luma, 4 pixels shaved": luma}
    assert run.data.tags["jdsr.scoring"] == "RGB, 4 pixels shaved"


def test_the_work_behind_all_versions_is_known(tmp_path):
    for amount in (GOOD, BETTER):
        add_version(amount, key=str(amount))
    work = registered_work(TrackingRuntime())
    assert work.keys == {str(GOOD), str(BETTER)} and hash_file(train_folder(NAME) / WEIGHTS) in work.weights
    os.chdir(tmp_path)
    assert registered_work(TrackingRuntime()) == (set(), set())


def test_another_store_is_named_once_by_each_command(capsys):
    add_version(GOOD)
    assert "MLflow at" not in capsys.readouterr().out
    os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///./mlflow/mlflow.db"
    for command in ("register", "promote"):
        jdsr(command, NAME)
        assert capsys.readouterr().out.count("MLflow at sqlite:///./mlflow/mlflow.db (MLFLOW_TRACKING_URI)") == 1


def test_other_weights_under_one_key_leave_the_first_version_whole():
    add_version(GOOD, key="same")
    add_version(BETTER, key="same")
    assert len({hash_file(download_weights(f"models:/{NAME}/{number}")) for number in (1, 2)}) == 2


def test_the_stage_refuses_scores_of_other_weights():
    add_version(GOOD)
    leave_training(BETTER)
    with pytest.raises(JdsrError, match="scores of other weights"):
        stages.results.run_register(Params(), NAME)


def test_weights_that_changed_since_training_are_not_registered():
    add_version(GOOD)
    weights = train_folder(NAME) / WEIGHTS
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))  # still a whole file
    with pytest.raises(JdsrError, match=f"{WEIGHTS}: missing or damaged"):
        evaluate_experiment(Params(), NAME)
    with pytest.raises(JdsrError, match=f"{WEIGHTS}: missing or damaged"):
        stages.results.run_register(Params(), NAME)
    assert list(registered().versions) == [1]


def test_damaged_weights_are_noticed():
    add_version(GOOD)
    next(Path("mlflow").rglob(WEIGHTS)).write_bytes(b"cut")
    with pytest.raises(JdsrError, match="damaged"):
        download_weights(f"models:/{NAME}/latest")


def test_each_report_is_logged_once():
    add_version(GOOD)
    stages.results.run_register(Params(), NAME)
    REPORT.parent.mkdir(exist_ok=True)
    for page in ("first", "second"):
        REPORT.write_text(page)
        stages.results.run_publish(Params())
        (logged,) = Path("mlflow").rglob(REPORT.name)
        written = logged.stat().st_ino
        stages.results.run_publish(Params())
        assert (logged.read_text(), logged.stat().st_ino) == (page, written)


def test_wrong_names_get_a_fix():
    with pytest.raises(SystemExit, match="train this experiment first"):
        jdsr("register", NAME)
    add_version(GOOD)
    fixes = {
        "models:/tinny@candidate": "did you mean 'tiny'",
        "models:/tiny@champion": "run `jdsr promote tiny`",
        "models:/tiny/7": "no version or alias '7'",
        "models:/tiny": "write models:/NAME@champion",
        "models:/it's/1": "not a model's name",
    }
    for uri, fix in fixes.items():
        with pytest.raises(JdsrError, match=fix):
            download_weights(uri)
