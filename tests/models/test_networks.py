import pytest
import torch
from torch import nn
from torch.nn import functional

from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.classical import Interpolate
from jdsr.models.joint import ResidualBlock
from jdsr.models.network import to_tensor
from jdsr.task import Task
from jdsr.training.learner import Learner
from jdsr.training.worker import Worker
from tests.helpers import random_network, shipped_experiment

LUMA = {"scale": 4, "channels": "luma"}


def test_the_joint_network_has_the_papers_size():
    network, _ = shipped_experiment("paper", "joint")
    convolutions = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    assert sum(parameter.numel() for layer in convolutions for parameter in layer.parameters()) == 28_630_531


@pytest.mark.parametrize(("name", "side"), [("joint", 64), ("lpcn", 24), ("lpcn_plus", 24)])
def test_a_full_size_network_takes_a_training_step(name, side):
    torch.manual_seed(0)
    network, recipe = shipped_experiment("paper", name)
    before = [parameter.clone() for parameter in network.parameters()]
    task = network.task
    target = torch.rand(1, task.output_channels, side * task.scale, side * task.scale)
    learner = Learner(network, recipe, Worker(torch.device("cpu")))
    learner.step(0, torch.rand(1, 1, side, side), target, task.scale)
    assert learner.take_mean_loss() > 0
    assert not any(torch.equal(old, new) for old, new in zip(before, network.parameters(), strict=True))


def test_a_joint_block_has_its_second_prelu_after_the_sum():
    block = ResidualBlock(4)
    for parameter in block.branch[-1].parameters():
        nn.init.zeros_(parameter)
    assert torch.allclose(block(-torch.ones(1, 4, 3, 3)), torch.tensor(-0.25))


def test_lpcn_gives_each_replica_sixteen_filters_and_interleaves_them():
    network = random_network("lpcn", LUMA)
    picture = torch.rand(1, 1, 8, 8)
    changed = picture.clone()
    changed[..., 0::2, 1::2] += 1  # the second replica
    moved = (network.fuse_replicas(changed) != network.fuse_replicas(picture)).flatten(2).any(2)[0]
    assert network.fuse_replicas[1].weight.shape == (64, 1, 3, 3)
    assert set((moved.nonzero() % 4).flatten().tolist()) == {1}


def test_lpcn_plus_shares_its_ten_layers():
    plain, plus = (random_network("lpcn", LUMA, plus=plus) for plus in (False, True))
    assert len(plus.encoder_decoder.encoder) + len(plus.encoder_decoder.decoder) == 10
    added = sum(p.numel() for p in plus.parameters()) - sum(p.numel() for p in plain.parameters())
    assert added == (9 * 64 + 64) + (9 * 64 + 1) + 3


def test_abs_blocks_are_blind_to_the_sign_of_their_first_layer():
    network, observed = random_network("compact", {"scale": 4}, width=8, activation="abs"), torch.rand(1, 3, 8, 8)
    before = network(observed)
    for parameter in network.blocks[0][0].parameters():
        parameter.neg_()
    assert torch.allclose(network(observed), before, atol=1e-7)


def test_one_lpcn_serves_several_scales():
    network = random_network("lpcn", LUMA | {"extra_scales": [2, 3]}, width=8)
    assert [network(torch.rand(1, 1, 12, 12), scale).shape[-1] for scale in (None, 2, 3)] == [48, 24, 36]


@pytest.mark.parametrize("cfa", ["RGGB", "BGGR", "quad_bayer", "xtrans", "CYGM", "RGBE", "RGB/GBR/BRG"])
@pytest.mark.parametrize("name", ["joint", "compact"])
def test_any_cfa_gives_colour_at_twice_the_size(name, cfa):
    network = random_network(name, {"scale": 2, "cfa": cfa}, width=144, blocks=0)
    assert network(torch.rand(1, 1, 12, 24)).shape == (1, 3, 24, 48)


