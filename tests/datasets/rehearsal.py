"""A dress rehearsal of the `paper` profile, from the real manifest to three registered full-size models.

Run `python -m tests.datasets.rehearsal [FOLDER]` with JDSR_TEST_DATA set; a FOLDER is kept afterwards.
Stand-ins of the real size and layout come from a mirror on loopback. `cut_down` holds all that differs.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from ruamel.yaml import YAML

from jdsr.datasets.sources.published import SETS
from jdsr.datasets.sources.raise_photos import RaiseSource
from jdsr.datasets.store import Dataset
from jdsr.files.read import find_pictures
from jdsr.models.weights import load_weights
from jdsr.project.init import create_project
from jdsr.registry.versions import download_weights
from jdsr.settings import Params
from tests.datasets.server import serve

RAISE_SHAPE = (3264, 4928)
RAISE_COUNTS = {"landscapes": 1, "others": 1, "valid": 1, "test": 1}
JOINT_PARAMETERS = 28_630_531


def cut_down(params, mirror):
    paper = params["active"] = params["profiles"]["paper"]
    for dataset in paper["datasets"].values():
        for source in dataset["sources"].values():
            if source["kind"] == "raise":
                source.update(RAISE_COUNTS, manifest="data/RAISE_2k.csv")
                continue
            source["count"] = 2 if source["name"] == "DIV2K_train" else 1
            if source["name"] != "Kodak24":
                source["checksum"] = "first"  # no stand-in can meet a published checksum
    for experiment in paper["experiments"].values():
        experiment["train"].update(steps=2, batch=2, validation_crop=64)
        experiment["evaluate"]["crop"] = 64
    # All defaults, so that no stand-in reaches a cache or a registry that real runs use.
    params["runtime"] = {section: {} for section in params["runtime"]} | {"data": {"mirror": mirror}}


def stock_mirror(folder, real_data, raise_source):
    photos = iter(find_pictures(real_data / "train/div2k"))
    variants = [
        lambda pixels, path: tifffile.imwrite(path, pixels),
        lambda pixels, path: tifffile.imwrite(path, np.rot90(pixels)),
        lambda pixels, path: tifffile.imwrite(path, pixels.astype(np.uint16) * 257),
        lambda pixels, path: tifffile.imwrite(path, pixels, compression="lzw", predictor=True),
    ]
    for entry, write in zip(raise_source.select("raise").entries, variants, strict=True):
        photo = np.asarray(Image.open(next(photos)))
        padding = [(0, side - length) for side, length in zip((*RAISE_SHAPE, 3), photo.shape, strict=True)]
        write(np.pad(photo, padding, "symmetric"), folder / Path(entry.download.name).name)

    for name, numbers in {"DIV2K_train_HR": (1, 2, 3), "DIV2K_valid_HR": (801, 802)}.items():
        with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
            for number in numbers:
                archive.write(next(photos), f"{name}/{number:04}.png")
    with tarfile.open(folder / "benchmark.tar", "w") as archive:
        for name in ("Set5", "Set14", "BSD100", "Urban100"):
            photo = next(photos) if name == "Urban100" else find_pictures(real_data / "test" / name)[0]
            png = io.BytesIO()
            Image.open(photo).save(png, "png", compress_level=1)
            member = tarfile.TarInfo(f"{SETS[name].folder}/{photo.stem}.png")
            member.size = png.tell()
            archive.addfile(member, io.BytesIO(png.getvalue()))
    shutil.copyfile(real_data / "test/Kodak24/kodim01.png", folder / "kodim01.png")


def check_results(params, server, served):
    whole = [name for name, start in server.requests if start == 0]
    assert sorted(whole) == sorted(file.name for file in served.iterdir()), "each file is fetched exactly once"
    assert any(start for _, start in server.requests), "the cut download was resumed"
    shapes = {(p.height, p.width) for p in Dataset(Path("data/raise")).pictures if p.source == "raise"}
    assert shapes == {(1632, 2464), (2464, 1632)}, shapes
    counts = {}
    for name in params["active"]["experiments"]:
        network = load_weights(download_weights(f"models:/{name}/1"))
        convolutions = [layer for layer in network.modules() if hasattr(layer, "kernel_size")]
        counts[name] = sum(parameter.numel() for layer in convolutions for parameter in layer.parameters())
        metrics = json.loads(Path("results", name, "evaluate/metrics.json").read_text())
        scored = [key for key in metrics if key != "demonstration"]
        print(f"{name}: registered with {counts[name]:,} convolution parameters; scored on {', '.join(scored)}")
    assert len(counts) == 3 and counts["joint"] == JOINT_PARAMETERS, counts


def rehearse(folder, real_data):
    project, served = folder / "project", folder / "mirror"
    create_project(project)
    served.mkdir()
    os.chdir(project)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ.pop("DVC_ROOT", None)
    os.environ.update(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", no_proxy="127.0.0.1")

    with serve(served) as server:
        params = Params().values
        cut_down(params, server.url)
        YAML(typ="safe").dump(params, Path("params.yaml"))
        source = RaiseSource(**params["active"]["datasets"]["raise"]["sources"]["raise"])
        Path(source.manifest).parent.mkdir(exist_ok=True)
        shutil.copyfile(real_data / "raise/RAISE_2k.csv", source.manifest)
        stock_mirror(served, real_data, source)
        server.faults["DIV2K_train_HR.zip"] = ["cut"]
        subprocess.run(["dvc", "repro"], check=True)
    check_results(params, server, served)


def main():
    if "JDSR_TEST_DATA" not in os.environ:
        sys.exit("set JDSR_TEST_DATA to the folder of real test data that docs/development.md describes")
    real_data, start = Path(os.environ["JDSR_TEST_DATA"]).resolve(), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="jdsr-rehearsal-") as scratch:
        rehearse(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve(), real_data)
    print(f"The rehearsal passed in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
