"""A tiny project with only the data stages, run by DVC or, much faster, as DVC would run them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from jdsr.settings import Params
from stages import data
from tests.helpers import ROOT

OUTPUTS = {"fetch": "fetched.json", "prepare": "truth", "mosaic": "inputs", "patches": "patches"}
SMALL = {"prepare": {"min_side": 16}, "task": {"scale": 2}, "patches": {"size": 8, "stride": 8}}


def write_params(runtime=None, **datasets):
    values = {"runtime": {"cluster": {}, "data": runtime or {}}, "active": {"datasets": datasets}}
    Path("params.yaml").write_text(json.dumps(values))


def add_experiment(**train):
    """`e`, a few steps of a tiny network on the dataset `d`."""
    values = json.loads(Path("params.yaml").read_text())
    network = {"file": "jdsr/models/compact.py", "width": 8, "blocks": 0}
    experiment = {"dataset": "d", "network": network, "train": {"steps": 2, "batch": 4} | train}
    values["active"] |= {"name": "tiny", "demonstration": True, "experiments": {"e": experiment}}
    values["runtime"] |= {"train": {"cpus_per_worker": 1, "device": "cpu"}, "tracking": {}}
    Path("params.yaml").write_text(json.dumps(values | {"format": 1, "profiles": {}}))


def run_stages(name="d"):
    """All of them, each after its output has been deleted."""
    data.run_select(Params(), name)
    for stage, output in OUTPUTS.items():
        shutil.rmtree(Path("data", name, output), ignore_errors=True)
        Path("data", name, output).unlink(missing_ok=True)
        getattr(data, f"run_{stage}")(Params(), name)


def start_dvc(links):
    stages = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
    # Of `check`, only what concerns data: these settings have no experiment.
    watch = "from jdsr.project.lookout import *; watch_datasets(Params()); Path('results/_checked').touch()"
    stages["check"] |= {"cmd": f'mkdir -p results && python -c "{watch}"', "outs": ["results/_checked"]}
    Path("dvc.yaml").write_text(json.dumps({"stages": {name: stages[name] for name in ("check", "select", *OUTPUTS)}}))
    Path(".dvc").mkdir()
    Path(".dvc/config").write_text(
        f"[core]\nanalytics = false\ncheck_update = false\nno_scm = true\nremote = shared\n"
        f"site_cache_dir = {Path('.dvc/site').resolve()}\n[cache]\ntype = {links}\n"
        "['remote \"shared\"']\nurl = ../../remote\n"
    )


def dvc(*arguments):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["dvc", *arguments], env=os.environ | {"PYTHONPATH": str(ROOT), "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def zero(file):
    """In place, as a failing disk would, so that every hard link shows it."""
    mode = file.stat().st_mode
    file.chmod(0o644)
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        opened.write(bytes(min(65536, file.stat().st_size // 4)))
    file.chmod(mode)


def cut(file, size=100):
    mode = file.stat().st_mode
    file.chmod(0o644)
    os.truncate(file, size)
    file.chmod(mode)
