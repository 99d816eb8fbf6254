"""The loop in one process, through `jdsr train`."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.models.weights import read_description
from jdsr.training import loop
from jdsr.training.learner import Learner
from jdsr.training.recipe import Recipe
from jdsr.training.record import read_record
from jdsr.training.validation import validate
from jdsr.training.worker import TrainRuntime, Worker
from tests.helpers import random_network
from tests.training.project import RESULT, checkpoint_files, configure, distance, history, job, train

CURVES = ("step", "loss", "learning_rate", "validation_psnr")


def stop_after(step, **settings):
    def tell(progress):
        if progress.row["step"] == step:
            raise KeyboardInterrupt

    configure(**settings)
    runtime = TrainRuntime(checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        job().run(runtime.start_worker(torch.device("cpu"), 1), runtime.storage_root, tell)


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_stops_around_a_rate_step_change_nothing(optimiser, capsys):
    settings = {"train": {"optimiser": optimiser, "log_every": 1, "clip": 0.01}, "network": {"dropout": 0.1}}
    undisturbed, curves = train(**settings), history(*CURVES)
    assert [rate for _, _, rate, _ in curves] == [1e-3] * 8 + [5e-4] * 8 + [2.5e-4] * 8
    shutil.rmtree(".jdsr/runs")
    for step in (7, 8, 9):
        stop_after(step, **settings)
    assert distance(train(**settings), undisturbed) == 0
    assert history(*CURVES) == curves
    assert "resuming at step 9" in capsys.readouterr().out


def test_a_damaged_checkpoint_falls_back_to_the_one_before(capsys):
    undisturbed = train()
    shutil.rmtree(".jdsr/runs")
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


def test_changed_settings_data_or_code_make_a_new_run_and_keep_the_old():
    stop_after(5)
    key, kept = job().key, checkpoint_files()
    train(train={"learning_rate": 2e-3})
    assert job().key != key and history("learning_rate")[0] == (2e-3,)
    assert all(file.exists() for file in kept)

    configure(runtime={"workers": 3, "micro_batch": 1})
    code = Path("unruly.py")
    code.write_text(f"# A comment changes no result.\n{code.read_text()}")
    assert job().key == key
    begun = job()
    code.write_text(code.read_text().replace("0.5 *", "0.6 *"))
    assert job().key != key
    with pytest.raises(JdsrError, match="code has changed"):  # as for a worker that restarts after the edit
        begun.run(Worker(torch.device("cpu")), ".jdsr/runs", print)

    key, index = job().key, Path("data/mosaics/truth/index.json")
    index.write_text(index.read_text().replace('"split": "train"', '"split": "valid"', 1))
    assert job().key != key

    key, index = job().key, Path("data/mosaics/inputs/index.json")
    index.write_text(index.read_text().replace('"recipe": "', '"recipe": "shrunk by other code '))
    assert job().key != key


def test_a_finished_run_is_written_again_without_training(monkeypatch):
    train()
    first = {file.name: file.read_bytes() for file in RESULT.iterdir()}
    shutil.rmtree(RESULT)
    monkeypatch.delattr(loop, "Learner")
    train()
    assert {file.name: file.read_bytes() for file in RESULT.iterdir()} == first


def test_the_best_checkpoint_is_kept_and_not_the_last(monkeypatch):
    at_twelve = train(train={"steps": 12})
    scores = iter([30.0, 29.0])
    monkeypatch.setattr(loop, "validate", lambda *_: (next(scores), None))
    assert distance(train(), at_twelve) == 0
    assert (read_record(RESULT).best_step, read_record(RESULT).best_validation_psnr) == (12, 30)


@pytest.mark.parametrize("runtime", [{"micro_batch": 3}, {"loaders": 2}])
def test_micro_batches_and_loader_processes_keep_the_result(runtime):
    whole = train()
    shutil.rmtree(".jdsr/runs")
    assert distance(train(runtime=runtime), whole) < 1e-5


@pytest.mark.parametrize("loss", ["l1", "mse", "charbonnier"])
def test_each_loss_learns(loss):
    recipe = {"loss": loss, "optimiser": "soap", "learning_rate": 0.02, "steps": 60, "halve_every": 30, "log_every": 60}
    train(train=recipe | {"validate_every": 60}, network={"width": 16}, runtime={"checkpoint_seconds": 1000})
    untrained, _ = validate(job().first_network(), Dataset(job().data), 64, Worker(torch.device("cpu")))
    assert read_record(RESULT).best_validation_psnr > untrained + 0.2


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
    with pytest.raises(SystemExit, match="not finite for 3 steps in a row") as stopped:
        train(network={"nan_calls": list(range(6, 25))}, train={"max_skipped": 3, "validate_every": 4})
    assert job().journal(".jdsr/runs").step == 5
    assert not RESULT.exists()
    rescued = str(stopped.value).rpartition("train.start_from: ")[2]
    assert (
        distance(train(train={"start_from": rescued, "steps": 1, "learning_rate": 1e-9}), train(train={"steps": 4}))
        < 1e-6
    )


def test_fine_tuning_starts_from_the_given_weights():
    first = train()
    shutil.copy(RESULT / "weights.safetensors", "first.safetensors")
    barely = {"start_from": "first.safetensors", "steps": 1, "learning_rate": 1e-7, "seed": 5}
    assert distance(train(train=barely), first) < 1e-6
    with pytest.raises(SystemExit, match=r"start_from: first\.safetensors is .*width=8"):
        train(train=barely, network={"width": 12})


def test_fine_tuning_refuses_another_layout_of_the_same_shapes():
    network = {"file": "jdsr/models/joint.py", "width": 4, "blocks": 0, "skip": True}
    train(network=network, train={"steps": 1})
    shutil.copy(RESULT / "weights.safetensors", "first.safetensors")
    with pytest.raises(SystemExit, match="skip=True"):
        train(network=network | {"skip": False}, train={"start_from": "first.safetensors"})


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
