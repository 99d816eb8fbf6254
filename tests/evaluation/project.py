"""A project folder as the data and training stages leave it, made without running them."""

import dataclasses
import json

import numpy as np
from skimage import data

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_file
from jdsr.base.layout import dataset_folder, train_folder
from jdsr.datasets import store
from jdsr.datasets.patches import summarise
from jdsr.datasets.store import pixel_digest
from jdsr.models.weights import save_weights
from jdsr.settings import Params
from jdsr.task import Task
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS, RunRecord, write_record
from tests.helpers import random_network

JOINT = {"scale": 2, "cfa": "RGGB"}
X4 = {"scale": 4, "channels": "luma"}


def photographs(count, side=64):
    picture, random = data.astronaut(), np.random.default_rng(count)
    corners = random.integers(0, 300, (count, 2))
    return {f"p{index}": picture[y : y + side, x : x + side + 16] for index, (y, x) in enumerate(corners)}


def write_dataset(name, task, sets, notes=(), inputs=None):
    """`sets` maps "valid", or a test source's name, to its pictures by name. `inputs` stands in for a camera."""
    folder, task, stored = dataset_folder(name), Task(**task), []
    for part in ("truth", f"inputs/x{task.scale}"):
        (folder / part).mkdir(parents=True)
    for source, pictures in sets.items():
        for picture, pixels in pictures.items():
            file, digest = f"{len(stored)}.npy", pixel_digest(pixels)
            split, grey = "valid" if source == "valid" else "test", bool((pixels == pixels[..., :1]).all())
            stored.append(store.StoredPicture(picture, source, split, file, *pixels.shape[:2], grey, digest))
            np.save(folder / "truth" / file, pixels)
            small = inputs(pixels) if inputs else task.make_small(pixels, task.scale)
            np.save(folder / f"inputs/x{task.scale}" / file, small)
    index = {"format": store.FORMAT, "pictures": list(map(dataclasses.asdict, stored)), "left_out": [], "notes": notes}
    write_json(folder / "truth/index.json", index)
    write_json(folder / "inputs/index.json", {"format": store.FORMAT, "task": task.model_dump()})
    write_json(folder / "patches/summary.json", summarise(store.Dataset(folder), np.zeros((0, 3), int), 32, 32))
    return store.Dataset(folder)


def write_training(experiment, task, steps=50, seed=0, network=None, start_from=None, classical=29, file=None):
    """`network` holds a built-in network's name and settings, and `start_from` names another experiment."""
    chosen = dict(network or {"name": "compact", "width": 4, "blocks": 0})
    name = chosen.pop("name")
    network, file = random_network(name, task, seed, **chosen), file or f"jdsr/models/{name}.py"
    save_weights(train_folder(experiment) / WEIGHTS, network, file)
    recipe = Recipe(steps=steps, batch=8, seed=seed, start_from=start_from).model_dump(mode="json")
    history = [{"step": step, "seconds": step / 10, "loss": 1 / step} for step in range(1, steps + 1)]
    for row in history[9::10]:
        row["validation_psnr"] = 30 - 10 / row["step"]
    record = RunRecord(
        key="k",
        settings={"network": {"file": file, **network.architecture.model_dump(mode="json")}, "train": recipe},
        start_sha256=start_from and hash_file(train_folder(start_from) / WEIGHTS),
        start_validation_psnr=20,
        classical_validation_psnr=classical,
        data={"train": "t", "valid": "v"},
        precision="float32",
        best_step=steps,
        best_validation_psnr=29.8,
        seconds=5,
    )
    write_record(train_folder(experiment), record, history)
    return network


def _sources(dataset):
    return [picture.source for picture in store.Dataset(dataset_folder(dataset)).pictures]


def write_params(folder, experiments, demonstration=False):
    """`experiments` maps a name to its dataset's name and its `evaluate` block."""
    network = {"file": "jdsr/models/compact.py"}
    blocks = {
        key: {"dataset": name, "network": network, "evaluate": block} for key, (name, block) in experiments.items()
    }
    datasets = {
        name: {"sources": {each: {"kind": "folder", "path": f"pictures/{each}"} for each in _sources(name)}}
        for name, _ in experiments.values()
    }
    active = {"name": "trial", "demonstration": demonstration, "datasets": datasets, "experiments": blocks}
    (folder / "params.yaml").write_text(json.dumps({"active": active}))
    return Params(folder / "params.yaml")
