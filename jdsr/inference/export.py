"""A network as one ONNX file that does what `Restorer` does, at any size, clipped; or as weights in half precision."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional

from jdsr.base.atomic import atomic_path
from jdsr.errors import JdsrError
from jdsr.imaging.colour import GREY_WEIGHTS, LUMA_GAIN, LUMA_OFFSET
from jdsr.inference.restorer import Restorer, colour_geometry
from jdsr.models.classical import Enlarge
from jdsr.models.network import Network
from jdsr.models.weights import load_weights, read_description, save_weights

FORMAT = 1  # of the metadata, and of what the input and output mean
TOLERANCE = 1e-4
HALF_TOLERANCE = 0.25 / 255
INPUT, OUTPUT = "observed", "restored"


class WholePicture(nn.Module):
    """The padding and the colour handling that `Restorer` does in Python, as operations that a graph can hold."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.task = network, network.task
        self.enlarge = Enlarge(self.task.scale)
        self.luma = nn.Buffer(torch.tensor(GREY_WEIGHTS * LUMA_GAIN, dtype=torch.float32).view(1, 3, 1, 1))

    def forward(self, observed: Tensor) -> Tensor:
        padded = self._pad(self._pad(observed, 2), 3)
        if self.task.channels == "luma":
            brightness = functional.conv2d(padded, self.luma) + LUMA_OFFSET
            restored = self.enlarge(padded) + (self.network(brightness) - self.enlarge(brightness)) / LUMA_GAIN
        else:
            restored = self.network(padded)
        for dim in (2, 3):
            restored = restored.index_select(dim, torch.arange(observed.shape[dim] * self.task.scale))
        return restored.clamp(0, 1)

    def _pad(self, pictures: Tensor, dim: int) -> Tensor:
        """Repeat the last period up to the network's multiple. No size is negative here: ONNX divides towards zero."""
        length, multiple, period = pictures.shape[dim], self.network.geometry.multiple, self.task.period
        least = self.network.geometry.least
        places = torch.arange(
            ((torch.sym_max(length, least) if least > 1 else length) + multiple - 1) // multiple * multiple
        )
        repeated = length - period + (places - length) % period
        return pictures.index_select(dim, torch.where(places < length, places, repeated))


def export_half(network: Network, source: Path, path: Path, network_file: str | None) -> float:
    """The weights of `source` in float16, only if that leaves its results alone. Returns their mean difference."""
    description, side = read_description(source), network.geometry.padded(48)
    observed = torch.rand(1, 1 if network.task.cfa else 3, side, side, generator=torch.Generator().manual_seed(0))
    with atomic_path(path) as partial:
        save_weights(partial, network, description.network.file, description.notes, half=True)
        whole, half = (Restorer(each)(0.4 + 0.2 * observed) for each in (network, load_weights(partial, network_file)))
        difference = (whole - half).abs().mean().item()
        if not difference <= HALF_TOLERANCE:
            raise JdsrError(f"{path}: half precision would change results by {difference:.1e}; keep {source}")
    return difference


def export_onnx(network: Network, path: Path) -> float:
    """Write the file only if it agrees with torch. Return the largest difference that the check found."""
    program = _trace(network)
    task, geometry = network.task, colour_geometry(network)
    program.model.doc_string = f"{task.describe()}. Float32 NCHW in [0, 1] to RGB in [0, 1]."
    program.model.metadata_props.update(
        {
            "jdsr.format": str(FORMAT),
            "jdsr.task": task.model_dump_json(),
            "jdsr.multiple": str(geometry.step),
            **({} if geometry.halo is None else {"jdsr.halo": str(geometry.halo)}),
        }
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with atomic_path(path) as partial:
        program.save(partial, external_data=False)
        difference = _largest_difference(partial, network)
        if not difference <= TOLERANCE:
            raise JdsrError(
                f"{path}: not written, as ONNX differs from torch by {difference:.2g} (the limit is {TOLERANCE:g}); "
                "check that the weights are finite and that the network does not branch on its input's size"
            )
    return difference


def _trace(network: Network) -> torch.onnx.ONNXProgram:
    step, least = network.geometry.step, network.geometry.least
    example = _noise(network, 2, 8 * step + 4 * least - 3, 10 * step + 4 * least - 3)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of each torchvision operator that it lacks
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = torch.onnx.export(
                WholePicture(network).eval(),
                (example,),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise JdsrError(f"the network cannot be exported: {cause}; write it with what torch.export traces") from None
    assert program is not None
    return program


def _largest_difference(path: Path, network: Network) -> float:
    """On sizes other than the traced one: the smallest, whole multiples, and two that need padding."""
    period, multiple = network.task.period, network.geometry.multiple
    sizes = [(1, period, period), (1, 12 * multiple, 6 * multiple), (1, 37, 53), (3, 22, 19)]
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    reference, differences = Restorer(network, torch.device("cpu")), []
    for count, height, width in sizes:
        observed = _noise(network, count, height, width)
        expected = reference(observed).clamp(0, 1).numpy()
        try:
            (restored,) = session.run(None, {INPUT: observed.numpy()})
            differences.append(np.abs(restored - expected).max())
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            cause = str(error).partition("\n")[0]
            raise JdsrError(
                f"the exported network fails at {width}x{height}: {cause}; make it independent of its input's size"
            ) from None
    return float(np.max(differences))


def _noise(network: Network, count: int, height: int, width: int) -> Tensor:
    """Around mid-grey, so that clipping hides little."""
    shape = count, 1 if network.task.cfa else 3, height, width
    return 0.25 + 0.5 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
