"""Other projects' checkpoints and ONNX files, and ours read back."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import jdsr
from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.inference.export import export_onnx
from jdsr.inference.restorer import Restorer
from jdsr.models.build import NetworkSettings, build_network
from jdsr.project.resolve import resolve_model
from jdsr.task import Task
from tests.helpers import random_network
from tests.models import stand_ins

FILE, CPU = stand_ins.__file__, torch.device("cpu")
IMPORT = ["import", "theirs.pth", "--network-file", FILE, "-o", "ours.safetensors", "--name"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ranged(white, scale=2):
    module = stand_ins.Ranged(scale).eval()
    module.white.fill_(white)
    return module


def trained(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    return module.eval().requires_grad_(False)


def to_onnx(module, path, shape=(1, 3, 16, 16), dynamic=(2, 3)):
    with warnings.catch_warnings(action="ignore"):
        axes = {"x": {dim: f"side{dim}" for dim in dynamic}}
        torch.onnx.export(module, (torch.rand(shape),), path, input_names=["x"], dynamic_axes=axes, dynamo=False)


def parallel(weights):
    return {f"module.{name}": tensor for name, tensor in weights.items()}


@pytest.mark.parametrize(
    ("white", "save"),
    [
        (1, torch.save),
        (255, lambda weights, path: torch.save({"epoch": 3, "state_dict": parallel(weights)}, path)),
        (1, lambda weights, path: torch.save({"params": ranged(9).state_dict(), "params_ema": weights}, path)),
        (255, lambda weights, path: safetensors.torch.save_file(parallel(weights), path)),
    ],
)
def test_a_checkpoint_gives_its_authors_output_whatever_its_wrapping_and_range(white, save):
    module, picture = ranged(white, scale=3), torch.rand(1, 3, 7, 9)
    save(module.state_dict(), "theirs.pth")
    assert main([*IMPORT, "Ranged", "--set", "scale=3"]) == 0
    result = jdsr.upscale(picture[0].permute(1, 2, 0).numpy(), model="ours.safetensors", network_file=FILE)
    np.testing.assert_allclose(result, module(picture * white).detach()[0].permute(1, 2, 0) / white, atol=1e-5)


def test_a_stated_range_is_kept_and_a_poor_result_is_reported(capsys):
    torch.save(ranged(255).state_dict(), "theirs.pth")
    main([*IMPORT, "Ranged", "--range", "1"])
    assert "warning: it scores" in capsys.readouterr().out
    assert resolve_model("ours.safetensors", FILE).value_range == 1


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"params": stand_ins.Local().state_dict(), "options": Trap()}, "holds Python objects"),
        (stand_ins.Local(width=5).state_dict(), r"head.weight is (5, 3, 3, 3) in the file and (4, 3, 3, 3) in"),
        (stand_ins.Local(blocks=2).state_dict(), "body.1.weight is (4, 4, 3, 3) in the file and missing in"),
        (dict.fromkeys(["best", "last"], stand_ins.Local().state_dict()), "choose with --key: best, last"),
        ({"other": torch.zeros(1)}, "none of its tensors"),
        ({name: each * np.nan for name, each in stand_ins.Local().state_dict().items()}, "not numbers"),
    ],
)
def test_a_checkpoint_that_cannot_be_taken_says_why_and_runs_nothing(stored, message, jdsr_command):
    torch.save(stored, "theirs.pth")
    status, said = jdsr_command(*IMPORT, "Local")
    assert status == 1 and "theirs.pth" in said and message in said
    assert [file.name for file in Path().iterdir()] == ["theirs.pth"]


def test_a_key_chooses_among_weights_for_a_mosaic():
    best, last = (trained(stand_ins.Local(channels=1)) for _ in range(2))
    torch.save({"best": best.state_dict(), "last": last.state_dict()}, "theirs.pth")
    main([*IMPORT, "Local", "--set", "channels=1", "--cfa", "grbg", "--key", "last"])
    network = resolve_model("ours.safetensors", FILE)
    assert network.task == Task(scale=2, cfa="GRBG") and torch.equal(network.net.head.weight, last.head.weight)


@pytest.mark.parametrize(("kind", "halo"), [(stand_ins.Local, 3), (stand_ins.Attentive, None)])
def test_another_tools_onnx_file_is_measured_and_applied(kind, halo):
    torch.manual_seed(0)
    module, observed = trained(kind()), torch.rand(2, 3, 21, 30)
    to_onnx(module, "theirs.onnx")
    main(["import", "theirs.onnx", "--range", "1", "-o", "stated.onnx"])
    network = resolve_model("stated.onnx")
    assert (network.task, network.geometry.halo) == (Task(scale=2), halo)
    assert torch.allclose(Restorer(network, CPU, tile=8)(observed), module(observed), atol=1e-5)
    twin = build_network(NetworkSettings(file=FILE, name=kind.__name__), network.task)
    assert network.count_flops() == pytest.approx(twin.count_flops(), rel=1e-3)


class ChannelsLast(stand_ins.Local):
    def forward(self, pictures):
        return super().forward(pictures.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def test_onnx_files_with_channels_last_or_for_luma_are_told_apart():
    module, observed = trained(ChannelsLast()), torch.rand(1, 9, 11, 3)
    to_onnx(module, "last.onnx", (1, 16, 16, 3), dynamic=(1, 2))
    main(["import", "last.onnx", "--range", "1", "-o", "stated.onnx"])
    restored = jdsr.upscale(observed[0].numpy(), model="stated.onnx")
    np.testing.assert_allclose(restored, module(observed)[0].clamp(0, 1), atol=1e-5)
    to_onnx(stand_ins.pointwise(), "luma.onnx", (1, 1, 16, 16))
    assert resolve_model("luma.onnx").task == Task(scale=2, channels="luma")


def test_an_onnx_file_for_0_to_255_scores_as_its_checkpoint_does(capsys):
    Path("truth").mkdir()
    Image.effect_mandelbrot((48, 48), (-2, -1, 1, 1), 50).convert("RGB").save("truth/a.png")
    to_onnx(ranged(255), "theirs.onnx")
    torch.save(ranged(255).state_dict(), "theirs.pth")
    main([*IMPORT, "Ranged"])
    scores = []
    for model in (["theirs.onnx"], ["ours.safetensors", "--network-file", FILE]):
        capsys.readouterr()
        main(["score", "--truth", "truth", "--json", "--model", *model])
        scores.append(json.loads(capsys.readouterr().out)["psnr"])
    assert scores[0] == pytest.approx(scores[1], abs=0.01) and scores[0] > 15


def test_an_onnx_file_that_cannot_be_applied_says_why():
    to_onnx(stand_ins.Local(), "fixed.onnx", dynamic=())
    to_onnx(stand_ins.Local(channels=1), "mosaic.onnx", (1, 1, 16, 16))
    Path("cut.onnx").write_bytes(Path("fixed.onnx").read_bytes()[:200])
    for name, message in {"fixed": "dynamic height", "mosaic": "jdsr import --cfa", "cut": "cannot run it"}.items():
        with pytest.raises(JdsrError, match=f"{name}.onnx: .*{message}"):
            resolve_model(f"{name}.onnx")
    main(["import", "mosaic.onnx", "--cfa", "RGGB", "-o", "bayer.onnx"])
    assert jdsr.develop(np.zeros((6, 8), np.uint8), cfa="BGGR", model="bayer.onnx").shape == (12, 16, 3)


@pytest.mark.parametrize("is_plain", [False, True])
def test_our_onnx_file_is_applied_as_its_network_is(is_plain):
    if is_plain:
        network = trained(build_network(NetworkSettings(file=FILE, name="Attentive", value_range=255), Task(scale=2)))
    else:
        network = random_network("espcn", {"scale": 2, "channels": "luma"}, width=4, skip=True)
    export_onnx(network, Path("ours.onnx"))
    read, observed = resolve_model("ours.onnx"), torch.rand(1, 3, 21, 30)
    assert read.geometry.halo == network.geometry.halo
    assert torch.allclose(Restorer(read, CPU, 8)(observed), Restorer(network, CPU)(observed).clamp(0, 1), atol=1e-4)
