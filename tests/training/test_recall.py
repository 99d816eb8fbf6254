"""No finished work is done twice, and none is lost."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.models.weights import save_weights
from jdsr.project import resolve
from jdsr.training.job import Job
from jdsr.training.record import read_record
from jdsr.training.worker import Worker
from tests.helpers import random_network
from tests.training.project import RESULT, STORAGE, configure, distance, forget, history, job, result, stop_after, train

WEIGHTS = RESULT / "weights.safetensors"
LINEAR = {"schedule": "linear", "halve_every": None}


@pytest.fixture
def trainings(monkeypatch):
    """The first step of each training that takes place."""
    begun, real = [], Job.train

    def counted(job, worker, root, tell):
        begun.append(journal.step if (journal := job.journal(root)) else 0)
        real(job, worker, root, tell)

    monkeypatch.setattr(Job, "train", counted)
    return begun


def files(folder=RESULT):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("gone", [[".jdsr"], [RESULT], [".jdsr", RESULT], [".jdsr", "results/_runs"], ["results"]])
def test_any_one_copy_proves_a_finished_run(gone, trainings):
    train()
    first = WEIGHTS.read_bytes(), read_record(RESULT)
    for folder in gone:
        shutil.rmtree(folder)
    train()
    assert (WEIGHTS.read_bytes(), read_record(RESULT)) == first and trainings == [0]


def test_keys_that_decide_nothing_keep_the_run(trainings):
    train()
    first = files()
    train(train={"log_every": 5, "max_skipped": 3, "seed": 0}, network={"activation": "relu"}, runtime={"restarts": 1})
    assert files() == first and trainings == [0]


@pytest.mark.parametrize(
    "key", [{"seed": 1}, {"revision": 1}, {"validate_every": 6}, {"initial": "random", "batch": 2}]
)
def test_other_settings_start_a_new_run_and_the_old_one_comes_back(key, trainings, capsys):
    train()
    first = files()
    train(train=key)
    assert f"starting a new run at step 0, as the earlier one differs in train.{[*key][-1]}" in capsys.readouterr().out
    shutil.rmtree(".jdsr")
    train()
    assert files() == first and trainings == [0, 0]


def test_an_unfinished_run_waits_while_another_is_tried(trainings):
    stop_after(5)
    train(train={"learning_rate": 2e-3})
    train(train={"log_every": 2})
    assert trainings == [0, 0, 5]


def test_a_worker_that_restarts_after_an_edit_stops_only_if_that_matters():
    configure()
    begun, code = job(), Path("unruly.py")
    code.write_text(code.read_text().replace("a bug in the network", "another message"))
    begun.train(Worker(torch.device("cpu")), STORAGE, print)
    code.write_text(code.read_text().replace("0.5 *", "0.6 *"))
    with pytest.raises(JdsrError, match="code has changed"):
        begun.train(Worker(torch.device("cpu")), STORAGE, print)


def test_a_finished_run_goes_on_as_a_longer_one_would_have(trainings):
    longer, curves = train(train={"steps": 36}), history("step", "loss", "learning_rate")
    forget()
    train()
    shutil.rmtree(".jdsr")
    assert distance(train(train={"steps": 36}), longer) == 0
    assert history("step", "loss", "learning_rate") == curves and trainings == [0, 0, 24]


def test_an_unfinished_run_can_be_given_an_earlier_end(trainings):
    shorter = train(train={"steps": 12})
    forget()
    stop_after(8)
    assert distance(train(train={"steps": 12}), shorter) == 0 and trainings == [0, 0, 8]


def test_a_stray_checkpoint_among_the_results_is_never_gone_on_from(trainings):
    longer = train(train={"steps": 36})
    train(train={"steps": 30, "learning_rate": 0.01})
    stray = shutil.copy(next(RESULT.glob("step-*")), ".")
    forget()
    train()
    shutil.move(stray, RESULT)
    shutil.rmtree(".jdsr")
    assert distance(train(train={"steps": 36}), longer) == 0 and trainings[-1] == 24


def test_a_result_may_be_brought_to_a_folder_that_dvc_does_not_own(trainings):
    train()
    whole = files()
    shutil.move(RESULT, "elsewhere")
    forget()
    shutil.copytree("elsewhere", RESULT.with_name("from the gpu"))
    train()
    assert files() == whole and trainings == [0]


def test_a_schedule_that_falls_to_its_end_says_how_to_go_on(trainings, capsys):
    first = train(train=LINEAR)
    train(train=LINEAR | {"steps": 25})
    said = capsys.readouterr().out
    assert "a linear schedule of 24 steps has other rates" in said and trainings == [0, 0]
    kept = said.rpartition("train.start_from: ")[2].splitlines()[0]
    assert distance(train(train={"start_from": kept, "steps": 1, "learning_rate": 1e-9}), first) < 1e-6


def test_a_newer_shipped_model_restarts_no_run(trainings, tmp_path, monkeypatch):
    def ship(width):
        network = random_network("compact", {"scale": 2, "cfa": "RGGB"}, width=width, blocks=1)
        save_weights(tmp_path / "joint.safetensors", network, "jdsr/models/compact.py")

    monkeypatch.setattr(resolve, "SHIPPED", tmp_path)
    settings = {"network": {}, "train": {"start_from": "joint"}}
    ship(4)
    undisturbed = train(**settings)
    forget()
    stop_after(5, **settings)
    ship(6)
    assert distance(train(**settings), undisturbed) == 0
    train(network={"file": "jdsr/models/compact.py", "width": 4}, train={"start_from": "joint"})
    main(["check"])
    configure(network={"file": "jdsr/models/compact.py", "width": 8}, train={"start_from": "joint"})
    with pytest.raises(SystemExit, match="start_from: joint is a Compact network"):
        main(["check"])
    assert trainings == [0, 0, 5]
    train(network={}, train={"start_from": "joint", "seed": 1})
    assert read_record(RESULT).settings["network"]["width"] == 6


def test_a_start_is_known_by_its_content_and_may_be_gone(trainings):
    for name, seed in (("one", 0), ("other", 1)):
        train(train={"steps": 1, "seed": seed})
        shutil.copy(WEIGHTS, f"{name}.safetensors")
    trainings.clear()
    train(train={"start_from": "one.safetensors"})
    Path("one.safetensors").rename("renamed.safetensors")
    train(train={"start_from": "one.safetensors"})
    train(train={"start_from": "renamed.safetensors"})
    assert trainings == [0]
    shutil.copy("other.safetensors", "one.safetensors")
    train(train={"start_from": "one.safetensors"})
    assert trainings == [0, 0]


@pytest.mark.parametrize("name", ["weights.safetensors", "history.csv", "run.json"])
def test_a_damaged_result_is_mended_or_named_but_not_trained_again(name, trainings):
    def damage():
        content = (RESULT / name).read_bytes()
        (RESULT / name).write_bytes(content[:-64] + bytes(64))

    train()
    whole = files()
    damage()
    train()
    assert files() == whole
    damage()
    for folder in (".jdsr", "results/_runs"):
        shutil.rmtree(folder)
    with pytest.raises(SystemExit, match=f"{name}: .*damaged.*copy the run's folder again"):
        train()
    assert trainings == [0]


def test_stale_data_is_refused():
    configure()
    params = Path("params.yaml")
    params.write_text(params.read_text().replace("scale: 2", "scale: 4"))
    with pytest.raises(SystemExit, match=r"made before active\.datasets\.mosaics\.task changed"):
        main(["train", "tiny"])


def test_a_result_of_other_settings_is_not_registered():
    train()
    configure(train={"learning_rate": 0.5})
    with pytest.raises(SystemExit, match=r"differs from today's experiment in train\.learning_rate"):
        main(["register", "tiny"])


def test_two_commands_at_once_train_once():
    configure(train={"steps": 200})
    command = [sys.executable, "-m", "jdsr", "train", "tiny", "--no-tracking"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = [each.communicate()[0] for each in both]
    assert sorted("already trained" in text for text in said) == [False, True] and result()


def test_clean_lists_first_and_spares_what_is_wanted(capsys):
    def kept():
        return {read_record(folder).settings["train"]["seed"] for folder in Path("results/_runs/tiny").iterdir()}

    train(train={"seed": 1})
    train(train={"seed": 2})
    main(["register", "tiny"])
    stop_after(3, train={"seed": 3})
    train(train={"seed": 4})
    stop_after(3)
    (mine := Path(STORAGE, "photos/trip/step-one.pt")).parent.mkdir(parents=True)
    mine.touch()
    before = sorted(Path().rglob("*"))
    main(["clean"])
    assert "Nothing was deleted" in capsys.readouterr().out and set(before) <= set(Path().rglob("*"))
    main(["clean", "--delete"])
    assert kept() == {2, 4} and mine.exists()
    assert [folder.name for folder in Path(STORAGE, "tiny").iterdir()] == [job().run.key]
    train()
    assert "resuming at step 3" in capsys.readouterr().out
