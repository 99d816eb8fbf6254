"""registered.json: which version and run an experiment's outputs became."""

import json
from pathlib import Path

from jdsr.base.atomic import write_json
from jdsr.errors import JdsrError
from jdsr.registry.versions import Version

FORMAT = 1


def write_receipt(version: Version) -> None:
    receipt = {"name": version.name, "version": version.number, "run_id": version.run_id}
    write_json(_path(version.name), {"format": FORMAT, **receipt, "weights": version.lineage.weights})


def registered_run(experiment: str) -> str:
    path = _path(experiment)
    if not path.is_file() or (receipt := json.loads(path.read_bytes()))["format"] != FORMAT:
        raise JdsrError(f"{path}: not found, or in another format; run `dvc repro` to register {experiment}")
    return receipt["run_id"]


def _path(experiment: str) -> Path:
    return Path("results", experiment, "registered.json")
