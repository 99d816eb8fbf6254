"""What a GPU would run, as far as a CPU can show it. `jdsr selftest` shows the rest on a real one."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import jdsr.base.device
from jdsr.base.device import current_device, on_device, training_device
from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.inference.restorer import Restorer, full_precision
from jdsr.models.lpcn import Reshuffle
from jdsr.project.device import device_here
from jdsr.selftest import checks
from jdsr.selftest.subjects import SMALL, make_batch, make_network
from jdsr.training import soap
from jdsr.training.learner import FIRST_GAIN, Learner
from jdsr.training.recipe import Recipe
from jdsr.training.worker import Worker

CPU = Worker(torch.device("cpu"))


def test_the_self_test_passes_on_a_cpu_with_inductor_and_two_ranks():
    done = subprocess.run([sys.executable, "-m", "jdsr", "selftest", "--device", "cpu"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = [line.partition("  ")[0] for line in done.stdout.splitlines() if "  ok  " in line]
    assert {"compiled", "2 rank(s) through gloo", "rednet: gradient in float32", "lpcn+: tiles"} <= set(passed)


def test_the_self_test_finds_a_wrong_backward_pass(monkeypatch, capsys):
    from jdsr.models.winograd.convolve import Winograd

    right = Winograd.backward
    monkeypatch.setattr(Winograd, "backward", lambda *given: tuple(1.01 * each for each in right(*given)))
    assert main(["selftest", "--device", "cpu", "--only", "networks"]) == 1
    assert "compact: gradient in float32 FAILED" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("name", SMALL)
def test_a_network_keeps_to_a_fake_gpu(name):
    """Traced on the meta device first, since a build without CUDA has no autograd for it."""
    network = make_network(*SMALL[name]).to("meta")
    tensors = {**dict(network.named_parameters()), **dict(network.named_buffers())}
    observed = torch.empty(1, network.task.input_channels, 12, 12, device="meta")

    def gradients(tensors, observed):
        output = torch.func.functional_call(network, tensors, (observed,))
        return torch.autograd.grad(output.square().mean(), [tensors[key] for key, _ in network.named_parameters()])

    graph = make_fx(gradients)(tensors, observed)
    for node in graph.graph.nodes:
        if node.kwargs.get("device") == observed.device:
            node.update_kwarg("device", torch.device("cuda"))
    graph.recompile()
    with FakeTensorMode():
        there = {key: torch.empty(tensor.shape, device="cuda") for key, tensor in tensors.items()}
        found = graph(there, torch.empty(observed.shape, device="cuda"))
    assert [(each.is_cuda, each.shape) for each in found] == [(True, each.shape) for each in network.parameters()]


def test_a_step_reads_nothing_back_from_its_device():
    recipe = Recipe(steps=9, batch=2, optimiser="soap", weight_decay=0.1, average=0.9, clip=1, loss=["l1", "fft"])
    learner = Learner(make_network(*SMALL["compact"]), recipe, Worker(torch.device("meta")))
    for step in range(2):  # the second makes new bases
        learner.step(step, *make_batch(learner.network.task, 2, 8))
    assert max(len(stack["mean"]) for stack in learner.optimiser.stacks.values()) == 5  # the biases, at once


def test_soap_learns_the_same_in_a_gpus_stacks(monkeypatch):
    def weights():
        torch.manual_seed(0)
        layers = [torch.nn.Parameter(torch.zeros(6, 6, dtype=torch.float64)) for _ in range(3)]
        for step in range(45):
            if step in (0, 30):  # a resume
                earlier, optimiser = step and optimiser, soap.Soap([{"params": layers}], (0.9, 0.99), 1e-8)  # noqa: F821
                optimiser.found_inf, optimiser.param_groups[0]["lr"] = torch.zeros(()), 0.1
                if earlier:
                    optimiser.load_state_dict(earlier.state_dict())
            for number, layer in enumerate(layers):
                layer.grad = None if (step, number) == (12, 1) else torch.randn_like(layer) * torch.arange(1, 7)
            optimiser.step()
        return torch.stack(layers)

    one_by_one = weights()
    monkeypatch.setattr(soap, "_is_cpu", lambda tensor: False)
    torch.testing.assert_close(weights(), one_by_one, atol=1e-6, rtol=0)


def test_float16_lowers_its_gain_until_nothing_overflows_and_calls_that_no_divergence():
    network = make_network(*SMALL["srcnn"])
    learner = Learner(network, Recipe(steps=1, batch=1, precision="float16", loss={"name": "l1", "weight": 1e3}), CPU)
    for step in range(14):
        learner.step(step, *make_batch(network.task, 1, 4))
    tally = learner.tally
    assert tally["skipped"] > 1 and tally["taken"] > 1 and tally["worst_run"] == 0
    assert tally["gain"] == FIRST_GAIN / 2 ** tally["skipped"]


def test_no_default_passes_the_picture_through_bfloat16():
    assert Worker(torch.device("cuda")).precision("auto") == "float16"


def test_a_full_device_gets_smaller_micro_batches_and_the_same_gradient(monkeypatch, capsys):
    whole, learner = checks.gradient("srcnn", CPU)
    forward = type(learner.network).forward

    def cramped(network, observed):
        if len(observed) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(network, observed)

    monkeypatch.setattr(type(learner.network), "forward", cramped)
    torch.testing.assert_close(checks.gradient("srcnn", CPU)[0], whole)
    assert "in parts of 1" in capsys.readouterr().err


def test_training_goes_on_without_a_compiler(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "empty"))
    with torch._inductor.config.patch({"cpp.cxx": (str(tmp_path / "no-compiler"),)}):
        ours, _ = checks.gradient("espcn", replace(CPU, compile=True))
    torch.testing.assert_close(ours, checks.gradient("espcn", CPU)[0])
    assert "goes on uncompiled" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["compact", "compact, X-Trans", "lpcn"])
def test_a_full_device_gets_smaller_tiles_and_the_same_picture(name):
    network, refused = make_network(*SMALL[name]), []
    observed = torch.rand(1, 1 if network.task.cfa else 3, 131, 150)
    whole = Restorer(network)(observed)

    def cramped(_, given):
        if max(given[0].shape[2:]) > room:
            refused.append(given[0].shape)
            raise torch.OutOfMemoryError("CUDA out of memory")

    network.register_forward_pre_hook(cramped)
    room = 100
    torch.testing.assert_close(Restorer(network)(observed), whole, atol=1e-5, rtol=0)
    assert 1 <= len(refused) <= 3
    room = 20
    with pytest.raises(MemoryError):
        Restorer(network)(observed)


def test_the_callers_own_choice_of_tf32_is_kept():
    cudnn = torch.backends.cudnn
    cudnn.allow_tf32 = True  # torch's default, which a worker turns off
    before, cudnn.rnn.fp32_precision = cudnn.rnn.fp32_precision, "ieee"  # after which the older flags raise
    try:
        with full_precision():
            assert cudnn.conv.fp32_precision == "ieee"
        assert cudnn.conv.fp32_precision == "tf32"
    finally:
        cudnn.rnn.fp32_precision = before


def test_the_reshuffle_is_torchs_channel_shuffle():
    features = torch.rand(2, 12, 3, 5)
    assert torch.equal(Reshuffle(4)(features), torch.nn.ChannelShuffle(4)(features))


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A machine whose driver lists a GPU."""
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 470.57'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    caches = (jdsr.base.device.nvidia_card, jdsr.base.device._for_applying)
    for each in caches:
        each.cache_clear()
    yield
    for each in caches:
        each.cache_clear()


