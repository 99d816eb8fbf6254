"""released.tar.xz holds the files, tags and metrics of a champion that 0.2.0 registered in the tests' project."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from jdsr.base.layout import train_folder
from jdsr.registry.versions import fetch
from jdsr.tracking.runs import log_metrics
from jdsr.tracking.store import import_mlflow, open_store, tracking_here
from jdsr.training.record import HISTORY, RECORD, WEIGHTS
from tests.tracking.project import BETTER, NAME, add_version, champion, jdsr, mlflow_client, registered, stored


@pytest.fixture(autouse=True)
def released(project, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("released.tar.xz"), tmp_path, filter="data")
    files, values = tmp_path / "artifacts", json.loads((tmp_path / "store.json").read_text())
    with open_store(tracking_here()) as store:
        client = store.client
        run_id = client.create_run(store.experiment_id(), tags=values["run_tags"]).info.run_id
        log_metrics(store, run_id, [(name, 2, value) for name, value in values["metrics"].items()])
        client.log_artifacts(run_id, str(files))
        client.create_registered_model(NAME, values["model_tags"])
        client.create_model_version(NAME, f"runs:/{run_id}/model", run_id, values["version_tags"], None, values["card"])
        client.set_registered_model_alias(NAME, "champion", "1")
    train_folder(NAME).mkdir(parents=True)
    for file in (files / HISTORY, files / RECORD, files / "model/data/network" / WEIGHTS):
        shutil.copy(file, train_folder(NAME))
    return values


def load(number):
    with open_store(tracking_here()) as store:
        return import_mlflow().pyfunc.load_model(str(fetch(store, registered().version(number).run_id, "model")))


def test_an_upgrade_adds_no_version_and_rewrites_no_score(released, capsys):
    jdsr("register", NAME)
    assert "version 1 (unchanged)" in capsys.readouterr().out
    (version,) = registered().versions.values()
    assert version.tags == released["version_tags"]
    assert mlflow_client().get_run(version.run_id).data.metrics == released["metrics"]
    jdsr("models", NAME, "--json")
    listed = json.loads(capsys.readouterr().out)["models"][NAME]
    assert listed["versions"][0]["scores"]["my_test.psnr"] == float(released["version_tags"]["score.my_test.psnr"])
    assert [decision["action"] for decision in listed["decisions"]] == ["promoted"]


def test_it_loads_beside_a_new_version_and_is_compared_as_recorded():
    add_version(BETTER)
    flat = np.full((1, 3, 5, 7), 0.5, np.float32)
    for number in (1, 2):
        model = load(number)
        np.testing.assert_allclose(model.predict(flat), np.full((1, 3, 10, 14), 0.5), atol=1e-5)
    jdsr("promote", NAME)
    assert champion() == 2 and registered().decisions()[-1].reason.endswith("as recorded")
    jdsr("promote", NAME, "--rollback")
    assert champion() == 1


@pytest.mark.parametrize(("place", "keeps_its_code"), [(WEIGHTS, True), ("source/jdsr/task.py", False)])
def test_its_damage_is_found_and_repaired(place, keeps_its_code):
    mlflow_client().delete_registered_model_alias(NAME, "champion")
    stored(1, f"model/data/network/{place}").write_bytes(b"cut")
    with pytest.raises(SystemExit, match="damaged in the store"):
        jdsr("promote", NAME, 1, "--force")
    jdsr("register", NAME)
    jdsr("promote", NAME, 1)
    assert champion() == 1 and ("jdsr_loader_1\n" in stored(1, "model/MLmodel").read_text()) == keeps_its_code
    model = load(1)
    assert model.predict(model.input_example).shape == (1, 3, 32, 48)
