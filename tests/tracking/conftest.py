import os
import shutil
from contextlib import chdir
from unittest import mock

import pytest

from jdsr.tracking.sqlite import SqliteStore
from jdsr.tracking.store import DEFAULTS
from tests.tracking.project import make_project


def own_environment():
    """Without the developer's server or workspace, and undone afterwards."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "DVC_", "GIT_"))}
    return mock.patch.dict(os.environ, kept | DEFAULTS, clear=True)


@pytest.fixture(autouse=True)
def environment():
    with own_environment():
        yield


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A project with prepared pictures and an empty store, whose migrations take seconds."""
    folder = tmp_path_factory.mktemp("template")
    with own_environment(), chdir(folder):
        make_project()
        SqliteStore(folder / "mlflow/mlflow.db").create()
    return folder


@pytest.fixture
def project(template, tmp_path, monkeypatch):
    folder = shutil.copytree(template, tmp_path / "my projèt? 100%41 #1")
    monkeypatch.chdir(folder)
    return folder
