import json

import pytest
import safetensors.torch
import torch

from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.weights import load_weights, read_description, save_weights
from jdsr.task import Task
from tests.helpers import ROOT, random_network

MIXES = [[[1, 0, 0], [0.1, 0.8, 0.1]], [[0, 1, 0], [0, 0, 1]]]


@pytest.fixture
def saved(tmp_path):
    network = random_network("joint", {"scale": 2, "cfa": MIXES}, width=8, blocks=1, skip=True)
    save_weights(tmp_path / "w.safetensors", network, "jdsr/models/joint.py")
    return network, tmp_path / "w.safetensors"


def test_weights_bring_their_own_network_and_task(saved):
    network, path = saved
    loaded, mosaic = load_weights(path), torch.rand(1, 1, 8, 8)
    assert (loaded.task, loaded.architecture) == (network.task, network.architecture)
    assert torch.equal(loaded(mosaic), network(mosaic))


def test_weights_never_choose_code_to_run(tmp_path):
    own, ran = tmp_path / "mine.py", tmp_path / "ran"
    own.write_text(f"{(ROOT / 'jdsr/models/compact.py').read_text()}\nopen({str(ran)!r}, 'w').close()\n")
    network = build_network(NetworkSettings(file=str(own), width=4), Task(scale=2))
    ran.unlink()
    for file in (str(own), f"jdsr/models/{'../' * 20}{own}"):
        save_weights(tmp_path / "w.safetensors", network, file)
        with pytest.raises(JdsrError, match="--network-file"):
            load_weights(tmp_path / "w.safetensors")
    assert not ran.exists()
    assert load_weights(tmp_path / "w.safetensors", str(own)).architecture.width == 4


def test_a_cut_or_foreign_file_is_named(saved):
    _, path = saved
    for content in (path.read_bytes()[:-10], b"", safetensors.torch.save({"a": torch.zeros(1)})):
        path.write_bytes(content)
        with pytest.raises(JdsrError, match=r"w\.safetensors: not a whole jdsr weights file"):
            load_weights(path)


def test_a_newer_format_asks_for_an_upgrade(saved):
    network, path = saved
    described = read_description(path).model_dump(mode="json") | {"format": 2}
    safetensors.torch.save_file(network.state_dict(), path, {"jdsr": json.dumps(described)})
    with pytest.raises(JdsrError, match="upgrade jdsr"):
        load_weights(path)
