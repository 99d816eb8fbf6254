import base64
import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
import requests

from jdsr.errors import JdsrError
from jdsr.registry.versions import download_weights
from jdsr.settings import parse
from jdsr.tracking.store import TrackingRuntime, open_store, without_secrets
from tests.tracking.project import (
    BETTER,
    GOOD,
    NAME,
    add_version,
    free_port,
    jdsr,
    mlflow_client,
    registered,
    serving,
    set_param,
)

pytestmark = pytest.mark.usefixtures("project")


def test_a_copy_keeps_its_versions_and_never_writes_into_the_original(project, tmp_path):
    add_version(GOOD)
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    os.chdir(shutil.copytree(project, tmp_path / "copy"))
    add_version(BETTER)
    assert {path: path.stat().st_mtime_ns for path in project.rglob("*")} == before
    shutil.rmtree(project)
    assert all(download_weights(f"models:/{NAME}/{number}").is_file() for number in (1, 2))


def test_the_interface_serves_a_moved_store_on_loopback_alone(project, tmp_path):
    add_version(GOOD)
    os.chdir(project.rename(tmp_path / "movéd? 5%20"))
    port = free_port()
    with serving(["jdsr", "ui", "--port", port], port, tmp_path / "log") as (address, process):
        wanted = {"name": NAME, "version": 1, "path": "MLmodel"}
        assert "python_function" in requests.get(f"{address}/model-versions/get-artifact", wanted, timeout=120).text
        shown = mlflow_client().get_run(registered().version(1).run_id).info.experiment_id
        assert f"{address}/#/experiments/{shown}/runs?" in (tmp_path / "log").read_text()
        sockets = [each for member in (process, *process.children(True)) for each in member.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert not project.exists() and not Path("mlruns").exists()


def test_the_interface_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="--port N"):
        jdsr("ui", "--port", taken.getsockname()[1])


def test_a_queued_experiment_registers_in_the_real_workspace(project, tmp_path):
    os.environ["DVC_ROOT"] = str(project)
    os.chdir(shutil.copytree(project, tmp_path / "queued", ignore=shutil.ignore_patterns("mlflow")))
    add_version(GOOD)
    assert not Path("mlflow").exists()
    del os.environ["DVC_ROOT"]
    os.chdir(project)
    shutil.rmtree(tmp_path / "queued")
    assert download_weights(f"models:/{NAME}@candidate").is_file()


def test_looking_makes_no_store(tmp_path):
    os.chdir(tmp_path)
    with pytest.raises(SystemExit, match="nothing is registered here"):
        jdsr("models")
    assert not Path("mlflow").exists()


@pytest.mark.parametrize(
    ("address", "fix"),
    [
        ("ann:hunter2@127.0.0.1:1", "must name a server"),
        ("gopher://ann:hunter2@127.0.0.1:1", "check the address"),
        ("sqlite:///mlflow", "names a folder"),
        ("sqlite:///sharpener.py", "not a database"),
    ],
)
def test_a_wrong_address_gets_a_fix(address, fix):
    os.environ["MLFLOW_TRACKING_URI"] = address
    with pytest.raises(SystemExit, match=fix) as raised:
        jdsr("models")
    assert "hunter2" not in str(raised.value)


def test_versions_go_to_the_registry_that_the_environment_names(capsys):
    shutil.copy("mlflow/mlflow.db", "other.db")
    os.environ["MLFLOW_REGISTRY_URI"] = "sqlite:///other.db"
    add_version(GOOD)
    assert "versions are listed at sqlite:///other.db (see MLFLOW_REGISTRY_URI)" in capsys.readouterr().out
    jdsr("promote", NAME)
    assert download_weights(f"models:/{NAME}@champion").is_file()
    run_id = registered().version(1).run_id
    del os.environ["MLFLOW_REGISTRY_URI"]
    assert mlflow_client().get_run(run_id) and not mlflow_client().search_registered_models()


