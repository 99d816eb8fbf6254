"""Losses, the metric that chooses, and the user's files behind them, through `jdsr train` and `jdsr check`."""

import json
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
import torch
from ruamel.yaml import YAML

import stages.data
from jdsr.cli.main import main
from jdsr.imaging import metrics
from jdsr.inference.export import export_onnx
from jdsr.models.weights import load_weights, save_weights
from jdsr.project.starts import watch
from jdsr.settings import Params
from jdsr.training import losses
from jdsr.training.on_ray import download, upload
from jdsr.training.recipe import Recipe
from jdsr.training.record import WEIGHTS, read_history, read_record
from jdsr.training.worker import Worker
from tests.helpers import random_network
from tests.imaging.vgg import write_stand_in
from tests.training.drills import STAGE
from tests.training.project import (
    RESULT,
    checkpoint_files,
    configure,
    distance,
    forget,
    history,
    job,
    stop_after,
    train,
)

SHORT = {"steps": 4, "validate_every": 2}
MINE = """
import torch

def rooted(output, target, inputs, power: float = 0.5):
    from .parts import total  # as it runs, and so after other files have been loaded
    assert inputs.shape[1:] == (1, 24, 24)
    return total(output - target) ** power

class Drawn(torch.nn.Conv2d):
    def __init__(self):
        super().__init__(3, 4, 3)

    def forward(self, output, target):
        return super().forward(output - target).abs().mean()

def brightness(output, truth):
    return float(output.mean())
"""
OWN = [{"file": "own/mine.py", "name": "rooted", "weight": 0.01}, {"file": "own/mine.py", "name": "Drawn"}]
BRIGHTNESS = {"file": "own/mine.py", "name": "brightness"}
TEACHER = {"name": "teacher", "model": "teacher.safetensors"}
PERCEPTUAL = {"name": "perceptual", "weights": "vgg", "weight": 0.1}


def write_teacher(task=None, width=4):
    network = random_network("compact", task or {"scale": 2, "cfa": "RGGB"}, width=width, blocks=1)
    save_weights(Path(TEACHER["model"]), network, "jdsr/models/compact.py")


def last_weights():
    return torch.load(checkpoint_files()[-1])["learner"]["network"]


@pytest.fixture(autouse=True)
def outside_files(project):
    Path("own").mkdir()
    Path("own/mine.py").write_text(MINE)
    Path("own/parts.py").write_text("def total(error):\n    return error.square().sum()\n")
    write_stand_in(Path("vgg"))
    write_teacher()


def test_a_single_loss_is_stored_by_its_name():
    for written in ("mse", ["mse"], {"name": "mse", "weight": 1}):
        assert Recipe(steps=1, loss=written).decisive()["loss"] == "mse"
    listed = ["l1", {"name": "fft", "weight": 0.05}]
    assert Recipe(steps=1, loss=listed).decisive()["loss"] == listed


def test_ssim_and_fft_are_what_their_names_say():
    target, noise = torch.rand(2, 1, 3, 20, 24, generator=torch.Generator().manual_seed(0))
    output = target + noise / 3
    arrays = [each[0].permute(1, 2, 0).numpy() for each in (target, output)]
    assert 1 - losses.ssim(output, target).item() == pytest.approx(metrics.ssim(*arrays, peak=1), abs=1e-5)
    # An even error of 0.5 is one real coefficient, of 0.5 for each pixel, among 20 x 13 complex ones.
    assert losses.fft(target + 0.5, target).item() == pytest.approx(0.5 * 20 * 24 / (20 * 13 * 2), rel=1e-4)


def test_the_loss_is_the_weighted_sum_and_a_large_one_has_not_blown_up():
    def first_loss(loss):
        train(train={"steps": 1, "loss": loss})
        return history("loss")[0][0]

    weighted = first_loss([{"name": "l1", "weight": 5000}, {"name": "fft", "weight": 3}])
    assert weighted > 20 and weighted == pytest.approx(5000 * first_loss("l1") + 3 * first_loss("fft"), rel=1e-5)


