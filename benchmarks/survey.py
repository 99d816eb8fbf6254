"""`python -m benchmarks.survey [PART...]`: each command, stage and Python call as a whole process, small and large.

These have no rival and no target. They show where a user waits.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from PIL import Image
from ruamel.yaml import YAML

from jdsr.settings import Params

SEARCH_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
ROOT = Path(__file__).resolve().parent.parent


def show(what: str, command: str) -> None:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, shell=True, stdout=log, stderr=log, env=os.environ | {"PATH": SEARCH_PATH})
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode()}")
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{seconds:7.1f} s {busy:7.1f} CPU s {usage.ru_maxrss / 1024:6.0f} MB  {what}", flush=True)


def make(call: str) -> None:
    """In another process, because a command's peak memory starts at that of the process that started it."""
    script = f"from benchmarks.inputs import *; {call}"
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})


def small() -> None:
    make("write_pictures(Path('many'), 1000, 48, 64); write_raw(Path('small.dng'), 200, 300)")
    show("jdsr --help", "jdsr --help")
    show("jdsr init", "jdsr init project")
    show("jdsr check, five profiles", "cd project && jdsr check")
    show("jdsr use", "cd project && jdsr use paper")
    show("jdsr upscale, 64x48", "jdsr upscale many/0.png -o one.png")
    show("jdsr.upscale, the same", "python -c \"import jdsr; jdsr.upscale('many/0.png')\"")
    show("jdsr upscale, 1,000 such files", "jdsr upscale many -o enlarged")
    show("jdsr score --outputs, 1,000 of 256x192", "jdsr score --truth enlarged --outputs enlarged")
    show("jdsr develop, 300x200", "jdsr develop small.dng -o small.tif")
    show("jdsr export", "jdsr export --model x4 -o x4.onnx")


def large() -> None:
    make("write_pictures(Path('.'), 1, 1200, 1600); write_raw(Path('large.dng'), 5504, 8256)")
    Image.open("0.png").save("photo.jpg", quality=90)
    show("jdsr upscale, 2 MP to PNG", "jdsr upscale photo.jpg -o large.png")
    show("jdsr.upscale, the same", "python -c \"import jdsr; jdsr.upscale('photo.jpg', 'call.png')\"")
    show("jdsr develop, 45 MP to TIFF", "jdsr develop large.dng -o large.tif")


def stages() -> None:
    make("write_pictures(Path('train'), 6000, 128, 128); write_pictures(Path('test'), 100, 320, 480, first=6000)")
    make("write_pictures(Path('valid'), 2, 320, 480, first=6100)")
    sources = {name: {"kind": "folder", "path": f"../{name}", "split": name} for name in ("train", "valid", "test")}
    show("jdsr init", "jdsr init project")
    with chdir("project"):
        params = Params().values
        profile = params["active"] = params["profiles"]["photos"]
        del profile["datasets"]["photos_x4"], profile["experiments"]["photos_x4"]
        profile["datasets"]["photos_mosaics"]["sources"] = sources
        profile["experiments"]["photos_joint"]["train"]["steps"] = 1
        YAML(typ="safe").dump(params, Path("params.yaml"))
        for stage in ("select", "fetch", "prepare", "mosaic", "patches"):
            show(f"{stage}, 6,000 pictures of 128x128", f"python -m stages {stage} photos_mosaics")
        show("train, one step: Ray's start and end", "python -m stages train photos_joint")
        show("evaluate, 100 test pictures of 480x320", "python -m stages evaluate photos_joint")
        show("register, in a new store", "python -m stages register photos_joint")
        show("report, of those 100", "python -m stages report")
        show("publish", "python -m stages publish")
        show("jdsr models", "jdsr models")
        show("jdsr promote", "jdsr promote photos_joint --force")
        show("dvc repro, taking all that into DVC", "dvc repro")
        show("dvc repro, nothing to do", "dvc repro")


def quick() -> None:
    show("jdsr init", "jdsr init project")
    show("dvc repro, the quick profile", "cd project && dvc repro")
    show("dvc repro, nothing to do", "cd project && dvc repro")


PARTS = {part.__name__: part for part in (small, large, stages, quick)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"the parts are {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory(prefix="jdsr-survey-") as folder, chdir(folder):
            PARTS[name]()
