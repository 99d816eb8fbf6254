import os
import shutil
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from jdsr.models.layers import Conv3x3, PReLU
from jdsr.models.winograd.convolve import Winograd
from tests.helpers import ROOT

CHANNELS, SIDES = st.integers(16, 70), st.integers(1, 40)

COMPILES = """
from jdsr.models.winograd.loops import _locate

assert _locate(7, 2, 3) == (1, 0, 4)
print(len(_locate.stats.cache_misses))
"""
THREADS_THEN_FORK = """
import multiprocessing, torch
from concurrent.futures import ThreadPoolExecutor
from jdsr.models.layers import Conv3x3

def work(threads):
    torch.set_num_threads(threads)
    return layer(features).detach()

layer, features = Conv3x3(32, 32), torch.rand(1, 32, 64, 64)
expected = work(3)
assert torch.get_num_threads() == 3 and multiprocessing.get_start_method(allow_none=True) is None
with ThreadPoolExecutor(4) as pool:
    assert all(torch.equal(result, expected) for result in pool.map(work, [1, 2, 3, 4] * 4))
child = multiprocessing.get_context("fork").Process(target=work, args=[1])
child.start()
child.join()
assert child.exitcode == 0
"""


@pytest.fixture
def own_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def test_values_and_gradients_equal_torchs(own_threads):
    @given(st.integers(1, 3), CHANNELS, CHANNELS, SIDES, SIDES, st.booleans(), st.integers(1, 3))
    def check(count, inputs, outputs, height, width, channels_last, threads):
        torch.manual_seed(0)
        torch.set_num_threads(threads)
        layout = torch.channels_last if channels_last else torch.contiguous_format
        pictures = torch.randn(count, inputs, height, width).contiguous(memory_format=layout)
        leaves = [
            part.requires_grad_() for part in (pictures, torch.randn(outputs, inputs, 3, 3), torch.randn(outputs))
        ]
        ours, theirs = Winograd.apply(*leaves), functional.conv2d(*leaves, padding=1)
        upstream = torch.randn_like(theirs)
        results = [(result, *torch.autograd.grad(result, leaves, upstream)) for result in (ours, theirs)]
        for got, expected in zip(*results, strict=True):
            assert (got - expected).abs().max() <= 2e-5 * max(expected.abs().max(), 1)

    check()


def test_only_wide_float32_layers_take_the_fast_path():
    def takes(layer, features):
        return "Winograd" in layer(features).grad_fn.name()

    assert takes(Conv3x3(64, 64), torch.rand(1, 64, 32, 32))
    assert not takes(Conv3x3(3, 64), torch.rand(1, 3, 32, 32))
    assert not takes(Conv3x3(64, 64).double(), torch.rand(1, 64, 32, 32).double())


def test_autocast_around_the_backward_pass_changes_nothing():
    layer, features = Conv3x3(32, 32), torch.rand(1, 32, 32, 32)
    plain = torch.autograd.grad(layer(features).sum(), layer.weight)
    total = layer(features).sum()
    with torch.autocast("cpu", torch.float16):
        assert torch.equal(torch.autograd.grad(total, layer.weight)[0], plain[0])


def test_copies_of_the_code_share_a_compilation_until_it_is_damaged_or_they_differ(tmp_path):
    def compiles(copy):
        said = subprocess.run([sys.executable, "-c", COMPILES], cwd=copy, env=environment, capture_output=True)
        assert said.returncode == 0, said.stderr
        return int(said.stdout)

    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    first, second = tmp_path / "first", tmp_path / "second"
    for copy in (first, second):
        shutil.copytree(ROOT / "jdsr", copy / "jdsr", ignore=shutil.ignore_patterns("weights", "__pycache__"))
    assert compiles(first)
    for file in tmp_path.rglob("*.nb[ic]"):
        file.write_bytes(b"")
    assert compiles(first) and not compiles(second)
    with (second / "jdsr/models/winograd/steps.py").open("a") as steps:
        steps.write("EDITED = True\n")
    assert compiles(second)


@given(st.integers(1, 3), st.integers(32, 70), st.integers(23, 30), st.booleans())
def test_prelu_and_its_gradients_equal_torchs(count, channels, side, channels_last):
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    features = torch.randn(count, channels, side, side + 1).round(decimals=1)  # so that some are exactly zero
    features, layer = features.contiguous(memory_format=layout).requires_grad_(), PReLU(channels)
    torch.nn.init.normal_(layer.weight)
    ours, theirs, upstream = layer(features), functional.prelu(features, layer.weight), torch.randn(features.shape)
    got, expected = (torch.autograd.grad(result, [features, layer.weight], upstream) for result in (ours, theirs))
    assert "Leak" in ours.grad_fn.name() and torch.equal(ours, theirs) and torch.equal(got[0], expected[0])
    assert (got[1] - expected[1]).abs().max() <= 1e-5 * expected[1].abs().max()


def test_a_wrong_number_of_channels_never_reaches_the_unchecked_loops():
    with pytest.raises(ValueError, match="cannot convolve 96 channels"):
        Conv3x3(64, 64)(torch.rand(1, 96, 32, 32))


def test_it_keeps_torchs_thread_count_and_serves_threads_and_forked_processes():
    subprocess.run([sys.executable, "-c", THREADS_THEN_FORK], check=True, timeout=120)