def test_a_blow_up_is_seen_through_a_tiny_loss():
    recipe = {"loss": {"name": "l1", "weight": 1e-9}, "eps": 1e-18, "learning_rate": 1, "steps": 6}
    with pytest.raises(SystemExit, match=r"grown to (\d|\d\.\d+), with pixels off by"):
        train(network={"file": "jdsr/models/joint.py", "width": 8, "blocks": 1}, train=recipe)


def test_every_loss_at_once_resumes_exactly_and_ignores_micro_batches():
    recipe = SHORT | {"loss": ["charbonnier", "ssim", {"name": "fft", "weight": 0.05}, PERCEPTUAL, TEACHER, *OWN]}
    train(train=recipe)
    whole, curve = last_weights(), history("loss")
    forget()
    stop_after(3, train=recipe)
    train(train=recipe)
    assert distance(last_weights(), whole) == 0 and history("loss") == curve
    forget()
    train(train=recipe, runtime={"micro_batch": 3})
    assert [loss for (loss,) in history("loss")] == pytest.approx([loss for (loss,) in curve], rel=1e-5)


def test_a_teacher_is_given_the_input_and_stands_in_for_the_target():
    inputs, loss = torch.rand(2, 1, 8, 8), losses.teacher(TEACHER["model"])
    taught = load_weights(Path(TEACHER["model"]))(inputs)
    assert loss(taught + 0.25, torch.zeros_like(taught), inputs).item() == pytest.approx(0.25)


def test_a_teacher_is_an_onnx_file_just_as_well():
    def first_loss(model):
        train(train={"steps": 1, "loss": TEACHER | {"model": model}})
        return history("loss")[0][0]

    export_onnx(load_weights(Path(TEACHER["model"])), Path("teacher.onnx"))
    assert first_loss("teacher.onnx") == pytest.approx(first_loss(TEACHER["model"]), rel=1e-4)


def test_an_earlier_experiment_teaches_once_it_is_trained():
    configure(train={"steps": 1, "loss": TEACHER | {"model": "first", "network_file": "unruly.py"}})
    values = Params().values
    tiny = values["active"]["experiments"]["tiny"]
    values["active"]["experiments"] = {"first": tiny | {"train": {"steps": 1}}, "tiny": tiny}
    YAML(typ="safe").dump(values, Path("params.yaml"))
    main(["check"])
    with pytest.raises(SystemExit, match="first is not trained yet"):
        main(["train", "tiny", "--no-tracking"])
    for name in ("first", "tiny"):
        main(["train", name, "--no-tracking"])
    assert read_record(RESULT).other_weights == {"first": read_record(Path("results/first/train")).files[WEIGHTS]}


@pytest.mark.cluster
def test_rays_workers_find_the_outside_files_and_share_a_batch_unevenly():
    recipe = SHORT | {"batch": 3, "validate_every": 1, "loss": [TEACHER, PERCEPTUAL, *OWN], "choose_by": BRIGHTNESS}
    train(train=recipe)
    alone = history("loss", "validation_brightness")
    forget()
    configure(train=recipe, runtime={"workers": 2})
    subprocess.run(STAGE, check=True)
    assert history("loss", "validation_brightness") == [pytest.approx(row, rel=1e-5) for row in alone]


def test_every_outside_file_counts_in_the_run_and_is_watched(capsys):
    def differs_in():
        before = Path("results/_watch/tiny.json").read_text()
        train(train=recipe)
        watch(Params())
        assert Path("results/_watch/tiny.json").read_text() != before
        return capsys.readouterr().out.partition("differs in ")[2].partition("\n")[0]

    recipe = {"steps": 1, "loss": [TEACHER, PERCEPTUAL, OWN[0]]}
    train(train=recipe)
    watch(Params())
    Path("own/parts.py").write_text("def total(error):\n    return error.abs().sum()\n")
    assert differs_in() == "the code of unruly.py or own/mine.py"
    write_teacher(width=6)
    assert differs_in() == "the weights of teacher.safetensors"
    write_stand_in(Path("vgg"), width=4)
    assert differs_in() == "the weights of vgg"

    Path(TEACHER["model"]).unlink()
    train(train=recipe)
    main(["check"])
    assert "already trained" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"teacher\.safetensors: no such model"):
        train(train=recipe | {"steps": 2})


