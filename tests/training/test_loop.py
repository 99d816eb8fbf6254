"""The loop in one process, through `jdsr train`."""

import copy
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from jdsr.datasets.store import Dataset
from jdsr.models.weights import load_weights, read_description
from jdsr.project.resolve import weights_path
from jdsr.training import loop
from jdsr.training.learner import Learner
from jdsr.training.recipe import Recipe
from jdsr.training.record import read_history, read_record
from jdsr.training.worker import Worker
from tests.helpers import random_network
from tests.training.project import (
    RESULT,
    checkpoint_files,
    distance,
    forget,
    history,
    job,
    result,
    stop_after,
    train,
)

CURVES = ("step", "loss", "learning_rate", "validation_psnr")


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_stops_around_a_rate_step_change_nothing(optimiser, capsys):
    settings = {"train": {"optimiser": optimiser, "log_every": 1, "clip": 0.01}, "network": {"dropout": 0.1}}
    undisturbed, curves = train(**settings), history(*CURVES)
    assert [rate for _, _, rate, _ in curves] == [1e-3] * 8 + [5e-4] * 8 + [2.5e-4] * 8
    forget()
    for step in (7, 8, 9):
        stop_after(step, **settings)
    assert distance(train(**settings), undisturbed) == 0
    assert history(*CURVES) == curves
    assert "resuming at step 9" in capsys.readouterr().out


def test_a_damaged_checkpoint_falls_back_to_the_one_before(capsys):
    undisturbed = train()
    forget()
    stop_after(10)
    _, newest = checkpoint_files()
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)
    assert distance(train(), undisturbed) == 0
    output = capsys.readouterr()
    assert "resuming at step 9" in output.out and "damaged" in output.err
    assert len(checkpoint_files()) == 2


def test_without_the_timer_checkpoints_come_at_validations():
    train(runtime={"checkpoint_seconds": 1000})
    assert [int(file.name.split("-")[1]) for file in checkpoint_files()] == [12, 24]


def test_the_best_checkpoint_is_kept_and_not_the_last(monkeypatch):
    at_twelve = train(train={"steps": 12})
    forget()
    scores, real = iter([28.0, 30.0, 29.0]), loop.validate

    def scripted(network, dataset, *more):
        return ({"validation_psnr": next(scores)}, None) if type(dataset) is Dataset else real(network, dataset, *more)

    monkeypatch.setattr(loop, "validate", scripted)
    assert distance(train(), at_twelve) == 0
    assert (read_record(RESULT).best_step, read_record(RESULT).best_validation_psnr) == (12, 30)


@pytest.mark.parametrize("runtime", [{"micro_batch": 3}, {"loaders": 2}])
def test_micro_batches_and_loader_processes_keep_the_result(runtime):
    whole = train()
    forget()
    assert distance(train(runtime=runtime), whole) < 1e-5


@pytest.mark.parametrize("loss", ["l1", "mse", "charbonnier"])
def test_each_loss_learns(loss):
    recipe = {"loss": loss, "optimiser": "soap", "learning_rate": 0.02, "steps": 60, "halve_every": 30, "log_every": 60}
    train(train=recipe | {"validate_every": 60}, network={"width": 16}, runtime={"checkpoint_seconds": 1000})
    record = read_record(RESULT)
    assert record.best_validation_psnr > record.start_validation_psnr + 0.2 and not record.failure


def test_lpcn_trains_on_several_scales_in_bfloat16():
    network = {"file": "jdsr/models/lpcn.py", "width": 8, "strides": [2], "skip": True}
    train(dataset="luma", network=network, train={"steps": 6, "precision": "bfloat16"})
    assert read_record(RESULT).precision == "bfloat16"
    assert read_description(RESULT / "weights.safetensors").task.scales == (4, 2, 3)
    assert all(0 < loss < 0.1 for (loss,) in history("loss"))


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_a_nan_step_leaves_the_weights_as_they_were(optimiser):
    recipe = {"optimiser": optimiser, "average": None, "clip": 1}
    assert (
        distance(train(network={"nan_calls": [6]}, train=recipe | {"steps": 6}), train(train=recipe | {"steps": 5}))
        == 0
    )
    weights = train(network={"nan_calls": [3, 4]}, train=recipe)
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert history("skipped_steps")[-1] == (2,) and history("loss")[2] == (None,)


