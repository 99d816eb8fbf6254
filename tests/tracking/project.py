"""A small real project: prepared pictures, and trainings whose quality a test chooses."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests
import torch
from PIL import Image
from skimage import data

import stages.data
from jdsr.base.hashing import hash_value
from jdsr.base.layout import dataset_folder, train_folder
from jdsr.cli.main import main
from jdsr.datasets.store import Dataset, fingerprint
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.weights import save_weights
from jdsr.registry.versions import get_model
from jdsr.settings import Params
from jdsr.tracking.store import open_store, tracking_here
from jdsr.training.record import WEIGHTS, RunRecord, write_record

NAME = "tiny"
HISTORY = [{"step": 1, "loss": 0.5}, {"step": 2, "loss": 0.25, "validation_psnr": 30.0}]

# Bicubic, sharpened by one number: a little helps, and a negative amount blurs.
SHARPENER = """
import torch
from torch.nn import functional

from jdsr.models.classical import Interpolate
from jdsr.models.network import Geometry, Network
from jdsr.settings import Settings


class Sharpener(Network):
    Architecture = Settings

    def __init__(self, architecture, task):
        super().__init__(architecture, task)
        self.enlarge, self.amount = Interpolate(task), torch.nn.Parameter(torch.zeros(()))
        self.geometry = Geometry(multiple=task.period, halo=self.enlarge.halo + 1)

    def forward(self, observed):
        large = self.enlarge(observed)
        return large + self.amount * (large - functional.avg_pool2d(large, 3, 1, 1, count_include_pad=False))


NETWORK = Sharpener
"""
GOOD, BETTER, BEST, BLURRY = 0.1, 0.3, 0.5, -0.5


def make_project():
    """Fill the current folder."""
    pictures = {"train": data.astronaut(), "valid": data.chelsea(), "test": data.coffee()}
    for split, pixels in pictures.items():
        Path(split).mkdir()
        Image.fromarray(pixels[100:228, 160:288]).save(f"{split}/picture.png")
    sources = {f"my_{split}": {"kind": "folder", "path": split, "split": split, "halvings": 0} for split in pictures}
    dataset = {"sources": sources, "prepare": {}, "task": {"scale": 2}, "patches": {"size": 32, "stride": 16}}
    experiment = {"dataset": "few", "network": {"file": "sharpener.py"}, "train": {"steps": 2}}
    active = {"name": "test", "demonstration": False, "datasets": {"few": dataset}, "experiments": {NAME: experiment}}
    runtime = {"cluster": {}, "data": {"workers": 1}, "train": {}, "tracking": {}}
    Path("params.yaml").write_text(json.dumps({"runtime": runtime, "active": active}))
    Path("sharpener.py").write_text(SHARPENER)
    prepare_data()


def prepare_data():
    for stage in ("select", "fetch", "prepare", "mosaic", "patches"):
        getattr(stages.data, f"run_{stage}")(Params(), "few")


def set_param(path, value):
    params = section = json.loads(Path("params.yaml").read_text())
    *parents, last = path.split(".")
    for key in parents:
        section = section[key]
    section[last] = value
    Path("params.yaml").write_text(json.dumps(params))


def leave_training(amount, key=None, **recorded):
    """Write what a training writes, for a sharpener of this amount."""
    dataset, folder = Dataset(dataset_folder("few")), train_folder(NAME)
    network = build_network(NetworkSettings(file="sharpener.py"), dataset.task)
    network.load_state_dict({"amount": torch.tensor(amount)})
    save_weights(folder / WEIGHTS, network, "sharpener.py")
    record = RunRecord(
        key=key or hash_value(amount),
        settings={"network": {"file": "sharpener.py"}, "recipe": {"amount": amount}},
        data={split: fingerprint(dataset.split(split)) for split in ("train", "valid")},
        precision="float32",
        best_step=2,
        best_validation_psnr=30,
        seconds=1,
        **recorded,
    )
    write_record(folder, record, HISTORY)


def add_version(amount, key=None, **recorded):
    leave_training(amount, key, **recorded)
    jdsr("register", NAME)


def jdsr(*arguments):
    assert main(list(map(str, arguments))) == 0


def champion():
    return registered().aliases.get("champion")


def stored(number, place):
    """A file of a version's run, where the local store keeps it."""
    return Path("mlflow/artifacts", registered().version(number).run_id, "artifacts", place)


def registered():
    with open_store(tracking_here()) as store:
        return get_model(store, NAME)


def mlflow_client():
    with open_store(tracking_here()) as store:
        return store.client


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, port, log, **variables):
    """Run a command of this Python environment until the block ends. Yields the address and the process."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, **variables}
    address = f"http://127.0.0.1:{port}"
    with log.open("w") as file:
        process = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, env=environment)
    try:
        deadline = time.monotonic() + 300
        while not _answers(address):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address, process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def _answers(address):
    try:
        return requests.get(f"{address}/health", timeout=5).ok
    except requests.RequestException:
        return False
