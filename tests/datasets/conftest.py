import pytest

from jdsr.datasets import truth
from jdsr.datasets.download import transfer
from jdsr.datasets.probes import PICTURES
from tests.datasets.server import serve


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test works in an empty project folder."""
    folder = tmp_path / "mon été"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    return folder


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "FIRST_WAIT", 0.001)
    (tmp_path / "served").mkdir()
    with serve(tmp_path / "served") as running:
        yield running


@pytest.fixture
def decoded(monkeypatch):
    """The name of each file that gets decoded from here on."""
    names, read_picture = [], truth.read_picture

    def spy(path):
        if path.parent != PICTURES:
            names.append(path.name)
        return read_picture(path)

    monkeypatch.setattr(truth, "read_picture", spy)
    return names
