"""What `check` notices for the stages that do not always run, and what it spares them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

import jdsr.project.check
import stages.results
import stages.training
from jdsr.base.layout import REPORT, SCORED, evaluate_folder
from jdsr.base.marks import is_marked
from jdsr.errors import JdsrError
from jdsr.registry import standing
from jdsr.settings import Params
from tests.datasets.project import zero
from tests.tracking.project import BETTER, GOOD, NAME, add_version, mlflow_client, python, registered, set_param, stored
from tests.tracking.project import jdsr as command

SELECT, REGISTER, PUBLISH = "select@few", f"register@{NAME}", "publish"


def stale():
    stages.training.run_check(Params())
    return {stage for stage in (SELECT, REGISTER, PUBLISH) if not is_marked(stage)}


def register_and_publish():
    stages.results.run_register(Params(), NAME)
    stages.results.run_publish(Params())


@pytest.fixture
def finished(project):
    Path("params.yaml").write_text(json.dumps(Params().values | {"format": 1, "profiles": {}}))
    add_version(GOOD)
    REPORT.parent.mkdir()
    REPORT.write_text("the page")
    register_and_publish()
    assert stale() == set()


def test_with_nothing_to_do_neither_torch_nor_mlflow_is_loaded(finished):
    code = "import sys, stages.__main__; stages.__main__.run_stage('check'); print(*sys.modules)"
    assert not {"torch", "mlflow", "sqlalchemy"} & set(python("-c", code).split())
    assert stale() == set()


@pytest.mark.parametrize("on_this_disk", [True, False])
def test_each_change_to_the_registry_is_noticed_and_mended(finished, monkeypatch, on_this_disk):
    if not on_this_disk:  # as a server, which is asked each time
        monkeypatch.setattr(standing, "_places", lambda *_: [])
        standing.LAST_ANSWER.unlink()
    client, run_id = mlflow_client(), registered().version(1).run_id
    changes = [
        lambda: zero(stored(1, "model/data/network/weights.safetensors")),
        lambda: stored(1, "scores.json").unlink(),
        lambda: client.delete_registered_model_alias(NAME, "candidate"),
        lambda: client.delete_run(run_id),
        lambda: client.delete_registered_model(NAME),
        lambda: set_param(f"active.experiments.{NAME}.register", {"promote": True}),
    ]
    for change in changes:
        change()
        assert stale() == {REGISTER, PUBLISH}
        register_and_publish()
        assert stale() == set()
    client.create_registered_model("another")
    assert stale() == set()
    client.delete_tag(registered().version("candidate").run_id, "jdsr.report")
    assert stale() == {PUBLISH}


def test_another_store_a_copy_and_results_from_elsewhere_are_not_taken_on_trust(finished, monkeypatch):
    original = Path.cwd()
    os.chdir(shutil.copytree(".", "../copy"))
    shutil.rmtree("mlflow")
    assert stale() == {REGISTER, PUBLISH}
    os.chdir(original)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
    assert stale() == {REGISTER, PUBLISH} and not Path("other.db").exists()
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    register_and_publish()
    with (evaluate_folder(NAME) / "scores.json").open("a") as scores:
        scores.write("\n")
    assert stale() == {REGISTER, PUBLISH}


@pytest.mark.parametrize("change", ["a new photograph", "an edited one", "a setting", "a source that fails"])
def test_select_runs_when_it_would_choose_otherwise(finished, change):
    if change == "a setting":
        set_param("active.datasets.few.prepare", {"min_side": 32})
    elif change == "a source that fails":
        set_param("active.datasets.few.sources.my_test.path", "nowhere")
    else:
        Image.fromarray(data.rocket()[:128, :128]).save(f"train/{'new' if 'new' in change else 'picture'}.png")
    assert stale() == {SELECT}


def test_networks_are_tried_again_only_after_a_change(finished, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jdsr.project.check, "check_params", None)
        stale()
    network = Path("sharpener.py")
    network.write_text(network.read_text().replace("self.enlarge(observed)", "self.enlarg(observed)"))
    for _ in range(2):
        with pytest.raises(JdsrError, match="enlarg"):
            stale()


def test_clean_frees_the_scores_of_weights_that_were_replaced(finished, capsys):
    before = set(SCORED.iterdir())
    add_version(BETTER)
    (added,) = set(SCORED.iterdir()) - before
    command("clean", "--delete")
    assert "1 cached scores" in capsys.readouterr().out
    assert added.exists() and len(before & set(SCORED.iterdir())) == len(before) - 1 == 1  # bicubic's
