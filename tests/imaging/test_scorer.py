"""Metrics by name: ours, LPIPS among them, and the user's own."""

import importlib.metadata

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from jdsr.errors import JdsrError
from jdsr.imaging.scorer import Metric
from jdsr.imaging.vgg import HEADS, WEIGHTS, Lpips, VggFeatures
from jdsr.settings import parse
from tests.imaging.vgg import write_stand_in


@pytest.fixture
def weights(tmp_path):
    return write_stand_in(tmp_path / "vgg")


def published_lpips(folder, output, truth):
    """The paper's formula on the whole picture, with the layers numbered by their order."""
    widths = [3, 6, "pool", 6, 6, "pool", 6, 6, 6, "pool", 6, 6, 6, "pool", 6, 6, 6]
    layers = [[nn.MaxPool2d(2)] if each == "pool" else [nn.Conv2d(each, 6, 3, padding=1), nn.ReLU()] for each in widths]
    vgg = nn.ModuleDict({"features": nn.Sequential(*(layer for some in layers for layer in some))})
    vgg.load_state_dict(load_file(f"{folder}/{WEIGHTS}"))
    shift, scale = torch.tensor([[-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]])[..., None, None]
    pair, total = (2 * torch.stack([output, truth]) - 1 - shift) / scale, 0
    for end, head in zip((4, 9, 16, 23, 30), torch.load(f"{folder}/{HEADS}").values(), strict=True):
        one, other = nn.functional.normalize(vgg["features"][:end](pair), dim=1)
        total += (head[0] * (one - other) ** 2).sum(0).mean().item()
    return total


@pytest.mark.parametrize("tile", [512, 112])
def test_lpips_in_tiles_is_that_of_the_whole_picture(weights, tile):
    output, truth = torch.rand(2, 3, 229, 347, generator=torch.Generator().manual_seed(0))
    assert Lpips(weights)(output, truth, tile) == pytest.approx(published_lpips(weights, output, truth), rel=1e-5)


def test_features_pass_gradients_to_the_picture_alone(weights):
    features, pictures = VggFeatures(weights), torch.rand(1, 3, 16, 16, requires_grad=True)
    list(features(pictures))[-1].sum().backward()
    assert pictures.grad.abs().sum() > 0 and not list(features.parameters())


def test_ours_know_their_direction_and_prefer_the_nearer_picture(weights):
    truth, noise = np.random.default_rng(0).random((2, 32, 40, 3), np.float32)
    for metric in ("psnr", "ssim", "ciede2000", {"name": "lpips", "weights": weights}):
        scorer = parse(Metric, metric, "").scorer("")
        near, far = (scorer(truth + (noise - 0.5) * amount, truth) for amount in (0.05, 0.5))
        assert near < far if scorer.lower_is_better else near > far


def test_lpips_names_what_it_lacks(weights, tmp_path, monkeypatch):
    with pytest.raises(JdsrError, match="takes sides of 16"):
        Lpips(weights)(*torch.rand(2, 3, 15, 40))
    (tmp_path / "vgg" / WEIGHTS).write_text("cut short")
    with pytest.raises(JdsrError, match="not VGG16's weights"):
        Lpips(weights)
    monkeypatch.setattr(importlib.metadata.Distribution, "discover", lambda **_: iter(()))
    with pytest.raises(JdsrError, match="pip install --no-deps lpips"):
        Lpips(str(tmp_path))


def own(tmp_path, source, **keys):
    (tmp_path / "mine.py").write_text(source)
    return Metric(name="mine", file=str(tmp_path / "mine.py"), **keys).scorer("metrics")


def test_a_users_function_gets_its_settings_and_copies_in_range(tmp_path):
    source = "def mine(output, truth, gain=1):\n    output -= truth\n    return gain * output.max()\n"
    output, truth = np.full((4, 4, 3), 2, np.float32), np.full((4, 4, 3), 51, np.uint8)
    assert own(tmp_path, source, gain=10)(output, truth) == pytest.approx(8) and output.min() == 2
    assert not own(tmp_path, source).lower_is_better
    assert own(tmp_path, source, lower_is_better=True).lower_is_better
    assert own(tmp_path, source + "mine.lower_is_better = True\n").lower_is_better


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("output - truth", r"returned shape \(64, 80, 3\)"),
        ("None", "returned None"),
        ("float('nan')", "returned nan"),
        ("1 / 0", "line 2: ZeroDivisionError"),
        ("output + truth[:5]", "raised ValueError"),
    ],
)
def test_a_faulty_function_is_named(tmp_path, body, message):
    with pytest.raises(JdsrError, match=f"mine.py.*{message}"):
        own(tmp_path, f"def mine(output, truth):\n    return {body}\n").probed()
