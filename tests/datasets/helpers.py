"""Small photographs, manifests and whole datasets for the tests."""

from pathlib import Path

import numpy as np
from PIL import Image

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import PrepareSettings, Sources
from jdsr.datasets.fetch import fetch
from jdsr.datasets.prepare import prepare
from jdsr.datasets.select import select
from jdsr.datasets.store import Dataset, read_index
from jdsr.settings import parse


def scene(seed, height=96, width=128):
    """Smooth random colour with a little grain: no two seeds look alike."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(20, 230, (18, 24, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))
    return smooth + random.integers(0, 8, smooth.shape, np.uint8)


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def add_photos(folder, seeds, **size):
    for seed in seeds:
        save(f"{folder}/photo{seed}.png", scene(seed, **size))


def manifest_rows(count, host="http://127.0.0.1:9"):
    """Every third picture is a landscape, and every fifth is under 16 megapixels."""
    rows = [["File", "NEF", "TIFF", "Image Size", "Saturation", "Saturation", "Keywords"]]
    for number in range(count):
        id = f"r{number:08x}t"
        size = "L (4288 x 2848)" if number % 5 == 4 else "L (4928 x 3264)"
        keywords = "nature; landscape; outdoor" if number % 3 == 0 else "Indoor; people"
        rows.append([id, f"{host}/NEF/{id}.NEF", f"{host}/TIFF/{id}.TIF", size, "0", "", keywords])
    return rows


def write_manifest(count, host="http://127.0.0.1:9"):
    Path("RAISE.csv").write_text("".join(",".join(row) + "\r\n" for row in manifest_rows(count, host)))


def folder(path, split="auto", **more):
    return {"kind": "folder", "path": path, "split": split, **more}


def selected(**sources):
    return select(parse(Sources, sources, "sources"))


def prepared(sources, name="set", runtime=None, **settings):
    runtime = runtime or DataRuntime()
    prepare(fetch(selected(**sources), runtime), PrepareSettings(**settings), runtime, Path(name, "truth"))
    return Dataset(Path(name))


def left_out(dataset):
    return {item["id"]: item["reason"] for item in read_index(dataset.folder / "truth/index.json")["left_out"]}


def contents(path):
    return {file.relative_to(path): file.read_bytes() for file in Path(path).rglob("*") if file.is_file()}
