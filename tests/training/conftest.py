import os
import shutil
from contextlib import chdir

import pytest
import torch

from jdsr.project.init import create_project
from tests.training.project import make_datasets


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared") / "project"
    create_project(folder)
    with chdir(folder):
        make_datasets()
    return folder


@pytest.fixture(autouse=True)
def project(prepared, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("MLFLOW_TRACKING", "AWS_", "RAY_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "mon été"))
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
