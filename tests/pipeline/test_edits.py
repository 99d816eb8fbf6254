"""Edits to a project's code and settings, and what each does again: all that it changes, and nothing else."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from jdsr.project.init import create_project
from tests.datasets.helpers import add_photos
from tests.pipeline.forked import run_forked
from tests.pipeline.project import COMPACT, OWN_FILES, write_files, write_params

SOURCES = {split: {"kind": "folder", "path": f"photos/{split}", "split": split} for split in ("train", "valid")}
DATASETS = {
    "mosaics": {
        "sources": SOURCES,
        "task": {"scale": 2, "cfa": "RGGB", "shrink": "progressive"},
        "patches": {"size": 16},
    },
    "luma": {"sources": SOURCES, "task": {"scale": 2, "channels": "luma"}, "patches": {"size": 16}},
}
SHORT = {"steps": 2, "batch": 2, "log_every": 50}
EXPERIMENTS = {
    "compact": {
        "dataset": "mosaics",
        "network": COMPACT,
        "train": SHORT | {"optimiser": "soap", "schedule": "linear", "crops": "random", "flips": True, "recolour": 0.5},
    },
    "espcn": {
        "dataset": "luma",
        "network": {"file": "jdsr/models/espcn.py", "width": 4},
        "train": SHORT | {"loss": "charbonnier", "schedule": "step", "halve_every": 1000},
    },
    "own": {"dataset": "luma", "network": {"file": "nets/plain.py"}, "train": SHORT | {"loss": "mse"}},
}
READER, RESIZE, BLOCKS = "jdsr/files/decoders.py", "jdsr/imaging/resize.py", "nets/blocks.py"
BATCHES, LEARNER, LOSSES, SOAP = (f"jdsr/training/{name}.py" for name in ("batches", "learner", "losses", "soap"))
RECIPE, LOOP, LAYERS = "jdsr/training/recipe.py", "jdsr/training/loop.py", "jdsr/models/layers.py"
MOVED = "def centred(pictures: Tensor) -> Tensor:"

HARMLESS = {
    "a message of the reader": (READER, "it holds too few samples", "samples are missing"),
    "a name in the reader": (READER, "_png_chunks", "_parts_of_png"),
    "the size of resizing's blocks": (RESIZE, "BLOCK = 32", "BLOCK = 16"),
    "a comment in the batches": (BATCHES, "# independent streams", "# separate streams"),
    "a name in the batches": (BATCHES, "_recolour", "_tint"),
    "a loss written otherwise": (LOSSES, "(output - target).square().mean()", "functional.mse_loss(output, target)"),
    "an optimiser that is reordered": (SOAP, "taken * (1 - mean_beta)", "(1 - mean_beta) * taken"),
    "a schedule that none uses": (RECIPE, "math.cos(math.pi * progress)", "math.cos(3 * progress)"),
    "a message of the settings": ("jdsr/settings.py", "unknown key", "no such key"),
    "a timer of the loop": (LOOP, "HEARTBEAT_SECONDS = 2", "HEARTBEAT_SECONDS = 5"),
    "a shared layer's work moved to another function": (
        LAYERS,
        MOVED,
        f"{MOVED}\n    return _spread(pictures)\n\n\ndef _spread(pictures: Tensor) -> Tensor:",
    ),
    "a default timeout": ("jdsr/datasets/cache.py", "Field(60,", "Field(90,"),
    "a comment in the user's second file": (BLOCKS, "def block", "# Two layers.\ndef block"),
    "a message in the user's second file": (BLOCKS, "must be positive", "is below 1"),
    "the log interval": ("params.yaml", "log_every: 50", "log_every: 1"),
}
ALL = set(EXPERIMENTS)
CHANGING = {
    "the reader swaps colours": (
        READER,
        "png_decode(_whole(file))",
        "png_decode(_whole(file))[..., ::-1]",
        ALL | {"prepare", "shrink"},
    ),
    "progressive resizing skips a step": (
        RESIZE,
        "** len(lengths) < factor",
        "** (len(lengths) + 1) < factor",
        {"shrink", "compact"},
    ),
    "bicubic resizing rounds once": (
        RESIZE,
        "rounded=True, round_between=True",
        "rounded=True",
        {"shrink", "espcn", "own"},
    ),
    "batches never transpose": (BATCHES, "integers(8 if", "integers(4 if", {"compact"}),
    "batches are less saturated": (BATCHES, "MAX_SATURATION = 2.5", "MAX_SATURATION = 2.4", {"compact"}),
    "batches come in another order": (BATCHES, "ORDER, epoch]", "ORDER, epoch + 1]", ALL),
    "a loss has another epsilon": (LOSSES, "] = 1e-6)", "] = 1e-5)", {"espcn"}),
    "SOAP refreshes more often": (SOAP, "REFRESH_EVERY = 20", "REFRESH_EVERY = 10", {"compact"}),
    "Adam becomes AMSGrad": (LEARNER, "fused=True", "fused=True, amsgrad=True", {"espcn", "own"}),
    "the linear schedule ends above zero": (
        RECIPE,
        '"linear": 1 - progress',
        '"linear": 1 - 0.99 * progress',
        {"compact"},
    ),
    "the step schedule falls less": (RECIPE, "0.5 ** (done", "0.6 ** (done", {"espcn"}),
    "a shared layer centres otherwise": (LAYERS, "(pictures - 0.5)", "(pictures - 0.45)", {"compact"}),
    "a shared convolution pads otherwise": (
        LAYERS,
        "3, padding=1)",
        '3, padding=1, padding_mode="replicate")',
        {"compact", "espcn"},
    ),
    "the loop keeps the worst weights": (LOOP, "else gain > 0", "else gain < 0", ALL),
    "the user's second file has another activation": (BLOCKS, "nn.ReLU()", "nn.GELU()", {"own"}),
}


def redone(folder):
    said = run_forked(folder, list(DATASETS), list(EXPERIMENTS))
    data = {
        stage for stage, verb in (("prepare", "Preparing"), ("shrink", "Shrinking")) if re.search(f"{verb} [1-9]", said)
    }
    return data | {name for name in EXPERIMENTS if f"{name}: already trained" not in said}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    create_project(folder := tmp_path_factory.mktemp("trained"))
    with chdir(folder):
        add_photos("photos/train", range(2))
        add_photos("photos/valid", [9])
        write_files(OWN_FILES)
        write_params(DATASETS, EXPERIMENTS)
    assert redone(folder) == ALL | {"prepare", "shrink"}
    return folder


@pytest.mark.parametrize("name", [*HARMLESS, *CHANGING])
def test_an_edit_does_again_exactly_what_it_changes(name, trained, tmp_path):
    file, old, new, expected = CHANGING.get(name) or (*HARMLESS[name], set())
    folder = shutil.copytree(trained, tmp_path / "project", ignore=shutil.ignore_patterns(".git", "weights"))
    text = Path(folder, file).read_text()
    assert old in text
    Path(folder, file).write_text(text.replace(old, new))
    assert redone(folder) == expected