@pytest.mark.parametrize(
    ("cuda", "available", "cause"),
    [(None, False, "has no CUDA"), ("13.0", False, "driver does not run CUDA 13.0"), ("13.0", True, "it is sm_70")],
)
def test_an_unusable_gpu_stops_training_and_is_named_when_applying(card, monkeypatch, capsys, cuda, available, cause):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    answers = {"is_available": available, "device_count": 1, "get_arch_list": ["sm_75", "sm_90a", "compute_90"]}
    for name, answer in (answers | {"get_device_capability": (7, 0), "get_device_name": "Tesla V100"}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(JdsrError, match=f"Tesla V100.*{cause}.*pytorch.org.*--device cpu"):
        training_device()
    assert current_device().type == "cpu" and cause in capsys.readouterr().err
    with on_device("cuda"), pytest.raises(JdsrError, match=cause):
        current_device()
    with on_device("cpu"):
        assert training_device() == "cpu"


def test_a_hidden_gpu_is_no_error(card, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert training_device() == "cpu"


@pytest.mark.parametrize(
    ("text", "device"),
    [
        ("runtime: {device: cpu, train: {device: cuda}}", "cpu"),
        ("runtime: {train: {device: cuda}}", "cuda"),
        ("somebody: [else's", None),
    ],
)
def test_the_commands_take_the_device_of_the_project_that_they_run_in(text, device):
    Path("params.yaml").write_text(text)
    assert device_here() == device
