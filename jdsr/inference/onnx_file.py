"""An ONNX file, ours or another tool's, as a Network. It runs in ONNX Runtime, on the CPU."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor

from jdsr.base.atomic import write_bytes
from jdsr.errors import JdsrError
from jdsr.inference.export import FORMAT
from jdsr.inference.trial import find_range, find_task
from jdsr.models.measure import measure_geometry, noise
from jdsr.models.network import Geometry, Network
from jdsr.settings import parse
from jdsr.task import Task

TYPES = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16, "tensor(double)": torch.float64}
STATED = "jdsr.imported"  # the metadata in which `jdsr import` notes what it was told of another tool's file


class OnnxNetwork(Network):
    def __init__(self, path: Path, cfa: str | None = None, value_range: float | None = None) -> None:
        super().__init__(None, Task(scale=1))
        self.path, self.value_range, self._sessions = path, 1.0, dict[int, Any]()
        try:
            self._read_input()
            metadata = self._session().get_modelmeta().custom_metadata_map
            if "jdsr.format" in metadata:
                self._read_ours(metadata)
            else:
                stated = json.loads(metadata.get(STATED, "{}"))
                self._try_out(cfa or stated.get("cfa"), value_range or stated.get("value_range"))
        except JdsrError:
            raise
        except ValueError as error:
            raise JdsrError(f"{path}: {error}") from None
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            cause = str(error).partition("\n")[0]
            raise JdsrError(f"{path}: ONNX Runtime cannot run it ({cause}); copy or export it again") from None

    def forward(self, observed: Tensor) -> Tensor:
        return self._run(observed * self.value_range) / self.value_range

    def save_described(self, path: Path) -> None:
        """One file, which states the pattern and the range that it was given."""
        model = onnx.load(self.path)
        stated = json.dumps({"cfa": self.task.cfa, "value_range": self.value_range})
        onnx.helper.set_model_props(model, {each.key: each.value for each in model.metadata_props} | {STATED: stated})
        write_bytes(path, model.SerializeToString())

    def count_parameters(self) -> int:
        """All its stored numbers, since the file does not say which were learned."""
        tensors = onnx.load(self.path, load_external_data=False).graph.initializer
        return sum(math.prod(each.dims) for each in tensors if each.data_type != onnx.TensorProto.INT64)

    def count_flops(self) -> float:
        """From the shapes that its convolutions and matrix products meet in one run."""
        model, side = onnx.load(self.path), self.geometry.padded(96)
        nodes = [node for node in model.graph.node if node.op_type in ("Conv", "ConvTranspose", "MatMul", "Gemm")]
        shapes = {name: f"shape of {name}" for node in nodes for name in (*node.input[:2], node.output[0])}
        for name, shape in shapes.items():
            model.graph.node.append(onnx.helper.make_node("Shape", [name], [shape]))
            model.graph.output.append(onnx.ValueInfoProto(name=shape))
        feed = self._feed(noise(1, self.task.input_channels, side, side))
        found = dict(zip(shapes, _open(model.SerializeToString()).run([*shapes.values()], feed), strict=False))
        total = 0
        for node in nodes:
            given, weights, made = (found[name].tolist() for name in (*node.input[:2], node.output[0]))
            each = math.prod(weights[1:]) if node.op_type.startswith("Conv") else given[-1]
            total += 2 * each * math.prod(given if node.op_type == "ConvTranspose" else made)
        return total / side**2

    def _read_input(self) -> None:
        first, *others = self._session().get_inputs()
        if others or len(first.shape) != 4 or first.type not in TYPES:
            raise ValueError("its input is not one batch of pictures in floats; export it with that alone")
        self.input, self.input_type = first.name, TYPES[first.type]
        self.channels_last = first.shape[3] in (1, 3) and first.shape[1] not in (1, 3)
        if any(isinstance(side, int) for side in (first.shape[1:3] if self.channels_last else first.shape[2:])):
            raise ValueError(f"it takes only the shape {first.shape}; export it with a dynamic height and width")

    def _read_ours(self, metadata: dict[str, str]) -> None:
        """Padding and a luma network's chroma are in the graph."""
        if metadata["jdsr.format"] != str(FORMAT):
            raise ValueError(f"format {metadata['jdsr.format']}, but this jdsr reads format {FORMAT}; upgrade jdsr")
        task = json.loads(metadata["jdsr.task"]) | {"channels": "rgb", "extra_scales": []}
        self.task = parse(Task, task, f"{self.path}: task")
        halo = int(metadata["jdsr.halo"]) if "jdsr.halo" in metadata else None
        self.geometry = Geometry(self.task.period, halo, grid=int(metadata["jdsr.multiple"]))

    def _try_out(self, cfa: str | None, value_range: float | None) -> None:
        self.task, side = find_task(self._run, cfa)
        self.value_range, warning = find_range(self._run, self.task, side, value_range)
        if warning:
            print(f"warning: {self.path}: {warning}", file=sys.stderr)
        self.geometry = measure_geometry(self)

    def _run(self, observed: Tensor) -> Tensor:
        """One picture at a time, since many files take no more."""
        outputs = [self._session().run(None, self._feed(picture))[0] for picture in observed.split(1)]
        restored = torch.cat([torch.from_numpy(output) for output in outputs]).to(observed.device, torch.float32)
        return restored.movedim(-1, 1) if self.channels_last else restored

    def _feed(self, picture: Tensor) -> dict[str, Any]:
        picture = picture.movedim(1, -1) if self.channels_last else picture
        return {self.input: picture.to("cpu", self.input_type).contiguous().numpy()}

    def _session(self) -> Any:
        """With as many threads as torch has just now, so that its timings compare with other models'."""
        if (threads := torch.get_num_threads()) not in self._sessions:
            self._sessions[threads] = _open(self.path)
        return self._sessions[threads]


def _open(model: Path | bytes) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # measuring tries sizes that fail, and each would be logged
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
