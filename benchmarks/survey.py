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

from benchmarks.projects import DATA_STAGES, editing_params, seconds_of, shell_environment, shorten_training

PLAIN_NETWORK = """
from torch import nn


class Net(nn.Sequential):
    def __init__(self, width=16, depth=2):
        layers = [nn.Conv2d(3, width, 3, padding=1), nn.ReLU()]
        for _ in range(depth):
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU()]
        super().__init__(*layers, nn.Conv2d(width, 12, 3, padding=1), nn.PixelShuffle(2))
"""


def show(what: str, command: str, by_dvc: bool = False) -> None:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, shell=True, stdout=log, stderr=log, env=shell_environment())
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode()}")
    used = f"{usage.ru_utime + usage.ru_stime:7.1f} CPU s {usage.ru_maxrss / 1024:6.0f} MB"
    # DVC's stages are no children of the command, so what they use is not known here.
    print(f"{time.perf_counter() - start:7.1f} s {'' if by_dvc else used:23}  {what}", flush=True)


def make(call: str) -> None:
    """In another process, because a command's peak memory starts at that of the process that started it."""
    script = f"from benchmarks.inputs import *; {call}"
    subprocess.run([sys.executable, "-c", script], check=True, env=shell_environment())


def small() -> None:
    make("write_pictures(Path('many'), 1000, 48, 64); write_raw(Path('small.dng'), 200, 300)")
    show("jdsr --help", "jdsr --help")
    show("jdsr init", "jdsr init project")
    show("jdsr check, all profiles", "cd project && jdsr check")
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
        with editing_params() as params:
            profile = params["active"] = params["profiles"]["photos"]
            del profile["datasets"]["photos_x4"], profile["experiments"]["photos_x4"]
            profile["datasets"]["photos_mosaics"]["sources"] = sources
        shorten_training(1)
        for stage in DATA_STAGES:
            show(f"{stage}, 6,000 pictures of 128x128", f"python -m stages {stage} photos_mosaics")
        show("train, one step: Ray's start and end", "python -m stages train photos_joint")
        show("evaluate, 100 test pictures of 480x320", "python -m stages evaluate photos_joint")
        show("register, in a new store", "python -m stages register photos_joint")
        show("report, of those 100", "python -m stages report")
        show("publish", "python -m stages publish")
        show("jdsr models", "jdsr models")
        show("jdsr promote", "jdsr promote photos_joint --force")
        show("dvc repro, taking all that into DVC", "dvc repro", by_dvc=True)
        show("dvc repro, nothing to do", "dvc repro", by_dvc=True)
        show("dvc status", "dvc status")
        show("jdsr clean, among those 6,000 pictures", "jdsr clean")
        show("jdsr clean --delete", "jdsr clean --delete")


def quick() -> None:
    show("jdsr init", "jdsr init project")
    with chdir("project"):
        show("dvc repro, the quick profile", "dvc repro", by_dvc=True)
        show("dvc repro, nothing to do", "dvc repro", by_dvc=True)
        with Path("jdsr/training/loop.py").open("a") as source:
            source.write("UNUSED = 1\n")
        show("dvc repro, after an edit that changes no result", "dvc repro", by_dvc=True)
        show("jdsr clean", "jdsr clean")


def importing() -> None:
    Path("net.py").write_text(PLAIN_NETWORK)
    for width, depth, size in ((16, 2, "7,000"), (128, 32, "4.7 million")):
        seconds_of(f"python -c \"import net, torch; torch.save(net.Net({width}, {depth}).state_dict(), 'net.pth')\"")
        network = f"--network-file net.py --name Net --set width={width} --set depth={depth}"
        show(f"jdsr import, {size} parameters", f"jdsr import net.pth {network} -o net.safetensors --overwrite")
    seconds_of("jdsr export --model x4 -o x4.onnx")
    show("jdsr import, x4 as ONNX", "jdsr import x4.onnx -o imported.onnx")


def study() -> None:
    seconds_of("jdsr init project")
    with chdir("project"):
        shorten_training(2)
        commit = "git -c user.name=survey -c user.email=survey@example.invalid -c commit.gpgsign=false commit -m Start"
        seconds_of(f"dvc repro patches && git add . && {commit}")
        try:
            show("jdsr study, two runs of two steps", "jdsr study quick_joint train.seed=0,1", by_dvc=True)
        finally:
            seconds_of("dvc queue stop --kill")
        show("jdsr study, its table alone", "jdsr study quick_joint")


def upgrade() -> None:
    make("from tests.helpers import released_project; released_project(Path.cwd())")
    show("jdsr upgrade, from 0.2.0", "jdsr upgrade project")
    show("jdsr upgrade, nothing to do", "jdsr upgrade project")


PARTS = {part.__name__: part for part in (small, large, importing, upgrade, stages, quick, study)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"the parts are {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory(prefix="jdsr-survey-") as folder, chdir(folder):
            PARTS[name]()