@pytest.mark.parametrize(
    ("runs", "registry", "fix"),
    [
        ("databricks", "databricks-uc", "MLFLOW_REGISTRY_URI: .* Unity Catalog .* unset it"),
        ("", "databricks://work", "MLFLOW_REGISTRY_URI: .* no aliases"),
        ("", "ann:hunter2@127.0.0.1:1", "MLFLOW_REGISTRY_URI: must name a server"),
        ("", "gopher://ann:hunter2@127.0.0.1:1", "and gopher://127.0.0.1:1: .* check the address"),
        ("http://ann:hunter2@127.0.0.1:1", "http://127.0.0.1:2", "MLFLOW_TRACKING_URI: .* login to both servers"),
    ],
)
def test_a_wrong_registry_gets_a_fix(runs, registry, fix):
    os.environ.update(MLFLOW_TRACKING_URI=runs, MLFLOW_REGISTRY_URI=registry)
    with pytest.raises(SystemExit, match=fix) as raised:
        jdsr("models")
    assert "hunter2" not in str(raised.value)


def test_databricks_holds_the_runs_and_the_project_their_versions(capsys):
    asked = []

    class Workspace(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"experiment": {"experiment_id": "7", "lifecycle_stage": "active"}}).encode())

    shutil.copy("mlflow/mlflow.db", "mlflow/mlflow.db.registry")
    with HTTPServer(("127.0.0.1", 0), Workspace) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        login = {"HOST": f"http://127.0.0.1:{server.server_port}", "TOKEN": "hunter2", "AUTH_TYPE": "pat"}
        os.environ.update({f"DATABRICKS_{name}": it for name, it in login.items()}, MLFLOW_TRACKING_URI="databricks")
        with pytest.raises(SystemExit, match=r"experiment: .* write /Users/YOUR_LOGIN/jdsr"):
            add_version(GOOD)
        with open_store(TrackingRuntime(experiment="/Users/ann/jdsr")) as store:
            assert store.experiment_id() == "7"
            assert [model.name for model in store.client.search_registered_models()] == [NAME]
        server.shutdown()
    assert "databricks (MLFLOW_TRACKING_URI); versions are listed at sqlite:///mlflow/" in capsys.readouterr().out
    assert asked[-1][0].startswith("/api/2.0/mlflow/experiments/get-by-name") and asked[-1][1] == "Bearer hunter2"


def test_a_deleted_experiment_gets_a_fix_and_any_name_will_do():
    add_version(GOOD)
    client = mlflow_client()
    client.delete_experiment(client.get_experiment_by_name("jdsr").experiment_id)
    with pytest.raises(SystemExit, match="choose another name"):
        add_version(BETTER)
    set_param("runtime.tracking.experiment", 'Zoë\'s "second" try')
    add_version(BETTER)
    assert registered().aliases == {"candidate": 2}


@pytest.mark.parametrize("uri", ["https://ann:hunter2@host", "postgresql://host/db?password=hunter2"])
def test_params_may_hold_no_login(uri):
    with pytest.raises(JdsrError, match="MLFLOW_TRACKING_URI") as raised:
        parse(TrackingRuntime, {"uri": uri}, "runtime.tracking")
    assert "hunter2" not in str(raised.value)
    assert "hunter2" not in without_secrets(f"cannot reach {uri}", uri)


def test_a_login_reaches_the_server_but_no_message(capfd):
    received = []

    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(base64.b64decode(self.headers["Authorization"].split()[1]))
            self.send_response(401)
            self.end_headers()
            self.wfile.write(b"wrong login: " + received[-1])

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        os.environ["MLFLOW_TRACKING_URI"] = f"http://ann:hunter2%2F@x@127.0.0.1:{server.server_port}"
        with pytest.raises(SystemExit, match=f"MLflow at http://127.0.0.1:{server.server_port}: .*401") as raised:
            jdsr("models")
        server.shutdown()
    assert received == [b"ann:hunter2/@x"]
    assert "hunter2" not in str(raised.value) + "".join(capfd.readouterr())
