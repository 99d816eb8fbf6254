"""The examples of docs/research.md, taken from the page and run in a new project. They include a real study."""

import csv
import json
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from jdsr.project.init import create_project
from tests.helpers import ROOT
from tests.pipeline.forked import run_forked
from tests.pipeline.project import edited, run, versions, write_files

CHEAPER = {"steps: 400": "steps: 2", "crop: 256": "crop: 48", "16,24,32 train.seed=0,1,2": "16,24 train.seed=1"}


def examples(language):
    page = (ROOT / "docs/research.md").read_text("utf-8")
    for written, cheaper in CHEAPER.items():
        assert written in page
        page = page.replace(written, cheaper)
    return re.findall(rf"```{language}\n(.*?)```", page, re.S)


def shell(commands):
    """With the project's own copy of jdsr, as in `run`."""
    return run("bash", "-ec", f'jdsr() {{ python -m jdsr "$@"; }}\n{commands}')


def write_pairs():
    for folder in ("wide", "zoomed"):
        Path("photos", folder).mkdir(parents=True)
    for number, picture in enumerate([data.coffee(), data.chelsea(), data.astronaut(), data.rocket()], 1):
        target = Image.fromarray(picture[100:260, 100:260])
        target.save(f"photos/zoomed/{number:04}.png")
        target.reduce(2).save(f"photos/wide/{number:04}x2.png")


def test_the_page_runs_as_written(tmp_path):
    create_project(tmp_path / "my lab")
    with chdir(tmp_path / "my lab"):
        write_files({code.partition("\n")[0].removeprefix("# "): code for code in examples("python")})
        write_pairs()
        *kept, _ = Path("params.yaml").read_text().splitlines(keepends=True)
        Path("params.yaml").write_text("".join([*kept, *examples("yaml")]))
        # Ray is slow to start, so all runs but one are trained beforehand. The pipeline must then find them.
        with edited("params.yaml", "  steps: 2\n", "  steps: 2\n        seed: 1\n"):
            run_forked(Path.cwd(), ["degraded", "captured"], ["drawn"])
        run_forked(Path.cwd(), [], ["drawn", "tuned"])

        pipeline, study = examples("sh")
        assert shell(pipeline).count("already trained") == 2
        weights = Path("results/drawn/train/weights.safetensors").read_bytes()
        try:
            said = shell(study)
        finally:
            run("dvc", "queue", "stop", "--kill", check=False)
        assert said.count("already trained") == said.count("training on") == 1

        assert not versions() and not run("git", "status", "--short")
        assert Path("results/drawn/train/weights.safetensors").read_bytes() == weights
        trained = [json.loads(file.read_text())["settings"] for file in Path("results/_runs/drawn").glob("*/run.json")]
        assert sorted((each["network"]["width"], each["train"]["seed"]) for each in trained) == [
            (16, 0),
            (16, 1),
            (24, 1),
        ]
        with Path("results/_studies/widths.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if (row["set"], row["metric"]) == ("samples+rough", "psnr")]
        narrow, wide, gain = (float(row["mean"]) for row in rows)
        assert rows[2]["row"] == "network.width=24 minus network.width=16"
        assert narrow != wide and np.isclose(gain, wide - narrow)
        run("python", "-m", "stages", "report")
        assert f"{wide:.2f}" in Path("report/tables.md").read_text("utf-8")
        assert "Study widths" in Path("report/report.html").read_text("utf-8")
