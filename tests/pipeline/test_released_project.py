"""A project that version 0.2.0 downloaded for, trained and registered, upgraded in either way."""

import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import safetensors.torch

from jdsr.project.init import create_project
from jdsr.project.upgrade import upgrade_project
from tests.datasets.helpers import save, scene, write_manifest
from tests.datasets.server import serve
from tests.helpers import released_project
from tests.pipeline.project import COMPACT, OWN_FILES, RECIPE, run, versions, write_files, write_params
from tests.training.project import distance

RAISE = {"kind": "raise", "manifest": "RAISE.csv", "landscapes": 2, "others": 1, "valid": 1, "test": 0, "halvings": 0}
DATASET = {"sources": {"raise": RAISE}, "prepare": {}, "task": {"scale": 2}, "patches": {"size": 32, "stride": 32}}
PLACEHOLDERS = {"dataset": "raise", "evaluate": {"compare_with": "jdsr/models/classical.py"}, "register": {}}
NETWORKS = {"built_in": COMPACT, "own": {"file": "nets/plain.py"}}
FINISHED = {name: PLACEHOLDERS | {"network": network, "train": RECIPE} for name, network in NETWORKS.items()}
HALTED = {f"halted_{name}": entry | {"train": RECIPE | {"seed": 1}} for name, entry in FINISHED.items()}
# The released loop, run twice: to its end, and in another storage until its first validation.
TRAIN_AND_HALT = """
import sys, torch
from jdsr.cli.main import main
from jdsr.settings import Params
from jdsr.training.job import read_job
from jdsr.training.worker import Worker

def halt(progress):
    if "validation_psnr" in progress.row:
        raise StopIteration

for name in sys.argv[1:]:
    main(["train", name, "--no-tracking"])
    if name.startswith("halted"):
        import shutil
        shutil.move(f"results/{name}/train/weights.safetensors", f"{name}.safetensors")
        for folder in (f"results/{name}", f".jdsr/runs/{name}"):
            shutil.rmtree(folder)
        try:
            read_job(Params(), name).run(Worker(torch.device("cpu")), ".jdsr/runs", halt)
        except StopIteration:
            pass
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    for number in range(4):
        save(folder / f"r{number:08x}t.TIF", scene(number))
    with serve(folder) as server:
        yield server


@pytest.fixture(scope="module")
def trained(server, tmp_path_factory):
    folder = released_project(tmp_path_factory.mktemp("released"))
    with chdir(folder):
        write_manifest(4, server.url)
        write_files(OWN_FILES)
        write_params({"raise": DATASET}, FINISHED | HALTED, {"low_disk": True})
        run("dvc", "repro", "patches")
        subprocess.run([sys.executable, "-c", TRAIN_AND_HALT, *FINISHED, *HALTED], check=True)
        write_params({"raise": DATASET}, FINISHED, {"low_disk": True})
        run("dvc", "repro")
        assert versions() == [("built_in", 1), ("own", 1)] and len(server.requests) == 4
    return folder


def by_command(tmp_path):
    upgrade_project(Path())


def by_hand(tmp_path):
    create_project(newer := tmp_path / "newer")
    for name in ("jdsr", "stages"):
        shutil.copytree(newer / name, name, dirs_exist_ok=True)
    for name in ("dvc.yaml", "pyproject.toml"):
        shutil.copy(newer / name, name)


@pytest.mark.parametrize("upgrade", [by_command, by_hand])
def test_nothing_is_trained_downloaded_or_registered_again(upgrade, trained, server, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project"))
    weights = {file: file.read_bytes() for file in Path("results").glob("[!_]*/train/weights.safetensors")}
    if upgrade is by_hand:
        shutil.rmtree(".jdsr/runs")  # results/ is proof enough
    upgrade(tmp_path)
    said = run("dvc", "repro")
    assert said.count("already trained") == len(weights) == 2 and not re.search("Preparing [1-9]", said)
    assert weights == {file: file.read_bytes() for file in weights}
    assert versions() == [("built_in", 1), ("own", 1)] and len(server.requests) == 4

    if upgrade is by_command:
        write_params({"raise": DATASET}, HALTED, {"low_disk": True})
        for name in HALTED:
            assert "resuming at step 20" in run("jdsr", "train", name, "--no-tracking")
            then, now = map(
                safetensors.torch.load_file, (f"{name}.safetensors", f"results/{name}/train/weights.safetensors")
            )
            assert distance(then, now) < 1e-5  # the two versions round the smallest matrix products otherwise


def test_an_edit_made_with_the_upgrade_still_counts(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project"))
    upgrade_project(Path())
    soap = Path("jdsr/training/soap.py")
    soap.write_text(soap.read_text().replace("REFRESH_EVERY = 20", "REFRESH_EVERY = 10"))
    old = Path("results/built_in/train/weights.safetensors").read_bytes()
    assert "starting a new run" in run("jdsr", "train", "built_in", "--no-tracking")
    assert old in [file.read_bytes() for file in Path("results/_runs/built_in").glob("*/weights.safetensors")]
