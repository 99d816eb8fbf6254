"""Whole processes, as a user starts them."""

import shutil
import statistics
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import torch
from joblib import cpu_count

from benchmarks.inputs import write_pictures, write_raw
from benchmarks.networks import peak_flops
from benchmarks.projects import DATA_STAGES, ROOT, editing_params, seconds_of
from benchmarks.race import Verdict, Work, race
from jdsr.base.layout import train_folder
from jdsr.base.process import reuse_freed_memory
from jdsr.inference.restorer import Restorer
from jdsr.project.init import create_project
from jdsr.project.resolve import resolve_model
from jdsr.training.record import Row, read_history

RAW_SIZE, QUARTER = (3000, 4000), (1500, 2000)
SEQUENTIAL_FLOPS = 1.29e6  # for each mosaic pixel: DemosaicNet, then RLFN at x2
# The arguments, and the target against the network's own time. Each has 12 MP to restore.
DEVELOPS = {
    "a 12 MP raw to TIFF": ("raw.dng -o out.tif", 1.3),
    "the same to a compressed DNG": ("raw.dng -o out.dng", 1.6),
    "a folder of four 3 MP raws": ("card -o developed", 1.15),
}


def develop() -> Iterator[Verdict]:
    write_raw(Path("raw.dng"), *RAW_SIZE)
    Path("card").mkdir()
    write_raw(Path("card/0.dng"), *QUARTER)
    for number in (1, 2, 3):
        shutil.copyfile("card/0.dng", f"card/{number}.dng")
    peak = peak_flops()
    sides = {name: partial(_command, f"jdsr develop {line} --overwrite") for name, (line, _) in DEVELOPS.items()}
    timings = race({"network": _network_alone} | sides, cpu_count(), runs=3, warm=False)

    theirs, ours = SEQUENTIAL_FLOPS * RAW_SIZE[0] * RAW_SIZE[1] / peak, timings[next(iter(DEVELOPS))]
    measured = (
        f"{theirs / ours.seconds:.2f}x: ours {ours}; DemosaicNet + RLFN {theirs:.0f} s at {peak / 1e9:.0f} GFLOP/s"
    )
    met = theirs >= 3 * ours.seconds and ours.megabytes <= 2000
    yield Verdict("jdsr develop, a 12 MP raw", measured, "3x, in 2 GB", met)
    alone = 4 * timings["network"].seconds  # a quarter has fewer overlaps between tiles, which counts against us
    for name, (_, target) in DEVELOPS.items():
        ratio = timings[name].seconds / alone
        measured = f"{ratio:.2f}x: {timings[name]}; the network alone {alone:.1f} s"
        yield Verdict(f"jdsr develop, {name}", measured, f"at most {target}x the network", ratio <= target)


def upscale() -> Iterator[Verdict]:
    """Python's own bytecode is there already, as after `pip install`."""
    write_pictures(Path(), 1, 48, 64)
    shutil.copytree(ROOT / "jdsr", "copy/jdsr", ignore=shutil.ignore_patterns("__pycache__"))
    line = "jdsr upscale {0}0.png -o {0}large.png --overwrite"
    seconds_of(f"python -m compileall copy && {line.format('')}")
    with chdir("copy"):
        first, *later = (seconds_of(f"python -m {line.format('../')}") for _ in range(3))
    ratio = first / statistics.mean(later)
    measured = f"{ratio:.2f}x: {first:.1f} s, and {statistics.mean(later):.1f} s from then on"
    yield Verdict("jdsr upscale of 64x48, first in a new copy of the code", measured, "at most 1.5x", ratio <= 1.5)


def workers() -> Iterator[Verdict]:
    """LPCN-SR as its paper trains it, on the quick profile's pictures."""
    create_project(Path("project"))
    with chdir("project"):
        one, two = (_train(count) for count in (1, 2))
    speeds = [statistics.median(row["samples_per_second"] for row in rows) for rows in (one, two)]
    difference = abs(one[-1]["loss"] / two[-1]["loss"] - 1)
    ratio = speeds[1] / speeds[0]
    measured = f"{ratio:.2f}x: {speeds[1]:.0f} and {speeds[0]:.0f} samples a second; losses differ by {difference:.1g}"
    yield Verdict("Two Ray workers against one", measured, "1.8x, within 0.001", ratio >= 1.8 and difference <= 1e-3)
    waited = statistics.mean(row["data_wait_share"] for row in two)
    yield Verdict("Training's wait for data", f"{waited:.1%}", "under 2%", waited < 0.02)


def _command(line: str) -> Work:
    return partial(seconds_of, line)


def _network_alone() -> Work:
    reuse_freed_memory()
    restorer = Restorer(resolve_model("camera"), torch.device("cpu"))
    mosaic = torch.rand(1, restorer.task.input_channels, *QUARTER)
    restorer(mosaic[..., :512, :512])  # which loads the compiled loops
    return lambda: sum(1 for _ in restorer.pieces(mosaic))


def _train(count: int) -> list[Row]:
    """The steps after the first, which also starts up."""
    with editing_params() as params:
        profile = params["active"] = params["profiles"]["paper"]
        profile["datasets"]["div2k"]["sources"] = {"samples": {"kind": "scikit-image"}}
        profile["experiments"]["lpcn"]["train"].update(steps=5, log_every=1, validation_crop=64)
        params["runtime"]["train"].update(workers=count, cpus_per_worker=1, device="cpu", storage=f"runs{count}")
    shutil.rmtree("results", ignore_errors=True)  # or the second would find the first one's result
    for stage in DATA_STAGES if count == 1 else ():
        seconds_of(f"python -m stages {stage} div2k")
    seconds_of("python -m stages train lpcn")
    return [row for row in read_history(train_folder("lpcn")) if row["step"] > 1]
