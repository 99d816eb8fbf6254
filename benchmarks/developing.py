"""How long `jdsr develop` takes beyond its network's own time."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from joblib import cpu_count

from benchmarks.inputs import write_raw
from benchmarks.race import Verdict, Work, race
from jdsr.base.process import reuse_freed_memory
from jdsr.inference.restorer import Restorer
from jdsr.project.resolve import resolve_model

SIZE, FOLDER = (3000, 4000), 6
# For each: the arguments, the number of raws, and the target.
COMMANDS = {
    "a 12 MP raw to TIFF": ("card/0.dng -o out.tif", 1, 1.3),
    "a 12 MP raw to DNG": ("card/0.dng -o out.dng", 1, 1.6),
    f"a folder of {FOLDER} such raws": ("card -o out", FOLDER, 1.15),
}


def overhead() -> Iterator[Verdict]:
    Path("card").mkdir()
    for number in range(FOLDER):
        write_raw(Path(f"card/{number}.dng"), *SIZE)
    sides = {name: partial(_develop, arguments) for name, (arguments, _, _) in COMMANDS.items()}
    timings = race({"network": _network, **sides}, cpu_count(), runs=1, warm=False)
    for name, (_, count, target) in COMMANDS.items():
        ratio = timings[name].seconds / count / timings["network"].seconds
        measured = f"{ratio:.2f}x: {timings[name]}; the network alone {timings['network'].seconds:.1f} s a raw"
        yield Verdict(f"jdsr develop, {name}", measured, f"{target:g}x the network's time", ratio <= target)


def _develop(arguments: str) -> Work:
    command = [sys.executable, "-m", "jdsr", "develop", *arguments.split(), "--overwrite"]
    return partial(subprocess.check_call, command, stderr=subprocess.DEVNULL)


def _network() -> Work:
    reuse_freed_memory()
    restorer, mosaic = Restorer(resolve_model("camera")), torch.rand(1, 1, *SIZE)
    restorer(mosaic[..., :768, :768])  # compiles it
    return lambda: sum(1 for _ in restorer.pieces(mosaic))
