"""Whole processes, as a user starts them."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

from joblib import cpu_count
from ruamel.yaml import YAML

from benchmarks.inputs import write_raw
from benchmarks.networks import peak_flops
from benchmarks.race import Verdict, Work, race
from jdsr.base.layout import train_folder
from jdsr.project.init import create_project
from jdsr.settings import Params
from jdsr.training.record import Row, read_history

RAW_SIZE = (3000, 4000)
SEQUENTIAL_FLOPS = 1.29e6  # for each mosaic pixel: DemosaicNet, then RLFN at x2


def develop() -> Iterator[Verdict]:
    write_raw(Path("raw.dng"), *RAW_SIZE)
    peak = peak_flops("cpu")
    theirs = SEQUENTIAL_FLOPS * RAW_SIZE[0] * RAW_SIZE[1] / peak
    command = partial(_command, "jdsr develop raw.dng -o raw.tif --overwrite")
    ours = race({"ours": command}, cpu_count(), runs=3, warm=False)["ours"]
    measured = (
        f"{theirs / ours.seconds:.2f}x: ours {ours}; DemosaicNet + RLFN {theirs:.0f} s at {peak / 1e9:.0f} GFLOP/s"
    )
    met = theirs >= 3 * ours.seconds and ours.megabytes <= 2000
    yield Verdict("jdsr develop, a 12 MP raw", measured, "3x, in 2 GB", met)


def workers() -> Iterator[Verdict]:
    """LPCN-SR as its paper trains it, on the quick profile's pictures."""
    create_project(Path("project"))
    with chdir("project"):
        one, two = (_train(count) for count in (1, 2))
    speeds = [statistics.median(row["samples_per_second"] for row in rows[1:]) for rows in (one, two)]
    difference = abs(one[-1]["loss"] / two[-1]["loss"] - 1)
    ratio = speeds[1] / speeds[0]
    measured = f"{ratio:.2f}x: {speeds[1]:.0f} and {speeds[0]:.0f} samples a second; losses differ by {difference:.1g}"
    yield Verdict("Two Ray workers against one", measured, "1.8x, within 0.001", ratio >= 1.8 and difference <= 1e-3)
    waited = statistics.mean(row["data_wait_share"] for row in two[1:])
    yield Verdict("Training's wait for data", f"{waited:.1%}", "under 2%", waited < 0.02)


def _command(line: str) -> Work:
    return partial(subprocess.check_call, [sys.executable, "-m", *line.split()], stderr=subprocess.DEVNULL)


def _train(count: int) -> list[Row]:
    params = Params().values
    profile = params["active"] = params["profiles"]["paper"]
    profile["datasets"]["div2k"]["sources"] = {"samples": {"kind": "scikit-image"}}
    profile["experiments"]["lpcn"]["train"].update(steps=12, log_every=2)
    params["runtime"]["train"].update(workers=count, cpus_per_worker=1, device="cpu", storage=f"runs{count}")
    params["runtime"]["tracking"]["uri"] = "sqlite:///mlflow.db"
    YAML(typ="safe").dump(params, Path("params.yaml"))
    for stage in ("select", "fetch", "prepare", "mosaic", "patches") if count == 1 else ():
        _command(f"stages {stage} div2k")()
    _command("stages train lpcn")()
    return read_history(train_folder("lpcn"))
