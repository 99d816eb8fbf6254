"""Files that version 0.1.0 wrote: its params.yaml, and a tiny run's middle checkpoint, weights and one result."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

from jdsr.cli.main import main
from jdsr.models.weights import load_weights
from tests.training.project import configure, distance, history, train

RELEASED = Path(__file__).with_name("released")
KEY = "0123456789abcdef"
NETWORK = {"file": "jdsr/models/compact.py", "width": 4, "blocks": 1}
RECIPE = {"optimiser": "soap", "learning_rate": 0.02}


@pytest.fixture
def old_run():
    shutil.rmtree("jdsr")
    folder = Path(".jdsr/runs/tiny", KEY)
    folder.mkdir(parents=True)
    shutil.copy(next(RELEASED.glob("step-*")), folder)


def test_its_params_are_sound(capsys):
    main(["check", str(RELEASED / "params.yaml")])
    assert "is sound" in capsys.readouterr().out


def test_its_weights_give_the_same_result():
    example = safetensors.torch.load_file(RELEASED / "example.safetensors")
    restored = load_weights(RELEASED / "weights.safetensors")(example["mosaic"])
    assert torch.allclose(restored, example["restored"], atol=1e-6)


def test_a_project_with_its_own_source_must_adopt_with_that():
    with pytest.raises(SystemExit, match="python -m jdsr adopt"):
        main(["adopt", "tiny", KEY])


def test_its_checkpoint_is_adopted_and_ends_as_it_did(old_run, capsys):
    configure(NETWORK, RECIPE)
    main(["adopt", "tiny", KEY])
    weights = train(network=NETWORK, train=RECIPE)
    assert "resuming at step 12" in capsys.readouterr().out
    assert history("step") == [(step,) for step in range(1, 25)]
    # Loosely, since another processor rounds otherwise.
    assert distance(weights, safetensors.torch.load_file(RELEASED / "weights.safetensors")) < 0.05
    with pytest.raises(SystemExit, match="has checkpoints already"):
        main(["adopt", "tiny", KEY])


@pytest.mark.parametrize(
    ("key", "network", "recipe", "message"),
    [
        ("f" * 16, {}, {}, "no such run"),
        ("..", {}, {}, "no such run"),
        (KEY, {"width": 8}, {}, "another network"),
        (KEY, {"activation": "abs"}, {}, "with today's network"),
        (KEY, {}, {"betas": [0.5, 0.5]}, "optimiser"),
        (KEY, {}, {"optimiser": "adam"}, "optimiser"),
        (KEY, {}, {"halve_every": 4}, "schedule"),
        (KEY, {}, {"steps": 10}, "schedule"),
    ],
)
def test_a_run_that_does_not_fit_is_refused(old_run, key, network, recipe, message):
    configure(NETWORK | network, RECIPE | recipe)
    with pytest.raises(SystemExit, match=message):
        main(["adopt", "tiny", key])
    assert [folder.name for folder in Path(".jdsr/runs/tiny").iterdir()] == [KEY]
