"""The whole life of a model, against the team server of mlflow/ with its logins."""

import os
import secrets
import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
import requests
import torch

from jdsr.inference.restorer import Restorer
from jdsr.project.resolve import resolve_model
from jdsr.tracking.live import live_run
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.record import Progress
from tests.helpers import ROOT
from tests.tracking.project import NAME, free_port, jdsr, mlflow_client, registered, serving, set_param

PASSWORD = secrets.token_hex(8)
WHOLE_PASSWORD = f"{PASSWORD}/@ %"


@pytest.fixture
def server(project, tmp_path):
    port, state = free_port(), shutil.move(project / "mlflow", tmp_path / "server")
    command = [ROOT / "mlflow/serve.sh", state, "--port", port, "--workers", 1]
    keys = {"MLFLOW_AUTH_ADMIN_PASSWORD": WHOLE_PASSWORD, "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex()}
    with serving(command, port, tmp_path / "server.log", **keys) as (address, _):
        yield address


def train_and_register(steps):
    recipe = {"steps": steps, "batch": 8, "learning_rate": 2e-3, "schedule": "cosine", "validate_every": 80}
    set_param(f"active.experiments.{NAME}.train", recipe)
    jdsr("train", NAME)
    jdsr("register", NAME)


def test_train_register_promote_refuse_roll_back_serve_and_predict(server, tmp_path, capfd):
    assert requests.get(f"{server}/api/2.0/mlflow/registered-models/search", timeout=60).status_code == 401
    os.environ["MLFLOW_TRACKING_URI"] = server.replace("//", f"//admin:{quote(WHOLE_PASSWORD, safe='')}@")
    set_param(f"active.experiments.{NAME}.network", {"file": "jdsr/models/compact.py", "width": 16, "blocks": 1})

    for steps in (80, 160):
        train_and_register(steps)
        jdsr("promote", NAME)
    train_and_register(40)
    with pytest.raises(SystemExit, match=r"refused version 3: .* does not beat champion version 2"):
        jdsr("promote", NAME)
    assert registered().aliases == {"candidate": 3, "champion": 2}
    jdsr("promote", NAME, "--rollback")
    assert registered().aliases == {"candidate": 3, "champion": 1}

    version, client = registered().version(2), mlflow_client()
    with live_run(TrackingRuntime(), NAME, version.lineage.key, {}) as listener:  # as a resumed training would
        listener(Progress({"step": 160, "validation_psnr": 1}, np.zeros((8, 24, 3), np.uint8)))
    assert client.list_artifacts(version.run_id, "samples")
    assert [point.step for point in client.get_metric_history(version.run_id, "validation_psnr")] == [0, 80, 160]

    port, picture = free_port(), np.random.default_rng(0).random((1, 3, 21, 34), np.float32)
    command = ["mlflow", "models", "serve", "-m", f"models:/{NAME}@champion", "--env-manager", "local", "--port", port]
    with serving(command, port, tmp_path / "serve.log", MLFLOW_TRACKING_URI=server) as (address, _):
        answer = requests.post(f"{address}/invocations", json={"inputs": picture.tolist()}, timeout=120)
    expected = Restorer(resolve_model(f"models:/{NAME}/1"), torch.device("cpu"))(torch.from_numpy(picture)).clamp(0, 1)
    np.testing.assert_allclose(answer.json()["predictions"], expected, atol=1e-4)

    assert not Path("mlflow").exists() and not Path("mlruns").exists()
    assert PASSWORD not in "".join(capfd.readouterr())
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