def test_lasting_nans_stop_the_run_at_its_last_good_checkpoint():
    network = {"nan_calls": list(range(6, 25))}
    with pytest.raises(SystemExit, match="not finite for 3 steps in a row") as stopped:
        train(network=network, train={"max_skipped": 3, "validate_every": 4})
    assert job().journal(".jdsr/runs").step == 5
    assert not RESULT.exists()
    rescued = str(stopped.value).rpartition("train.start_from: ")[2]
    barely = {"start_from": rescued, "steps": 1, "learning_rate": 1e-9}
    assert distance(train(network=network, train=barely), train(train={"steps": 4})) < 1e-6


def test_fine_tuning_starts_from_the_given_weights():
    first = train()
    shutil.copy(RESULT / "weights.safetensors", "first.safetensors")
    barely = {"start_from": "first.safetensors", "steps": 1, "learning_rate": 1e-7, "seed": 5}
    assert distance(train(train=barely), first) < 1e-6
    with pytest.raises(SystemExit, match=r"start_from: first\.safetensors is .*width=8"):
        train(train=barely, network={"width": 12})
    with pytest.raises(SystemExit, match=r"start_from: first\.safetensors is .*activation='relu'"):
        train(train=barely, network={"activation": "abs"})
    with pytest.raises(SystemExit, match=r"network\.file: missing; the start was made by unruly\.py"):
        train(train=barely, network={})


def test_fine_tuning_refuses_another_layout_of_the_same_shapes():
    network = {"file": "jdsr/models/joint.py", "width": 4, "blocks": 0, "skip": True}
    train(network=network, train={"steps": 1})
    shutil.copy(RESULT / "weights.safetensors", "first.safetensors")
    with pytest.raises(SystemExit, match="skip=True"):
        train(network=network | {"skip": False}, train={"start_from": "first.safetensors"})


def test_a_start_says_what_network_it_is(capsys):
    train(network={}, train={"start_from": "joint", "steps": 1, "learning_rate": 1e-9})
    assert distance(result(), load_weights(weights_path("joint")).state_dict()) < 1e-6
    assert read_record(RESULT).settings["network"]["activation"] == "abs"


def test_a_training_that_does_harm_keeps_its_start_and_says_that_it_failed(capsys):
    weights = train(network={}, train={"start_from": "joint", "steps": 3, "learning_rate": 0.002, "average": None})
    assert distance(weights, load_weights(weights_path("joint")).state_dict()) == 0
    assert read_history(RESULT)[-1]["validation_psnr"] < read_record(RESULT).start_validation_psnr - 1
    output = capsys.readouterr()
    assert "the training failed: no checkpoint beat the start" in output.err and "kept step" not in output.out


def test_a_training_that_ends_below_interpolation_says_that_it_failed(capsys):
    train(network={"file": "jdsr/models/joint.py", "width": 4, "blocks": 0})
    assert read_record(RESULT).best_step > 0
    assert re.search("failed: .* no better than classical interpolation", capsys.readouterr().err)


def test_a_loss_that_blows_up_stops_the_run():
    recipe = {"loss": "mse", "learning_rate": 1, "steps": 12, "schedule": "constant", "halve_every": None}
    with pytest.raises(SystemExit, match=r"the loss has grown to .*Lower train\.learning_rate"):
        train(network={"file": "jdsr/models/joint.py", "width": 8, "blocks": 1}, train=recipe)
    assert not RESULT.exists()


