"""Weights as an MLflow model that holds all the code it needs. Making one does not load torch."""

import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np

from jdsr.base.code import SOURCE_ROOT, source_files
from jdsr.errors import JdsrError
from jdsr.task import Task
from jdsr.tracking.library import import_mlflow
from jdsr.training.record import WEIGHTS

FORMAT = 1
LOADER = f"jdsr_loader_{FORMAT}"
DATA = "network"
PACKAGED_WEIGHTS = f"data/{DATA}/{WEIGHTS}"  # within the model's folder
LIBRARIES = ("mlflow", "numba", "numpy", "pydantic", "safetensors", "torch")
HERE = Path(__file__).resolve().parent


def write_package(scratch: Path, weights: Path, network_file: str, task: Task) -> Path:
    """Write the model inside an empty folder, and return the model's own folder."""
    mlflow, data, loader = import_mlflow(), scratch / DATA, scratch / f"{LOADER}.py"
    network = _find_network(network_file)
    _copy_source(data / "source", HERE / "serving.py", network)
    shutil.copyfile(network, data / "network.py")
    shutil.copyfile(weights, data / WEIGHTS)
    shutil.copyfile(HERE / "loader.py", loader)

    example = _example(task)
    inputs, outputs = (
        mlflow.types.Schema([mlflow.types.TensorSpec(example.dtype, (-1, channels, -1, -1))])
        for channels in (example.shape[1], 3)
    )
    mlflow.pyfunc.save_model(
        str(scratch / "model"),
        loader_module=LOADER,
        data_path=str(data),
        code_paths=[str(loader)],
        signature=mlflow.models.ModelSignature(inputs, outputs),
        input_example=example,
        # Without a local build suffix, which PyPI does not have.
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in LIBRARIES],
        metadata={"jdsr_format": FORMAT, "task": task.model_dump(mode="json")},
    )
    return scratch / "model"


def _find_network(file: str) -> Path:
    for path in (Path(file), SOURCE_ROOT / file):
        if path.is_file():
            return path
    raise JdsrError(f"{file}: not found, and the weights need it; put back the network file that trained them")


def _copy_source(target: Path, *files: Path) -> None:
    for file in source_files(*files):
        if file.is_relative_to(SOURCE_ROOT / "jdsr"):
            copy = target / file.relative_to(SOURCE_ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            (copy.parent / "__init__.py").touch()
            shutil.copyfile(file, copy)


def _example(task: Task) -> np.ndarray:
    """A colour ramp as the task observes it. No one's photograph should travel with a model."""
    rows, columns = np.mgrid[0.1:0.9:16j, 0.1:0.9:24j]
    observed = task.observe(np.dstack([rows, columns, 1 - rows]), np.random.default_rng(0))
    return np.ascontiguousarray(observed.transpose(2, 0, 1)[None], np.float32)
