"""Inference and training steps, against plain PyTorch and ONNX Runtime on the same networks and weights."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import torch
from joblib import cpu_count
from torch import Tensor, nn

from benchmarks.race import SetUp, Verdict, Work, faster, race
from jdsr.base.process import reuse_freed_memory
from jdsr.inference.restorer import Restorer
from jdsr.models.layers import Conv3x3, PReLU
from jdsr.models.network import Network
from jdsr.task import Task
from jdsr.training.learner import Learner
from jdsr.training.recipe import Recipe
from jdsr.training.worker import TrainRuntime
from tests.helpers import shipped_experiment

LAYOUTS = {"eager": torch.contiguous_format, "eager channels-last": torch.channels_last}
PRODUCT_SIDE = 3072
MOSAIC = (1, 1, 96, 96)
# Profile and experiment; then the batch, the input's side and the target.
STEPS = {
    ("paper", "joint"): (2, 64, 2),
    ("paper", "lpcn"): (32, 24, 1.3),
    ("compact", "compact_x4"): (12, 40, 1.3),
    ("compact", "compact_joint"): (16, 80, 1.3),
}


def inference() -> Iterator[Verdict]:
    sides: dict[str, SetUp] = {"ours": _our_inference, "ONNX Runtime": _onnx_inference}
    sides |= {name: partial(_eager_inference, name) for name in LAYOUTS}
    yield faster("Joint network, inference", 2, race(sides, cpu_count(), runs=7), _difference, 1e-4)


def step() -> Iterator[Verdict]:
    for experiment, (batch, side, target) in STEPS.items():
        timings = race(_steps(experiment, batch, side), cpu_count(), runs=3 if batch == 2 else 9)
        yield faster(f"Training step, {experiment[1]}", target, timings, _relative, 1e-3)


def peak_flops() -> float:
    """Of a large matrix product in float32, by the faster of torch's BLAS and NumPy's."""
    timings = race({name: partial(_product, name) for name in ("torch", "numpy")}, cpu_count())
    return 2 * PRODUCT_SIDE**3 / min(timing.seconds for timing in timings.values())


def _product(library: str) -> Work:
    tensor = torch.rand(PRODUCT_SIDE, PRODUCT_SIDE)
    matrix: Any = tensor.numpy() if library == "numpy" else tensor
    return lambda: (matrix @ matrix)[0, 0].item()


def _steps(experiment: tuple[str, str], batch: int, side: int) -> dict[str, SetUp]:
    ours = partial(_our_step, experiment, batch, side)
    return {"ours": ours} | {name: partial(_eager_step, *ours.args, name) for name in LAYOUTS}


def _network(profile: str, name: str, plain: bool = False) -> Network:
    torch.manual_seed(0)
    network, _ = shipped_experiment(profile, name)
    for layer in network.modules():
        if isinstance(layer, Conv3x3):
            if not layer.weight.any():
                layer.reset_parameters()  # or no gradient would reach the layers before it
            if plain:
                layer.forward = partial(nn.Conv2d.forward, layer)  # type: ignore[method-assign]
        elif isinstance(layer, PReLU) and plain:
            layer.forward = partial(nn.PReLU.forward, layer)  # type: ignore[method-assign]
    return network


def _our_inference() -> Work:
    reuse_freed_memory()
    restorer, mosaic = Restorer(_network("paper", "joint"), torch.device("cpu")), torch.rand(MOSAIC)
    return lambda: restorer(mosaic).numpy()


def _eager_inference(layout: str) -> Work:
    network = _network("paper", "joint", plain=True).to(memory_format=LAYOUTS[layout])  # type: ignore[call-overload]
    mosaic = torch.rand(MOSAIC)
    return torch.inference_mode()(lambda: network(mosaic).numpy())


def _onnx_inference() -> Work:
    network, mosaic = _network("paper", "joint", plain=True).eval(), torch.rand(MOSAIC)
    torch.onnx.export(network, (mosaic,), "joint.onnx", input_names=["mosaic"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_count()
    session = onnxruntime.InferenceSession("joint.onnx", options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"mosaic": mosaic.numpy()})[0]


def _batch(task: Task, batch: int, side: int) -> tuple[Tensor, Tensor]:
    large = side * task.scale
    return torch.rand(batch, task.input_channels, side, side), torch.rand(batch, task.output_channels, large, large)


def _first_gradient(network: Network) -> np.ndarray:
    """That of the first layer, which every other layer's backward pass has shaped."""
    gradient = next(network.parameters()).grad
    assert gradient is not None
    return gradient.numpy().copy()


def _our_step(experiment: tuple[str, str], batch: int, side: int) -> Work:
    network = _network(*experiment)
    inputs, targets = _batch(network.task, batch, side)
    worker = TrainRuntime().start_worker(torch.device("cpu"), cpu_count())
    learner = Learner(network, Recipe(steps=1, batch=batch, loss="mse"), worker)

    def work() -> np.ndarray:
        learner.step(0, inputs, targets, network.task.scale)
        return _first_gradient(network)

    return work


def _eager_step(experiment: tuple[str, str], batch: int, side: int, layout: str) -> Work:
    network = _network(*experiment, plain=True).to(memory_format=LAYOUTS[layout])  # type: ignore[call-overload]
    inputs, targets = _batch(network.task, batch, side)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)

    def work() -> np.ndarray:
        optimiser.zero_grad()
        nn.functional.mse_loss(network(inputs), targets).backward()
        optimiser.step()
        return _first_gradient(network)

    return work


def _difference(first: np.ndarray, second: np.ndarray) -> float:
    return np.abs(first - second).max()


def _relative(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(first - second) / np.linalg.norm(second))