@pytest.mark.parametrize("task", [{"scale": 2, "cfa": "GRBG"}, {"scale": 2, "cfa": "xtrans"}, {"scale": 4}, LUMA])
def test_the_compact_network_starts_as_classical_interpolation(task):
    task = Task(**task)
    network = build_network(NetworkSettings(file="jdsr/models/compact.py", width=8, blocks=1), task)
    observed = torch.rand(1, task.input_channels, 24, 30)
    difference = network(observed) - Interpolate(task)(observed)
    assert functional.pad(difference, [-2 * task.scale] * 4).abs().max() < 1e-5


@pytest.mark.parametrize(
    ("name", "task", "architecture", "message"),
    [
        ("joint", {"scale": 2, "cfa": "xtrans"}, {}, "divisible by 36 .* try 288"),
        ("joint", LUMA, {}, "takes a mosaic"),
        ("lpcn", {"scale": 4}, {}, "channels: luma"),
        ("compact", {"scale": 4, "extra_scales": [2]}, {}, "one scale"),
        ("compact", {"scale": 4}, {"widht": 8}, "network.widht: unknown key; did you mean 'width'"),
        ("compcat", {"scale": 4}, {}, "did you mean 'jdsr/models/compact.py'"),
    ],
)
def test_a_network_that_cannot_be_built_says_why(name, task, architecture, message):
    with pytest.raises(JdsrError, match=message):
        random_network(name, task, **architecture)


@pytest.mark.parametrize(
    ("name", "task"), [("compact", {"scale": 2, "cfa": "RGGB"}), ("joint", {"scale": 2, "cfa": "RGGB"}), ("lpcn", LUMA)]
)
def test_a_network_compiles_as_one_graph(name, task):
    small = {"compact": {"blocks": 1}, "joint": {"blocks": 1, "skip": True}, "lpcn": {"strides": [2], "plus": True}}
    network, observed = random_network(name, task, width=8, **small[name]), torch.rand(1, 1, 8, 8)
    assert torch.equal(torch.compile(network, backend="eager", fullgraph=True)(observed), network(observed))


@pytest.mark.parametrize(
    ("name", "task", "architecture"),
    [
        ("lpcn", {"scale": 4, "channels": "luma"}, {"width": 8}),
        ("lpcn", {"scale": 4, "channels": "luma"}, {"width": 8, "plus": True, "pooling": 1}),
        ("srcnn", {"scale": 2}, {"width": 8}),
    ],
)
def test_an_identity_start_is_bicubic(name, task, architecture):
    network = build_network(NetworkSettings(file=f"jdsr/models/{name}.py", **architecture), Task(**task))
    network.start_as_identity()
    small = 0.3 + 0.4 * torch.rand(1, network.task.input_channels, 8, 8)
    assert torch.allclose(network(small), Interpolate(network.task)(small), atol=1e-6)


@pytest.mark.parametrize(("cfa", "width"), [("GRBG", 12), ("CYGM", 12), ("quad_bayer", 48), ("xtrans", 108)])
def test_the_joint_networks_identity_start_restores_a_flat_colour(cfa, width):
    task, colour = Task(scale=2, cfa=cfa), torch.tensor([0.2, 0.5, 0.7])
    network = build_network(NetworkSettings(file="jdsr/models/joint.py", width=width, blocks=1), task)
    network.start_as_identity()
    mosaic = to_tensor(task.observe(colour.expand(24, 24, 3).numpy(), None))
    assert torch.allclose(network(mosaic)[0, :, 12:-12, 12:-12], colour[:, None, None], atol=1e-5)


def test_the_joint_network_grows_from_fewer_blocks_with_its_very_output():
    task, mosaic = {"scale": 2, "cfa": "RGGB"}, torch.rand(1, 1, 8, 8)
    shallow, deep = (random_network("joint", task, seed=blocks, width=16, blocks=blocks) for blocks in (1, 3))
    assert not shallow.grow_from(deep) and deep.grow_from(shallow) and torch.equal(deep(mosaic), shallow(mosaic))


def test_lpcn_plus_grows_from_lpcn_with_its_very_output():
    task = {"scale": 4, "channels": "luma"}
    plain, plus = (random_network("lpcn", task, seed=plus, width=8, plus=plus) for plus in (False, True))
    small = torch.rand(1, 1, 8, 8)
    assert plus.grow_from(plain) and torch.equal(plus(small), plain(small))
    assert not random_network("lpcn", task, width=12, plus=True).grow_from(plain)
