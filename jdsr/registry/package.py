"""Weights as an MLflow model that holds all the code it needs, and the check that a stored one is still whole."""

import json
import shutil
import sys
from importlib.metadata import packages_distributions, version
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML, YAMLError

from jdsr.base.atomic import write_json
from jdsr.base.code import SOURCE_ROOT, imports, source_files
from jdsr.base.hashing import hash_file
from jdsr.errors import JdsrError
from jdsr.registry import serving
from jdsr.task import Task
from jdsr.tracking.store import import_mlflow
from jdsr.training.record import WEIGHTS

FORMAT = 2
DATA = "network"
# Within the model's folder.
PACKAGED_WEIGHTS, DESCRIPTION, HASHES = f"data/{DATA}/{WEIGHTS}", "MLmodel", "sha256.json"
LIBRARIES = ("mlflow", "numba", "numpy", "pydantic", "safetensors", "torch")


def write_package(scratch: Path, weights: Path, network_file: str) -> Path:
    """Write the model inside an empty folder, and return the model's own folder. The weights must load."""
    from jdsr.models.build import NetworkSettings
    from jdsr.models.weights import load_weights

    network, settings = load_weights(weights, network_file), NetworkSettings(file=network_file)
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise JdsrError(f"{weights}: holds values that are not numbers; fetch it again with `dvc pull`, or train again")

    own, entry = settings.own_code(), Path(serving.__file__)
    users_files, data, model = own.files if own else {}, scratch / DATA, scratch / "model"
    for place, file in users_files.items():
        _copy(file, data / serving.OWN_CODE / place)
    _copy_jdsr(data / serving.SOURCE, entry, settings.path, *users_files.values())
    write_json(data / serving.ENTRY, own.entry if own else None)
    _copy(weights, data / WEIGHTS)
    # Python keeps one module of a name, so loaders that differ need different names.
    loader = scratch / f"jdsr_loader_{hash_file(entry)[:12]}.py"
    _copy(entry, loader)

    mlflow, example = import_mlflow(), _example(network.task)
    inputs, outputs = (
        mlflow.types.Schema([mlflow.types.TensorSpec(example.dtype, (-1, channels, -1, -1))])
        for channels in (example.shape[1], 3)
    )
    mlflow.pyfunc.save_model(
        str(model),
        loader_module=loader.stem,
        data_path=str(data),
        code_paths=[str(loader)],
        signature=mlflow.models.ModelSignature(inputs, outputs),
        input_example=example,
        # Without a local build suffix, which PyPI does not have.
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _libraries(users_files)],
        metadata={"jdsr_format": FORMAT, "task": network.task.model_dump(mode="json")},
    )
    write_json(model / HASHES, {place: hash_file(file) for place, file in _files(model).items()})
    return model


def damaged_files(model: Path, weights_sha256: str) -> list[str]:
    """What is missing or changed in a model's folder. None of its code is run."""
    files = _files(model)
    try:
        description = YAML(typ="safe").load(model / DESCRIPTION)
        is_first_format = description["metadata"]["jdsr_format"] == 1
        damaged = _damaged_in_first_format(files, description["model_size_bytes"]) if is_first_format else []
    except (OSError, YAMLError, KeyError, TypeError):
        return [DESCRIPTION]
    try:
        hashes = {} if is_first_format else json.loads((model / HASHES).read_bytes())
    except (OSError, ValueError):
        return [HASHES]
    hashes = {PACKAGED_WEIGHTS: weights_sha256} | hashes
    changed = [place for place, digest in hashes.items() if place not in files or hash_file(files[place]) != digest]
    return changed or damaged


def _damaged_in_first_format(files: dict[str, Path], size: int) -> list[str]:
    """It has no hashes, but MLflow noted the size of the data and the examples, and all but the weights is text."""
    counted = [file for place, file in files.items() if place.startswith("data/") or place.endswith("example.json")]
    if sum(file.stat().st_size for file in counted) != size:
        return ["data/"]
    uncounted = ["code/jdsr_loader_1.py", "conda.yaml", "python_env.yaml", "requirements.txt"]
    lost = [place for place in uncounted if place not in files or not files[place].stat().st_size]
    return lost + [place for place, file in files.items() if place != PACKAGED_WEIGHTS and b"\0" in file.read_bytes()]


def own_files(model: Path) -> list[Path]:
    """The user's files in a model's folder. Format 1 has one, network.py."""
    data = model / "data" / DATA
    return list((data / serving.OWN_CODE).rglob("*.py")) or list(data.glob("network.py"))


def _libraries(users_files: dict[str, Path]) -> list[str]:
    """Ours, and the installed ones that the user's files import."""
    own = {"jdsr", *(place.partition("/")[0].removesuffix(".py") for place in users_files)}
    names = {parts[0] for file in users_files.values() for level, parts in imports(file) if not level}
    others = names - own - set(LIBRARIES) - sys.stdlib_module_names
    installed = packages_distributions() if others else {}  # which takes a second
    return sorted({*LIBRARIES, *(library for name in others for library in installed.get(name, ()))})


def _files(folder: Path) -> dict[str, Path]:
    """Without the caches that Python and Numba leave when a model is loaded in place."""
    places = (file.relative_to(folder) for file in sorted(folder.rglob("*")) if file.is_file())
    return {place.as_posix(): folder / place for place in places if "__pycache__" not in place.parts}


def _copy(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, copy)


def _copy_jdsr(target: Path, *importers: Path) -> None:
    for file in source_files(*importers):
        if file.is_relative_to(SOURCE_ROOT / "jdsr"):
            copy = target / file.relative_to(SOURCE_ROOT)
            _copy(file, copy)
            (copy.parent / "__init__.py").touch()


def _example(task: Task) -> np.ndarray:
    """A colour ramp as the task observes it. No one's photograph should travel with a model."""
    rows, columns = np.mgrid[0.1:0.9:16j, 0.1:0.9:24j]
    observed = task.observe(np.dstack([rows, columns, 1 - rows]), np.random.default_rng(0))
    return np.ascontiguousarray(observed.transpose(2, 0, 1)[None], np.float32)
