import pytest
import torch

from jdsr.inference.restorer import Restorer, restore_tiles
from jdsr.models.network import Geometry
from tests.helpers import ROOT, random_network

CPU = torch.device("cpu")
LUMA = {"scale": 4, "channels": "luma"}
NETWORKS = [
    ("compact", {"scale": 4}, {"width": 8, "blocks": 2}),
    ("compact", {"scale": 2, "cfa": "RGGB"}, {"width": 8, "blocks": 2}),
    ("compact", {"scale": 2, "cfa": "GBRG"}, {"width": 8, "blocks": 0}),
    ("compact", {"scale": 2, "cfa": "XTRANS"}, {"width": 8, "blocks": 1}),
    ("compact", {"scale": 3, "cfa": "QUAD_BAYER"}, {"width": 8, "blocks": 0}),
    ("joint", {"scale": 2, "cfa": "RGGB"}, {"width": 8, "blocks": 2}),
    ("joint", {"scale": 2, "cfa": "RGGB"}, {"width": 96, "blocks": 1}),  # wide enough for Winograd
    ("joint", {"scale": 1, "cfa": "RGGB"}, {"width": 8, "blocks": 0, "skip": True}),
    ("joint", {"scale": 2, "cfa": "XTRANS"}, {"width": 36, "blocks": 1, "skip": True}),
    ("joint", {"scale": 2, "cfa": "RGB/GBR/BRG"}, {"width": 36, "blocks": 1}),
    ("lpcn", LUMA, {"width": 8}),
    ("lpcn", LUMA, {"width": 8, "plus": True, "skip": True}),
    ("lpcn", LUMA | {"scale": 3, "extra_scales": (2,)}, {"width": 8, "plus": True, "strides": (2, 1, 2)}),
    ("srcnn", LUMA, {"width": 8, "kernels": (9, 5, 5)}),
    ("espcn", LUMA, {"width": 8, "skip": True}),
    ("fsrcnn", LUMA, {"width": 8, "mapping_width": 4, "mapping_layers": 2}),
    ("fsrcnn", LUMA | {"scale": 2}, {"width": 8, "mapping_width": 4, "mapping_layers": 1, "skip": True}),
    ("rednet", LUMA | {"extra_scales": (2,)}, {"width": 8, "layers": 6}),
]


def test_every_network_is_listed():
    files = {path.stem for path in (ROOT / "jdsr/models").glob("*.py") if "\nNETWORK = " in path.read_text("utf-8")}
    assert files == {name for name, _, _ in NETWORKS}


@pytest.mark.parametrize(("name", "task", "architecture"), NETWORKS)
@pytest.mark.parametrize(("height", "width", "tile"), [(48, 96, 32), (13, 89, 17), (85, 7, 5)])
def test_tiles_equal_the_whole(name, task, architecture, height, width, tile):
    network = random_network(name, task, **architecture)
    observed = torch.rand(1, 1 if network.task.cfa else 3, height, width)
    tiled = Restorer(network, CPU, tile)(observed)
    assert (tiled - Restorer(network, CPU, tile=1000)(observed)).abs().max() < 1e-5
    if network.task.channels == "rgb" and (height, width) == (48, 96):
        assert (tiled - network(observed)).abs().max() < 1e-5


@pytest.mark.parametrize(("name", "task", "architecture"), NETWORKS)
def test_no_output_depends_on_input_beyond_the_halo(name, task, architecture):
    """Small random weights fade with distance, so 1e-5 alone would forgive a halo that is a little short."""
    network = random_network(name, task, **architecture)
    multiple, halo, scale = network.geometry.multiple, network.geometry.halo, network.task.scale
    start = (halo // multiple + 2) * multiple
    observed = torch.rand(1, network.task.input_channels, 2 * multiple, 2 * start + multiple, requires_grad=True)
    network(observed)[..., start * scale : (start + multiple) * scale].square().sum().backward()
    reached = observed.grad.abs().sum((0, 1, 2)).nonzero()
    assert start - halo <= reached.min() <= reached.max() < start + multiple + halo


def test_a_short_halo_would_show():
    network = random_network("compact", {"scale": 4}, width=8, blocks=2)
    observed = torch.rand(1, 3, 16, 32)
    _, _, piece = next(restore_tiles(network, observed, Geometry(multiple=1, halo=2), period=1, tile=16))
    assert (piece - network(observed)[..., :64]).abs().max() > 1e-5
