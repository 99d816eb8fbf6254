"""Small real things for tests to work on."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch

from jdsr.models.build import NetworkSettings, build_network
from jdsr.settings import Params
from jdsr.task import Task
from jdsr.training.recipe import Recipe

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "c65a19e"  # version 0.2.0


def random_network(name, task, seed=0, **architecture):
    """A built-in network in which every layer matters, even those that training starts at zero."""
    torch.manual_seed(seed)
    network = build_network(NetworkSettings(file=f"jdsr/models/{name}.py", **architecture), Task(**task))
    for parameter in network.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.02)
    return network.eval().requires_grad_(False)


def shipped_experiment(profile, name):
    """The untrained network and the recipe of an experiment in the project's own params.yaml."""
    params, where = Params(ROOT / "params.yaml"), f"profiles.{profile}.experiments.{name}"
    task = params.get(Task, f"profiles.{profile}.datasets.{params.get(str, f'{where}.dataset')}.task")
    return build_network(params.get(NetworkSettings, f"{where}.network"), task), params.get(Recipe, f"{where}.train")


def released_project(folder):
    """What `jdsr init` of the release makes, inside this empty folder."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the git history, for commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    command = [sys.executable, "-m", "jdsr", "init", "project"]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)
    return folder / "project"
