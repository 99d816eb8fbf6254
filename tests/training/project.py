"""A project with one tiny experiment, `tiny`, and ways to train it."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from ruamel.yaml import YAML

import stages.data
from jdsr.cli.main import main
from jdsr.project.experiments import read_request
from jdsr.settings import Params
from jdsr.training.recall import find_job
from jdsr.training.record import read_history
from jdsr.training.worker import Worker

RESULT, STORAGE = Path("results/tiny/train"), ".jdsr/runs"
TASKS = {"mosaics": {"scale": 2, "cfa": "RGGB"}, "luma": {"scale": 4, "channels": "luma", "extra_scales": [2, 3]}}
NETWORK = {"file": "unruly.py", "width": 8, "blocks": 1}
RECIPE = {
    "steps": 24,
    "batch": 4,
    "learning_rate": 1e-3,
    "schedule": "step",
    "halve_every": 8,
    "average": 0.9,
    "flips": True,
    "crops": "random",
    "log_every": 1,
    "validate_every": 12,
    "validation_crop": 64,
}


def configure(network=None, train=None, runtime=None, cluster=None, dataset="mosaics", task=None):
    sources = {"samples": {"kind": "scikit-image"}}
    datasets = {
        name: {"sources": sources, "prepare": {}, "task": usual | (task or {}), "patches": {"size": 48, "stride": 48}}
        for name, usual in TASKS.items()
    }
    experiment = {
        "dataset": dataset,
        "network": network if network == {} or "file" in (network or {}) else NETWORK | (network or {}),
        "train": RECIPE | (train or {}),
    }
    runtime = {"cpus_per_worker": 1, "checkpoint_seconds": 0, "device": "cpu"} | (runtime or {})
    params = {
        "format": 1,
        "runtime": {"cluster": cluster or {}, "data": {}, "train": runtime, "tracking": {}},
        "profiles": {},
        "active": {"name": "tiny", "demonstration": True, "datasets": datasets, "experiments": {"tiny": experiment}},
    }
    YAML(typ="safe").dump(params, Path("params.yaml"))


def make_datasets():
    shutil.copy(Path(__file__).with_name("unruly.py"), ".")
    configure()
    for name in TASKS:
        for stage in ("select", "fetch", "prepare", "mosaic", "patches"):
            getattr(stages.data, f"run_{stage}")(Params(), name)


def job():
    """The run that would begin now."""
    request = read_request(Params(), "tiny")
    return request.job(request.new_run())


def forget():
    for folder in (".jdsr/runs", "results"):
        shutil.rmtree(folder, ignore_errors=True)


def stop_after(step, **settings):
    def tell(progress):
        if progress.row["step"] == step:
            raise KeyboardInterrupt

    configure(**settings)
    with pytest.raises(KeyboardInterrupt):
        find_job(read_request(Params(), "tiny"), STORAGE).train(
            Worker(torch.device("cpu"), checkpoint_seconds=0), STORAGE, tell
        )


def train(**settings):
    """Train in this process, and give the final weights."""
    configure(**settings)
    main(["train", "tiny", "--no-tracking"])
    return result()


def result():
    return safetensors.torch.load((RESULT / "weights.safetensors").read_bytes())


def history(*columns):
    return [tuple(row.get(column) for column in columns) for row in read_history(RESULT) if row["step"]]


def checkpoint_files():
    return sorted(Path(".jdsr/runs/tiny", job().run.key).glob("step-*"))


def distance(first, second):
    return max((first[name] - second[name]).abs().max().item() for name in first)