def test_a_node_trains_from_copies_of_all_outside_files(tmp_path):
    Path("grain.py").write_text("def grain(pixels, random):\n    return pixels + random.normal(0, 0.1, pixels.shape)\n")
    grainy = {"degradations": [{"file": "grain.py", "name": "grain"}]}
    recipe = SHORT | {"loss": [TEACHER, PERCEPTUAL, *OWN], "choose_by": BRIGHTNESS, "start_from": "first.safetensors"}
    train(train={"steps": 1})
    shutil.copy(RESULT / "weights.safetensors", "first.safetensors")
    configure(train=recipe, task=grainy)
    for stage in ("select", "mosaic", "patches"):
        getattr(stages.data, f"run_{stage}")(Params(), "mosaics")
    train(train=recipe, task=grainy)
    assert (
        "grain.py" in json.dumps(read_record(RESULT).settings)
        and str(tmp_path.name) not in (RESULT / "run.json").read_text()
    )

    shared, project = str(tmp_path / "shared"), Path.cwd()
    sent = upload(job(), shared)
    with chdir(tmp_path):
        project.rename("out of reach")
        download(sent, shared, "node").train(Worker(torch.device("cpu")), shared, print)
        Path("out of reach").rename(project)
    columns = ("loss", "validation_brightness")
    assert [tuple(map(row.get, columns)) for row in sent.journal(shared).history[1:]] == history(*columns)


@pytest.mark.parametrize("lower", [False, True])
def test_any_metric_chooses_the_checkpoint_in_its_own_direction(lower, capsys):
    train(train={"steps": 6, "validate_every": 1, "choose_by": BRIGHTNESS | {"lower_is_better": lower}})
    record, rows = read_record(RESULT), read_history(RESULT)
    best = (min if lower else max)(rows, key=lambda row: row["validation_brightness"])
    assert len({row["validation_brightness"] for row in rows}) == 7
    assert (record.best_step, record.chosen_by.best) == (best["step"], best["validation_brightness"])
    assert record.best_validation_psnr == best["validation_psnr"]
    assert "brightness of 0." in "".join(capsys.readouterr())

    def failure(best, classical):
        choice = record.chosen_by.model_copy(update={"best": best, "classical": classical})
        return record.model_copy(update={"chosen_by": choice, "best_step": 1}).failure

    assert (bool(failure(0.4, 0.5)), bool(failure(0.5, 0.4))) == (not lower, lower)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", r"bad\.py, line 2: ZeroDivisionError"),
        ("(output - target).abs()", r"bad\.py.*returned shape \(1, 3, 48, 48\).*mean"),
        ("(output - target).mean().item()", r"bad\.py.*returned a float"),
        ("(output.detach() - target).mean()", r"bad\.py.*passes no gradient"),
        ("(target - output).log().mean()", r"bad\.py.*not finite"),
    ],
)
def test_check_names_a_faulty_loss(body, message):
    Path("bad.py").write_text(f"def bad(output, target):\n    return {body}\n")
    configure(train={"loss": ["l1", {"file": "bad.py", "name": "bad"}]})
    for command in (["check"], ["train", "tiny", "--no-tracking"]):
        with pytest.raises(SystemExit, match=message):
            main(command)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"loss": "l2"}, r"train\.loss: jdsr has no 'l2'"),
        ({"loss": []}, "needs a loss"),
        ({"loss": {"name": "fft", "wieght": 1}}, r"train\.loss\.wieght: unknown key"),
        ({"loss": TEACHER}, "is for x2 from BGGR mosaics.*choose a model for x2 from RGGB"),
        ({"loss": TEACHER | {"model": "tiny"}}, "would replace that file"),
        ({"loss": PERCEPTUAL | {"weights": "nowhere"}}, "nowhere: not found"),
        ({"choose_by": {"file": "own/mine.py", "name": "Drawn"}}, r"mine\.py, line \d+: TypeError"),
    ],
)
def test_check_names_a_plugin_that_does_not_fit(recipe, message):
    write_teacher({"scale": 2, "cfa": "BGGR"})
    configure(train=recipe)
    with pytest.raises(SystemExit, match=message):
        main(["check"])
