"""The parts of a comparison: gains, costs, self-ensemble, examples and the papers' other networks."""

import time

import numpy as np
import pytest
import torch
from scipy import stats

from jdsr.errors import JdsrError
from jdsr.evaluation.contender import Contender, baselines, self_ensemble, views
from jdsr.evaluation.examples import Candidate, ExampleChooser, hardest_crop
from jdsr.evaluation.protocol import Protocol
from jdsr.evaluation.scores import paired_gain
from jdsr.inference.restorer import Restorer
from jdsr.models.network import to_tensor
from jdsr.task import Task
from tests.evaluation.project import JOINT, X4
from tests.helpers import random_network

X2 = {"scale": 2, "channels": "luma"}


def test_the_interval_is_paired_and_agrees_with_scipy():
    random = np.random.default_rng(1)
    baseline = random.normal(30, 5, 40)
    scores = baseline + random.normal(0.5, 0.3, 40)
    gain = paired_gain(scores, baseline)
    expected = stats.bootstrap([scores - baseline], np.mean, method="percentile", random_state=1).confidence_interval
    assert gain.interval == pytest.approx(tuple(expected), abs=0.01)
    assert gain == paired_gain(scores, baseline)
    assert paired_gain([32], [30]).model_dump() == {"mean": 2, "interval": None}


@pytest.mark.parametrize(
    ("cfa", "count"), [("RGGB", 8), ("GBRG", 8), ("QUAD_BAYER", 8), ("XTRANS", 8), ("CYGM", 4), (None, 8)]
)
def test_self_ensemble_keeps_the_cfa_phase_and_puts_each_pixel_back(cfa, count):
    task = Task(scale=2, cfa=cfa)
    assert len(views(task)) == count

    def observe(rgb):
        return to_tensor(task.observe(rgb, None))

    def check_phase(observed):
        assert torch.allclose(observed, observe(np.tile(colour, (*observed.shape[2:], 1))))
        return repeat(observed)

    def repeat(observed):
        return observed.repeat_interleave(2, 2).repeat_interleave(2, 3)

    colour = np.array([0.1, 0.5, 0.8], np.float32)
    self_ensemble(check_phase, task, observe(np.tile(colour, (12, 24, 1))))
    observed = observe(np.random.default_rng(0).random((12, 24, 3), np.float32))
    assert torch.allclose(self_ensemble(repeat, task, observed), repeat(observed))


def test_only_bayer_mosaics_have_a_malvar_baseline():
    assert list(baselines(Task(scale=2, cfa="XTRANS"))) == ["bilinear+bicubic"]


def test_flops_count_two_for_a_multiply_add_whatever_the_fast_path():
    espcn = random_network("espcn", X4, width=128)
    assert espcn.count_flops() == 2 * (25 * 128 + 9 * 128 * 64 + 9 * 64 * 16)
    assert Contender(espcn, ensemble=True).cost().flops_per_pixel == 8 * espcn.count_flops()
    assert all(parameter.is_cpu for parameter in espcn.parameters())


def test_time_is_the_processors_and_leaves_out_a_cold_first_call():
    network, calls, threads = random_network("espcn", X4, width=8), [], torch.get_num_threads()
    contender = Contender(network)
    plain = contender.seconds_per_pixel() * 120**2

    def dawdle(*_):
        end = time.thread_time() + (0 if calls else 0.2 + plain)
        while time.thread_time() < end:
            pass
        calls.append(torch.get_num_threads())
        time.sleep(0.1)  # as when another program has the core

    network.register_forward_hook(dawdle)
    assert 0 < contender.seconds_per_pixel() * 120**2 < plain + 0.08
    assert set(calls) == {1} and torch.get_num_threads() == threads


def test_examples_are_the_extremes_and_show_the_largest_error(tmp_path):
    truth = np.zeros((300, 205, 3), np.uint8)
    model = truth.copy()
    model[298, 203] = 9
    strip = hardest_crop(truth, model, truth)
    assert strip.shape == (96, 3 * 96, 3) and strip[:, 96:192].max() == 9
    chooser = ExampleChooser()
    for name, psnr, gain in [("a", 30, 1), ("b", 35, 3), ("c", 20, -1), ("d", 25, 0)]:
        chooser.offer(Candidate(name, "bicubic", psnr, gain, False, lambda: (truth, model, truth)))
    examples = chooser.save(tmp_path, Protocol(shave=0))
    assert examples[0].crop_psnr == pytest.approx((100, 10 * np.log10(255**2 * 96**2 / 81)))
    chosen = {example.picture: example.reasons for example in examples}
    assert chosen == {"b": ["largest gain"], "c": ["smallest gain", "lowest PSNR"]}


@pytest.mark.parametrize(
    ("name", "architecture", "weights"),
    [("srcnn", {}, 8_032), ("srcnn", {"kernels": [9, 5, 5]}, 57_184), ("fsrcnn", {}, 12_464)],
)
def test_networks_have_as_many_weights_as_their_authors_state(name, architecture, weights):
    network = random_network(name, X4, **architecture)
    assert sum(parameter.numel() for parameter in network.parameters() if parameter.ndim == 4) == weights
    assert network.count_parameters() > weights


@pytest.mark.parametrize("task", [X4, X2, {"scale": 3}, {"scale": 1}])
@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        ("srcnn", {"kernels": [9, 5, 5]}),
        ("srcnn", {"skip": True}),
        ("espcn", {}),
        ("espcn", {"skip": True}),
        ("fsrcnn", {}),
        ("fsrcnn", {"skip": True, "mapping_layers": 0}),
        ("rednet", {"layers": 10}),
    ],
)
def test_no_output_depends_on_input_beyond_the_halo(name, architecture, task):
    network = random_network(name, task, width=8, **architecture)
    halo, scale = network.geometry.halo, task["scale"]
    small = torch.rand(1, network.task.input_channels, 41, 41, requires_grad=True)
    output = network(small)
    assert output.shape[2:] == (41 * scale, 41 * scale)
    output[..., 20 * scale : 21 * scale, 20 * scale : 21 * scale].sum().backward()
    reach = (small.grad.nonzero()[:, 2:] - 20).abs().max()
    assert halo - 1 <= reach <= halo or (scale == 1 and reach <= halo)
    rgb = torch.rand(1, 3, 21, 30)
    assert torch.allclose(Restorer(network, tile=12)(rgb), Restorer(network)(rgb), atol=1e-5)


@pytest.mark.parametrize("name", ["srcnn", "espcn", "fsrcnn", "rednet"])
def test_they_refuse_mosaics(name):
    with pytest.raises(JdsrError, match="does not demosaic"):
        random_network(name, JOINT)
