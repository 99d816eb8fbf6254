"""Modules that know nothing of jdsr train, resume and start from part of another."""

import shutil
from pathlib import Path

import pytest
import torch

from jdsr.cli.main import main
from jdsr.training.record import read_record
from tests.training.drills import torchrun
from tests.training.project import RESULT, checkpoint_files, configure, distance, forget, history, stop_after, train

SOURCE = """
import random
from torch import nn

class Normed(nn.Module):
    def __init__(self, blocks=1, width=4, nan_call=0):
        super().__init__()
        self.head, self.tail, self.spare = nn.Conv2d(1, width, 3, padding=1), nn.Conv2d(width, 12, 1), nn.Linear(1, 1)
        self.body = nn.Sequential(*(nn.BatchNorm2d(width) for _ in range(blocks)), nn.Dropout(0.2))
        self.calls, self.nan_call = 0, nan_call

    def forward(self, pictures):
        if self.training:
            self.calls += 1
            pictures = pictures * (float("nan") if self.calls == self.nan_call else random.uniform(0.9, 1))
        features = self.tail(self.body(self.head(pictures)))
        return nn.functional.pixel_shuffle(features.view(-1).view(features.shape), 2) / 4 + 0.5
"""
NETWORK, RECIPE = {"file": "normed.py", "name": "Normed"}, {"steps": 6, "validate_every": 2, "learning_rate": 0.01}


@pytest.fixture(autouse=True)
def source(project):
    Path("normed.py").write_text(SOURCE)


def last_state():
    return torch.load(checkpoint_files()[-1])["learner"]["network"]


def test_batch_norm_dropout_and_pythons_random_numbers_resume_exactly():
    settings = {"network": NETWORK, "train": RECIPE}
    train(**settings)
    whole, curves = last_state(), history("loss", "validation_psnr")
    forget()
    stop_after(3, **settings)
    train(**settings)
    assert distance(last_state(), whole) == 0 and history("loss", "validation_psnr") == curves
    assert whole["net.body.0.num_batches_tracked"] == 6


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_module_with_weight_norm_is_averaged():
    Path("normed.py").write_text(
        SOURCE.replace("nn.Conv2d(width, 12, 1)", "nn.utils.weight_norm(nn.Conv2d(width, 12, 1))")
    )
    assert "net.tail.weight_g" in train(network=NETWORK, train=RECIPE)
    assert len(set(history("validation_psnr")[1::2])) == 3


def test_a_skipped_step_leaves_batch_norms_statistics_as_they_were():
    train(network=NETWORK | {"nan_call": 3}, train=RECIPE)
    assert last_state()["net.body.0.num_batches_tracked"] == 5
    assert all(tensor.isfinite().all() for tensor in last_state().values())


@pytest.mark.cluster
def test_two_ranks_score_the_statistics_that_they_save():
    configure(NETWORK, RECIPE)
    torchrun(2)
    together = read_record(RESULT)
    shutil.copy(RESULT / "weights.safetensors", "first.safetensors")
    train(network=NETWORK, train={"steps": 1, "start_from": "first.safetensors"})
    assert together.best_step > 0
    assert read_record(RESULT).start_validation_psnr == pytest.approx(together.best_validation_psnr, abs=1e-5)


def test_a_partial_start_takes_what_fits_and_lists_the_rest(capsys):
    first = train(network=NETWORK, train=RECIPE)
    shutil.copy(RESULT / "weights.safetensors", "first.safetensors")
    deeper, barely = NETWORK | {"blocks": 2}, {"start_from": "first.safetensors", "steps": 1, "learning_rate": 1e-9}
    with pytest.raises(SystemExit, match="start_partly: true"):
        train(network=deeper, train=barely)
    second = train(network=deeper, train=barely | {"start_partly": True, "seed": 1})
    assert torch.allclose(second["net.head.weight"], first["net.head.weight"], atol=1e-6)
    assert read_record(RESULT).partial_start["not_loaded"] == ["net.body.1"]
    assert "not loaded (1): net.body.1" in capsys.readouterr().out

    configure({"file": "jdsr/models/compact.py"}, barely | {"start_partly": True})
    with pytest.raises(SystemExit, match=r"no layer of first\.safetensors"):
        main(["check"])
