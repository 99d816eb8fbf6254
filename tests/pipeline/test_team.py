"""A team's day, through the real commands. One training happens in all."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

from jdsr.project.init import create_project
from tests.datasets.helpers import add_photos
from tests.pipeline.project import COMPACT, RECIPE, edited, run, stages_run, versions, write_params

DATASETS = {
    "photos": {
        "sources": {
            split: {"kind": "folder", "path": f"photos/{split}", "split": split} for split in ("train", "valid")
        },
        "task": {"scale": 2, "cfa": "RGGB"},
        "patches": {"size": 32, "stride": 32},
    }
}
EXPERIMENT = {"dataset": "photos", "network": COMPACT, "train": RECIPE}
RESULT, WEIGHTS = Path("results/model/train"), Path("results/model/train/weights.safetensors")


def test_a_teams_day(tmp_path):
    office, gpu, laptop = (tmp_path / name for name in ("office", "gpu", "laptop"))
    create_project(office)
    with chdir(office):
        add_photos("photos/train", range(4))
        add_photos("photos/valid", [9])
        write_params(DATASETS, {"model": EXPERIMENT}, other={"second": EXPERIMENT})
        run("dvc", "remote", "add", "--default", "shelf", tmp_path / "remote")
        said = run("dvc", "repro", "patches")

    shutil.copytree(office, gpu, ignore=shutil.ignore_patterns(".jdsr", ".dvc", ".git", "photos", "results"))
    shutil.copytree(office / "data/photos", gpu / "data/photos")
    with chdir(gpu):
        said += run("jdsr", "train", "model", "--no-tracking")
        weights = WEIGHTS.read_bytes()
    shutil.copytree(gpu / RESULT, office / RESULT)

    with chdir(office):
        said += run("dvc", "repro")
        assert WEIGHTS.read_bytes() == weights
        # Another profile is taken up before anything is pushed, and the cache is swept.
        run("jdsr", "use", "other")
        run("dvc", "gc", "--workspace", "--force")
        run("dvc", "push")
        run("git", "add", "--all")
        run("git", "commit", "--message", "Train the model")

    run("git", "clone", office, laptop)
    with chdir(laptop):
        run("dvc", "pull", "--allow-missing")
        run("jdsr", "use", "small")
        assert not Path("photos").exists() and not Path(".jdsr/runs").exists()
        with edited("jdsr/training/loop.py", "HEARTBEAT_SECONDS = 2", "HEARTBEAT_SECONDS = 3  # a comment"):
            said += (reproduced := run("dvc", "repro"))
        assert "the code has changed in jdsr/training/loop.py, but computes the same" in reproduced
        assert {stage for stage in stages_run(reproduced) if stage.endswith("@photos")} == {"select@photos"}
        assert WEIGHTS.read_bytes() == weights and versions() == [("model", 1)]
        assert "promoted version 1" in run("jdsr", "promote", "model")
        assert json.loads(run("jdsr", "models", "--json"))["models"]["model"]["aliases"]["champion"] == 1

    assert said.count("training on") == 1 and len(re.findall(r"model: +0%", said)) == 1
    assert said.count("already trained") == 2
