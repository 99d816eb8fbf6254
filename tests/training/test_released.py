"""Files that version 0.1.0 wrote: its params.yaml, and a tiny run's middle checkpoint, weights and one result.

tests/pipeline/test_upgrade.py does the same for whole projects of 0.2.0.
"""

import shutil
from pathlib import Path

import safetensors.torch
import torch

from jdsr.base.probe import Sketch, differing_parts
from jdsr.cli.main import main
from jdsr.models.weights import load_weights
from jdsr.project.experiments import read_request
from jdsr.settings import Params
from jdsr.training.recall import find_job
from jdsr.training.released import reference_designs
from tests.training.project import STORAGE, configure, history, train

RELEASED = Path(__file__).with_name("released")
NETWORK = {"file": "jdsr/models/compact.py", "width": 4, "blocks": 1}
RECIPE = {"optimiser": "soap", "learning_rate": 0.02}


def test_its_params_are_sound(capsys):
    main(["check", str(RELEASED / "params.yaml")])
    assert "is sound" in capsys.readouterr().out


def test_its_weights_give_the_same_result():
    example = safetensors.torch.load_file(RELEASED / "example.safetensors")
    restored = load_weights(RELEASED / "weights.safetensors")(example["mosaic"])
    assert torch.allclose(restored, example["restored"], atol=1e-6)


def test_its_checkpoint_ends_as_it_did(capsys):
    configure(NETWORK, RECIPE)
    folder = Path(STORAGE, "tiny", find_job(read_request(Params(), "tiny"), STORAGE).run.key)
    checkpoint = shutil.copy(next(RELEASED.glob("step-*")), folder)
    halfway = torch.load(checkpoint)["learner"]["kept"]
    weights, then = train(network=NETWORK, train=RECIPE), safetensors.torch.load_file(RELEASED / "weights.safetensors")
    assert "resuming at step 12" in capsys.readouterr().out
    assert history("step") == [(step,) for step in range(1, 25)]
    # Another processor rounds otherwise, which SOAP amplifies; but not nearly as far as the steps have led.
    assert _apart(weights, then) < _apart(halfway, then) / 4


def _apart(first, second):
    return sum((first[name] - second[name]).square().sum() for name in first).sqrt()


def test_the_code_still_does_what_that_of_the_release_did():
    """If this fails, stored runs would be trained again. A part of the probe that must change needs a new name."""
    for design, stored in reference_designs():
        assert stored.keys() <= design.probe.keys()
        assert not differing_parts({part: Sketch(**values) for part, values in stored.items()}, design.probe)
