"""Small real projects, and real commands in them."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import YAML

from jdsr.tracking.store import TrackingRuntime, open_store

ALWAYS = ("check",)
RECIPE = {"steps": 40, "batch": 4, "learning_rate": 0.01, "optimiser": "soap", "log_every": 5, "validate_every": 20}
COMPACT = {"file": "jdsr/models/compact.py", "width": 8, "blocks": 1}
OWN_FILES = {
    "nets/plain.py": """
from torch import nn

from jdsr.models.classical import Enlarge
from jdsr.models.network import Geometry, Network
from jdsr.settings import Settings
from nets.blocks import block


class Plain(Network):
    class Architecture(Settings):
        width: int = 4

    def __init__(self, architecture, task):
        super().__init__(architecture, task)
        self.enlarge, self.layers = Enlarge(task.scale), block(task.input_channels, architecture.width)
        self.geometry = Geometry(multiple=1, halo=4)

    def forward(self, observed):
        enlarged = self.enlarge(observed)
        return enlarged + 0.02 * self.layers(enlarged)


NETWORK = Plain
""",
    "nets/blocks.py": """
from torch import nn


def block(channels, width):
    if width < 1:
        raise ValueError("width must be positive")
    return nn.Sequential(nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, channels, 3, padding=1))
""",
}


def run(*command, check=True):
    """As from a user's shell, in which the project's own copy of the code comes first."""
    unset = ("MLFLOW_", "DVC_", "GIT_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    environment |= {
        f"GIT_{who}_{what}": "test@example.org" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    command = [sys.executable, "-m", *command] if command[0] == "jdsr" else command
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert not (check and done.returncode), done.stdout[-4000:]
    return done.stdout


def stages_run(output):
    return {name for name in re.findall(r"Running stage '(.+)':", output) if not name.startswith(ALWAYS)}


@contextmanager
def edited(path, old, new):
    before = Path(path).read_text()
    assert old in before
    Path(path).write_text(before.replace(old, new, 1))
    try:
        yield
    finally:
        Path(path).write_text(before)


def versions():
    with open_store(TrackingRuntime()) as store:
        return sorted((version.name, int(version.version)) for version in store.client.search_model_versions())


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def write_params(datasets, experiments, data=None, **other_profiles):
    """Each further profile is given as its experiments."""
    profiles = {
        name: {"name": name, "demonstration": False, "datasets": datasets, "experiments": theirs}
        for name, theirs in {"small": experiments, **other_profiles}.items()
    }
    runtime = {"cluster": {}, "data": data or {}, "train": {"workers": 1, "cpus_per_worker": 1}, "tracking": {}}
    yaml = YAML(typ="safe")
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = False, False
    yaml.dump({"format": 1, "runtime": runtime, "profiles": profiles, "active": profiles["small"]}, Path("params.yaml"))
