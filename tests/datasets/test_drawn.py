"""Degradations in a dataset: in its batches, its examples, its contact sheet and its weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from jdsr.cli.main import main
from jdsr.datasets.definition import check_current
from jdsr.datasets.patches import GAP
from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.imaging.chain import Degradations
from jdsr.imaging.colour import to_float
from jdsr.models.network import to_array
from jdsr.models.weights import load_weights, save_weights
from jdsr.project.check import check_params
from jdsr.settings import Params, parse
from jdsr.training.batches import Batches
from jdsr.training.recipe import Recipe
from jdsr.training.record import read_record
from tests.datasets.helpers import add_photos, folder
from tests.datasets.project import add_experiment, run_stages, write_params
from tests.helpers import random_network

MIXED = [
    "camera_colours",
    {"name": "lens_blur", "sigma": [0.3, 2], "probability": 0.5},
    {"name": "shrink", "kernel": ["lanczos", "aliased"]},
    {"name": "gaussian_noise", "sigma": [0, 0.05]},
    {"name": "jpeg", "quality": [50, 95]},
]
OWN = [{"file": "mine.py", "name": "harm"}]


def ask(degradations, **task):
    sources = {"mine": folder("photos", "train"), "held": folder("held", "valid")}
    task = {"scale": 2, "degradations": degradations} | task
    write_params(d={"sources": sources, "task": task, "patches": {"size": 32, "stride": 32}})


def made(degradations, **task):
    add_photos("photos", [0])
    add_photos("held", [9])
    ask(degradations, **task)
    run_stages()
    return Dataset(Path("data/d"))


def write_own(result):
    Path("mine.py").write_text(f"def harm(pixels, random):\n    return {result}\n")


def test_a_batch_depends_on_seed_and_step_and_not_on_the_ranks():
    dataset, recipe = made(MIXED, cfa="RGGB"), Recipe(steps=1, batch=6, flips=True, recolour=0.5, candidates=2)
    batches = Batches(dataset, recipe)
    other, whole = batches[4], batches[5]
    assert not torch.equal(other[0], whole[0])
    for rank in range(3):
        share = Batches(Dataset(dataset.folder), recipe, rank, 3)[5]
        assert torch.equal(share[0], whole[0][rank::3]) and torch.equal(share[1], whole[1][rank::3])


@pytest.mark.parametrize("scale", [2, 4])
def test_a_patch_is_degraded_as_its_whole_picture_would_be(scale):
    steps = [
        {"name": "exposure", "stops": -1},
        {"name": "lens_blur", "sigma": 2},
        {"name": "shrink", "kernel": "lanczos"},
    ]
    dataset = made(steps, scale=scale)
    observed, truth = dataset.exact_example(dataset.split("train")[0])
    assert truth.mean() < 0.8 * to_float(dataset.truth(dataset.split("train")[0])).mean()
    inputs, targets = map(to_array, Batches(dataset, Recipe(steps=1, batch=12))[0][:2])
    for given, target in zip(inputs, targets, strict=True):
        corners = 32 * np.array(list(np.ndindex(3, 4)))
        [(top, left)] = [(y, x) for y, x in corners if np.allclose(truth[y : y + 32, x : x + 32], target, atol=1e-5)]
        assert np.abs(given - observed[top // scale :, left // scale :][: len(given), : len(given)]).max() < 1e-4


def test_examples_are_seeded_and_named_degradations_replace_those_of_the_task():
    dataset = made(MIXED, noise={"shot": [0.01, 0.01], "read": [0.01, 0.01]})
    picture = dataset.split("valid")[0]
    small, truth = dataset.pair(picture)
    first, again = (Dataset(dataset.folder).example(picture, 40) for _ in range(2))
    assert np.array_equal(first[0], again[0]) and first[0].shape == (20, 20, 3) and first[1].dtype == np.uint8
    assert np.array_equal(dataset.example(picture, None, ())[0], to_float(small))
    observed, target = dataset.example(picture, None, parse(Degradations, [{"name": "quantise", "bits": 1}], ""))
    assert np.array_equal(observed, small > 127) and np.array_equal(target, truth)


def test_the_contact_sheet_shows_a_users_step_and_follows_its_edits():
    write_own("pixels * 0")
    made(OWN)
    sheet = np.asarray(Image.open("data/d/patches/contact_sheet.png"))[GAP : GAP + 32, GAP:]
    assert not sheet[:, :32].any() and sheet[:, 32 + GAP : 64 + GAP].all()
    stamps = {file.name: file.read_bytes() for file in Path("data/d/stamps").iterdir()}
    write_own("pixels * 0 + 1")
    run_stages()
    assert [name for name in stamps if Path("data/d/stamps", name).read_bytes() != stamps[name]] == ["patches.json"]


def test_data_made_before_degradations_were_added_is_not_current():
    made([])
    check_current(Params(), "d")
    ask(MIXED)
    with pytest.raises(JdsrError, match=r"made before active\.datasets\.d\.task changed"):
        check_current(Params(), "d")


def test_a_run_is_known_by_its_degradations_and_by_their_absence():
    keys = []
    for steps in (MIXED, [], MIXED):
        made(steps)
        add_experiment()
        main(["train", "e", "--no-tracking"])
        keys.append(read_record(Path("results/e/train")).key)
    assert keys[0] == keys[2] != keys[1]


def test_the_check_names_a_faulty_step():
    write_own("pixels[1:]")
    ask(OWN)
    add_experiment()
    with pytest.raises(JdsrError, match=r"mine\.py: harm returned float32 of shape"):
        check_params(Params(), ["active"])


def test_weights_describe_a_users_step_and_never_run_it():
    Path("mine.py").write_text("open('ran', 'w').close()\n")
    network = random_network("espcn", {"scale": 2, "degradations": [*MIXED, *OWN]})
    save_weights(Path("w.safetensors"), network, "jdsr/models/espcn.py")
    pixels = torch.rand(1, 3, 8, 8)
    for _ in ("with the file", "without it"):
        loaded = load_weights(Path("w.safetensors"))
        assert loaded.task == network.task and torch.equal(loaded(pixels), network(pixels))
        Path("mine.py").unlink(missing_ok=True)
    assert not Path("ran").exists() and loaded.task.describe().endswith("jpeg + harm")