def test_tied_weights_and_a_scalar_train_with_soap():
    Path("tied.py").write_text(
        """
import torch
from jdsr.models.compact import Compact

class Tied(Compact):
    def __init__(self, architecture, task):
        super().__init__(architecture, task)
        self.blocks[1], self.gain = self.blocks[0], torch.nn.Parameter(torch.tensor(1.01))

    def forward(self, observed):
        return super().forward(observed) * self.gain

NETWORK = Tied
"""
    )
    weights = train(network={"file": "tied.py", "width": 4, "blocks": 2}, train={"optimiser": "soap"})
    assert weights["gain"] < 1.01 and torch.equal(weights["blocks.0.0.weight"], weights["blocks.1.0.weight"])
    assert load_weights(RESULT / "weights.safetensors", "tied.py").gain == weights["gain"]


def test_a_batch_that_no_memory_holds_names_the_cure():
    Path("greedy.py").write_text(
        Path("unruly.py").read_text().replace("self.calls += 1", "torch.empty(2**60, dtype=torch.uint8)")
    )
    with pytest.raises(SystemExit, match=r"out of memory; set runtime\.train\.micro_batch"):
        train(network={"file": "greedy.py", "width": 4})


def test_a_full_disk_at_a_checkpoint_is_named_and_loses_no_step():
    undisturbed = train()
    forget()
    stop_after(5)
    limit = "from resource import *; setrlimit(RLIMIT_FSIZE, (9000, 9000))"
    code = f"{limit}; from jdsr.cli.main import main; main(['train', 'tiny', '--no-tracking'])"
    ended = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert re.search(r"error: .*step-0000000006.*: the disk is full", ended.stderr) and "Traceback" not in ended.stderr
    assert distance(train(), undisturbed) == 0


def test_a_layers_rate_is_a_factor_on_its_own_steps():
    recipe = {"steps": 1, "average": None, "learning_rate": 1e-4}
    plain, slow = train(train=recipe), train(train=recipe | {"layer_rates": {"tail": 0.25}})
    assert plain["tail.weight"].any() and torch.allclose(slow["tail.weight"], plain["tail.weight"] / 4)
    with pytest.raises(SystemExit, match=r"train\.layer_rates: the network has no layer 'tale'; did you mean 'tail'"):
        train(train={"layer_rates": {"tale": 0.25}})


def test_weight_decay_is_adamws_on_weights_alone_and_skips_with_the_step():
    network = random_network("compact", {"scale": 2}, width=4, blocks=1).requires_grad_()
    rival, inputs, targets = copy.deepcopy(network), torch.rand(2, 3, 8, 8), torch.rand(2, 3, 16, 16)
    recipe = Recipe(steps=2, batch=2, loss="mse", learning_rate=0.01, eps=1e-4, weight_decay=5)
    learner = Learner(network, recipe, Worker(torch.device("cpu")))
    learner.step(0, inputs, targets, 2)
    learner.step(1, inputs, targets * torch.nan, 2)
    groups = [{"params": [part], "weight_decay": 5 * (part.ndim > 1)} for part in rival.parameters()]
    torch.nn.functional.mse_loss(rival(inputs), targets).backward()
    torch.optim.AdamW(groups, 0.01, eps=1e-4).step()
    assert distance(network.state_dict(), rival.state_dict()) < 1e-6


def test_schedules_warm_up_and_then_fall():
    def rates(schedule):
        recipe = Recipe(steps=6, learning_rate=1, warmup=2, schedule=schedule)
        return [recipe.rate(done) for done in range(6)]

    assert rates("constant") == [0.5, 1, 1, 1, 1, 1]
    assert rates("linear") == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert rates("cosine") == pytest.approx([0.5, 1, 1, 0.8536, 0.5, 0.1464], abs=1e-4)


def test_it_trains_on_a_machine_without_the_pipelines_libraries():
    absent = "ray mlflow dvc rawpy pyarrow sqlalchemy cv2 PIL skimage tifffile imagecodecs joblib psutil requests"
    hide = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))"
    subprocess.run(
        [sys.executable, "-c", f"{hide}; from jdsr.cli.main import main; main(['train', 'tiny'])"], check=True
    )
    assert read_record(RESULT).best_step > 0
