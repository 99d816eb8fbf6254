import numpy as np
import onnxruntime
import pytest
import torch

from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.inference.export import export_onnx
from jdsr.inference.restorer import Restorer
from jdsr.models.network import Geometry, Network
from jdsr.models.weights import read_description, save_weights
from jdsr.project.resolve import resolve_model
from jdsr.task import Task
from tests.helpers import ROOT, random_network

LUMA = {"scale": 3, "channels": "luma"}
NETWORKS = {
    "compact": ({"scale": 2, "cfa": "RGGB"}, {"width": 40, "blocks": 1}),  # wide enough for the Winograd path
    "espcn": (LUMA, {}),
    "fsrcnn": (LUMA, {}),
    "joint": ({"scale": 2, "cfa": "XTRANS"}, {"width": 36, "blocks": 1}),
    "lpcn": ({"scale": 4, "channels": "luma"}, {"width": 8, "strides": (1, 2), "plus": True, "skip": True}),
    "rednet": (LUMA, {"width": 8, "layers": 4}),
    "srcnn": ({"scale": 2}, {}),
}


def test_every_built_in_network_is_listed_here():
    files = (ROOT / "jdsr/models").glob("*.py")
    assert {file.stem for file in files if "\nNETWORK = " in file.read_text()} == set(NETWORKS)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_file_equals_torch_at_any_size_and_names_its_task(name, tmp_path):
    task, architecture = NETWORKS[name]
    network, weights, path = random_network(name, task, **architecture), tmp_path / "w.safetensors", tmp_path / "m.onnx"
    save_weights(weights, network, f"jdsr/models/{name}.py")
    assert main(["export", "--model", str(weights), "-o", str(path)]) == 0

    assert set(tmp_path.iterdir()) == {weights, path}
    assert str(ROOT).encode() not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    assert Task.model_validate_json(session.get_modelmeta().custom_metadata_map["jdsr.task"]) == network.task
    _, channels, *sides = session.get_inputs()[0].shape
    assert sides == ["height", "width"]
    for shape in ((1, channels, 7, 95), (2, channels, 72, 72)):
        observed = torch.rand(shape)
        (restored,) = session.run(None, {"observed": observed.numpy()})
        assert ((restored > 0) & (restored < 1)).mean() > 0.1  # or clipping would make any two agree
        np.testing.assert_allclose(restored, Restorer(network, torch.device("cpu"))(observed).clamp(0, 1), atol=1e-4)


class Unfaithful(Network):
    geometry = Geometry(multiple=1, halo=0)

    def forward(self, observed):
        return observed + (2e-4 if torch.compiler.is_exporting() else 0)


class Untraceable(Unfaithful):
    def forward(self, observed):
        return torch.from_numpy(np.sqrt(observed.numpy().tolist()))


@pytest.mark.parametrize(("kind", "message"), [(Unfaithful, "differs from torch"), (Untraceable, "cannot be exported")])
def test_a_failed_export_leaves_the_old_file(kind, message, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(JdsrError, match=message):
        export_onnx(kind(None, Task(scale=1)), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "model.onnx").touch()
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["export", "--model", "x4", "-o", str(tmp_path / "model.onnx")])


def test_half_precision_halves_the_file_and_is_refused_where_it_changes_results(tmp_path):
    network, whole, half = resolve_model("lpcn"), tmp_path / "whole.safetensors", tmp_path / "half.safetensors"
    save_weights(whole, network, "jdsr/models/lpcn.py", {"step": 7})
    main(["export", "--model", str(whole), "-o", str(half)])
    assert half.stat().st_size < 0.51 * whole.stat().st_size and read_description(half) == read_description(whole)
    observed = torch.rand(1, 1, 16, 16)
    torch.testing.assert_close(resolve_model(str(half))(observed), network(observed), atol=2 / 255, rtol=0)

    network.encoder_decoder.encoder[0].weight[0] = 1e5  # which float16 cannot hold
    save_weights(whole, network, "jdsr/models/lpcn.py")
    before = half.read_bytes()
    with pytest.raises(SystemExit, match="half precision would change results"):
        main(["export", "--model", str(whole), "-o", str(half), "--overwrite"])
    assert half.read_bytes() == before
