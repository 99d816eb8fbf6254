"""Networks that know nothing of jdsr: how they are built, measured, tiled and started."""

import pytest
import torch

from jdsr.errors import JdsrError
from jdsr.inference.restorer import Restorer
from jdsr.models.build import NetworkSettings, build_network, check_network
from jdsr.models.measure import measure_geometry
from jdsr.models.partial import load_partly
from jdsr.models.weights import load_weights, read_description, save_weights
from jdsr.task import Task
from tests.helpers import random_network
from tests.models import stand_ins

FILE, CPU = stand_ins.__file__, torch.device("cpu")


def build(name, task=None, **settings):
    torch.manual_seed(0)
    return build_network(NetworkSettings(file=FILE, name=name, **settings), Task(**task or {"scale": 2}))


@pytest.mark.parametrize(
    ("name", "settings", "multiple", "grid", "least", "halo"),
    [
        ("Local", {}, 1, 1, 1, 3),
        ("Local", {"blocks": 40}, 1, 1, 1, 42),
        ("Local", {"dilation": [1, 20]}, 1, 1, 1, 22),
        ("Strided", {}, 4, 4, 1, 5),
        ("Strided", {"pads": True}, 1, 4, 1, 5),
        ("Attentive", {}, 1, 1, 1, None),
        ("Resizing", {}, 1, 1, 7, None),
        ("Circular", {}, 1, 1, 1, None),
    ],
)
def test_what_is_measured_at_a_start_of_zeros_tiles_exactly_once_trained(name, settings, multiple, grid, least, halo):
    network = build(name, **settings).eval()
    geometry = network.geometry
    assert (geometry.multiple, geometry.step, geometry.least, geometry.halo) == (multiple, grid, least, halo)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    observed = torch.rand(1, 3, 44, 60) if multiple > 1 else torch.rand(1, 3, 43, 61)
    assert torch.allclose(Restorer(network, CPU, tile=14)(observed), network(observed), atol=1e-5)
    assert Restorer(network, CPU)(torch.rand(1, 3, 1, 5)).shape == (1, 3, 2, 10)


def test_a_short_reach_for_luma_leaves_no_seams_in_the_chroma():
    network, observed = build("pointwise", {"scale": 2, "channels": "luma"}), torch.rand(1, 3, 20, 20)
    assert network.geometry.halo == 0
    assert torch.allclose(Restorer(network, CPU, tile=7)(observed), Restorer(network, CPU)(observed), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "declared", "used"),
    [("Local", 3, 3), ("Local", 9, 9), ("Local", None, None), ("Local", 2, 3), ("Attentive", 30, None)],
)
def test_a_declared_halo_is_kept_only_if_it_holds(name, declared, used, capsys):
    assert build("declaring", kind=name, halo=declared).geometry.halo == used
    assert (f"declares multiple=1, halo={declared}" in capsys.readouterr().err) == (declared != used)


@pytest.mark.parametrize(
    ("name", "task", "architecture"),
    [
        ("compact", {"scale": 2, "cfa": "XTRANS"}, {"width": 32, "blocks": 1}),
        ("joint", {"scale": 2, "cfa": "RGB/GBR/BRG"}, {"width": 36, "blocks": 1, "skip": True}),
        ("lpcn", {"scale": 4, "channels": "luma"}, {"width": 4, "plus": True}),
    ],
)
def test_our_own_declarations_hold(name, task, architecture):
    network = random_network(name, task, **architecture)
    assert measure_geometry(network, network.geometry) == network.geometry


def test_measuring_leaves_a_seeded_start_alone():
    first, after = build("Local", width=7).state_dict(), torch.rand(1)
    again = build("Local", width=7).state_dict()  # which is not measured anew
    assert torch.rand(1) == after and all(torch.equal(first[name], again[name]) for name in first)


def test_weights_keep_the_class_its_settings_and_the_range(tmp_path):
    network, path = build("Attentive", width=6, value_range=255), tmp_path / "w.safetensors"
    save_weights(path, network, FILE)
    assert read_description(path).network.model_extra["scale"] == 2  # a default
    with pytest.raises(JdsrError, match="--network-file"):
        load_weights(path)
    observed = torch.rand(1, 3, 9, 9)
    assert torch.allclose(load_weights(path, FILE)(observed), network.net(observed * 255) / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Locale", {}, "network.name: .* did you mean 'Local'"),
        ("Local", {"widht": 3}, "network.widht: unknown key; did you mean 'width'"),
        ("Local", {"width": "wide"}, "network.width: must be a valid integer"),
        ("Local", {"scale": 3}, r"stand_ins.py: it makes \(1, 3, 144, 144\) of \(1, 3, 48, 48\), but x2"),
        ("Local", {"channels": 1}, r"stand_ins.py, line \d+: RuntimeError: .*channels"),
    ],
)
def test_a_network_that_does_not_fit_is_named_with_the_fix(name, settings, message):
    with pytest.raises(JdsrError, match=message):
        build(name, **settings)


@pytest.mark.parametrize(("name", "size", "message"), [("Resizing", 12, "at least 14"), ("TwoFaced", 48, "tuple")])
def test_the_check_tries_training_mode_and_the_patches(name, size, message):
    with pytest.raises(JdsrError, match=message):
        check_network(build(name), NetworkSettings(file=FILE), size, "network")


def test_a_partial_start_takes_whole_layers_and_lists_the_rest():
    source, network = build("Local", {"scale": 4}, scale=4), build("Local", blocks=2)
    torch.nn.init.normal_(source.net.head.weight)
    tail = network.net.tail.weight.clone()
    result = load_partly(network, source.state_dict())
    assert (result.loaded, result.not_loaded) == (["net.head", "net.body.0"], ["net.body.1", "net.tail"])
    assert "unused in the start (1): net.tail" in result.describe()
    assert torch.equal(network.net.head.weight, source.net.head.weight) and torch.equal(network.net.tail.weight, tail)


def test_a_deeper_compact_network_begins_with_the_shallower_ones_output():
    shallow, observed = random_network("compact", {"scale": 2}, width=4, blocks=1), torch.rand(1, 3, 9, 9)
    deep = random_network("compact", {"scale": 2}, seed=1, width=4, blocks=3)
    assert not shallow.grow_from(deep)
    assert not random_network("compact", {"scale": 2}, width=4, blocks=3, activation="abs").grow_from(shallow)
    assert deep.grow_from(shallow) and torch.equal(deep(observed), shallow(observed))
