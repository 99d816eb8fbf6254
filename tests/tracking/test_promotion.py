import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageFilter
from skimage import data

from jdsr.base.hashing import hash_file
from jdsr.base.layout import evaluate_folder, train_folder
from jdsr.evaluation.scores import read_scores
from jdsr.imaging.metrics import psnr
from jdsr.training.record import WEIGHTS
from tests.tracking.project import (
    BEST,
    BETTER,
    BLURRY,
    GOOD,
    NAME,
    add_version,
    champion,
    jdsr,
    leave_training,
    mlflow_client,
    prepare_data,
    registered,
    set_param,
    stored,
)

pytestmark = pytest.mark.usefixtures("project")


def add_champion(amount):
    add_version(amount)
    jdsr("promote", NAME)


def refused(reason, *arguments):
    before = champion()
    with pytest.raises(SystemExit, match=reason):
        jdsr("promote", NAME, *arguments)
    assert champion() == before


def change_validation_picture():
    Image.fromarray(data.immunohistochemistry()[:128, :128]).save("valid/picture.png")
    prepare_data()


def test_a_version_must_beat_both_the_baseline_and_the_champion(capsys):
    add_version(BLURRY)
    refused("does not beat bicubic")
    add_champion(BETTER)
    add_version(GOOD)
    refused("does not beat champion version 2 .* and beats bicubic")
    jdsr("promote", NAME, 3, "--force")
    jdsr("promote", NAME, 3)

    decisions = [(each.action, each.version, each.previous) for each in registered().decisions()]
    assert decisions == [("refused", 1, None), ("promoted", 2, None), ("refused", 3, 2), ("forced", 3, 2)]
    capsys.readouterr()
    jdsr("models", NAME)
    listing = capsys.readouterr().out.splitlines()
    assert "candidate, champion" in listing[3] and f"{registered().version(3).lineage.valid_psnr:.2f}" in listing[3]
    assert "1 (no success)" in listing[1] and "no success" not in listing[2]
    assert listing[4].startswith("tiny version 1 is not a success: it does not beat bicubic")
    assert "forced version 3" in listing[-1] and "does not beat champion version 2" in listing[-1]
    jdsr("models", "--json")
    assert json.loads(capsys.readouterr().out)["models"][NAME]["aliases"] == {"candidate": 3, "champion": 3}


def test_a_tie_is_no_win():
    add_version(0.0)
    refused("does not beat bicubic")


def test_test_scores_do_not_count():
    # Sharpening only harms a smooth picture, which so ranks the versions the other way round.
    Image.open("test/picture.png").filter(ImageFilter.GaussianBlur(2)).save("test/picture.png")
    prepare_data()
    add_champion(GOOD)
    add_champion(BEST)
    runs = [mlflow_client().get_run(version.run_id) for version in registered().versions.values()]
    first, second = (run.data.metrics["my_test/model/psnr"] for run in runs)
    assert second < first and champion() == 2


def test_each_rollback_goes_one_champion_further_back():
    for amount in (GOOD, BETTER, BEST):
        add_champion(amount)
    for expected in (2, 1):
        jdsr("promote", NAME, "--rollback")
        assert champion() == expected
    refused("no earlier champion", "--rollback")
    mlflow_client().set_registered_model_alias(NAME, "champion", "2")
    jdsr("promote", NAME, 3)
    jdsr("promote", NAME, "--rollback")
    assert champion() == 2


def test_both_are_scored_again_when_the_validation_data_has_changed():
    add_champion(BETTER)
    change_validation_picture()
    add_version(GOOD)
    old, new = (version.lineage for version in registered().versions.values())
    assert new.valid_psnr > old.valid_psnr  # only because the new picture is easier
    refused(
        rf"{new.valid_psnr:.3f} dB does not beat champion version 1 .*\({new.classical_psnr:.3f} dB\).* scored again"
    )
    add_champion(BEST)
    assert champion() == 3


def test_without_the_data_only_scores_of_the_same_pictures_are_compared(tmp_path):
    add_version(GOOD)
    add_version(BETTER)
    change_validation_picture()
    add_version(BEST)
    os.environ["MLFLOW_TRACKING_URI"] = mlflow_client().tracking_uri
    os.chdir(tmp_path)
    jdsr("promote", NAME, 1)
    jdsr("promote", NAME, 2)
    refused("different validation data", 3)


def test_a_champion_for_another_task_is_replaced_only_by_force():
    add_champion(GOOD)
    set_param("active.datasets.few.task", {"scale": 4})
    prepare_data()
    add_version(BETTER)
    assert read_scores(evaluate_folder(NAME)).task.scale == 4
    refused("version 1 does x2")
    jdsr("promote", NAME, "--force")
    assert champion() == 2


def test_a_champion_whose_files_are_lost_is_replaced_only_by_force():
    add_champion(GOOD)
    shutil.rmtree("mlflow/artifacts")
    change_validation_picture()
    add_version(BETTER)
    refused("version 1: its weights are damaged or out of reach")
    jdsr("promote", NAME, "--force")
    assert champion() == 2


def test_promotion_runs_no_network_file_but_the_one_in_params():
    add_champion(GOOD)
    add_version(BETTER)
    change_validation_picture()
    set_param(f"active.experiments.{NAME}.network.file", shutil.copy("sharpener.py", "other.py"))
    refused("needs sharpener.py")


def test_old_weights_are_not_scored_with_an_edited_network():
    add_champion(BEST)
    change_validation_picture()
    Path("sharpener.py").write_text(Path("sharpener.py").read_text().replace("large + self", "large - self"))
    add_version(-GOOD)
    refused("has changed since tiny version 1")


def test_scores_by_changed_scoring_code_are_not_compared_with_older_ones(monkeypatch):
    add_champion(BEST)
    monkeypatch.setattr("jdsr.evaluation.protocol.psnr", lambda *planes: psnr(*planes) + 3)
    add_version(GOOD)
    old, new = (version.lineage for version in registered().versions.values())
    assert new.valid_psnr > old.valid_psnr
    refused("does not beat champion version 1 .* scored again")


def test_a_version_must_beat_what_it_is_compared_with_also_when_scored_again(capsys):
    leave_training(BEST)
    shutil.copy(train_folder(NAME) / WEIGHTS, "theirs.safetensors")
    set_param(f"active.experiments.{NAME}.evaluate", {"compare_with": "theirs.safetensors"})
    add_version(GOOD)
    assert "NOT A SUCCESS: it does not beat theirs" in capsys.readouterr().out
    assert mlflow_client().get_model_version(NAME, "1").description.startswith("**Not a success**")
    refused("beats bicubic .* does not beat theirs .* as recorded")
    change_validation_picture()
    refused("beats bicubic .* does not beat theirs .* scored again")


def test_a_version_must_beat_its_start_even_once_that_file_is_gone():
    leave_training(BEST)
    start = Path(shutil.copy(train_folder(NAME) / WEIGHTS, "first.safetensors"))
    set_param(f"active.experiments.{NAME}.train.start_from", str(start))
    add_version(GOOD, start_sha256=hash_file(start))
    refused("does not beat start .* as recorded")
    start.unlink()
    change_validation_picture()
    refused("beats bicubic .* does not beat start .* scored again")


def test_a_failed_training_is_no_success_whatever_it_scores(capsys):
    add_version(BEST, classical_validation_psnr=35)
    jdsr("models")
    said, card = capsys.readouterr().out, mlflow_client().get_model_version(NAME, "1").description
    assert "NOT A SUCCESS: its training failed" in said and "version 1 is not a success: its training failed" in said
    assert card.startswith("**Not a success**: its training failed")
    refused("its training failed")


@pytest.mark.parametrize("place", [f"data/network/{WEIGHTS}", "data/network/source/jdsr/task.py", "MLmodel"])
def test_a_damaged_version_never_leads_until_registering_repairs_it(place, capsys):
    add_version(GOOD)
    whole = stored(1, f"model/{place}").read_bytes()
    stored(1, f"model/{place}").write_bytes(whole[:100])
    refused(f"damaged in the store .{place}", "--force")
    jdsr("register", NAME)
    assert "version 1 (repaired)" in capsys.readouterr().out
    assert place == "MLmodel" or stored(1, f"model/{place}").read_bytes() == whole  # which holds the time
    jdsr("promote", NAME)
    assert champion() == 1


def test_no_rollback_to_a_damaged_version():
    add_champion(GOOD)
    add_champion(BETTER)
    stored(1, "model/requirements.txt").unlink()
    refused("cannot roll back to version 1, as it is damaged", "--rollback")


def test_a_demonstration_never_leads_a_real_model():
    set_param("active.demonstration", True)
    add_champion(GOOD)
    set_param("active.demonstration", False)
    add_champion(BETTER)
    set_param("active.demonstration", True)
    set_param(f"active.experiments.{NAME}.register", {"promote": True})
    add_version(BEST)
    assert champion() == 2
    refused("demonstration")
    refused("demonstration", "--force")
    refused("demonstration", "--rollback")


def test_automatic_promotion_survives_a_refusal_and_respects_a_rollback():
    set_param(f"active.experiments.{NAME}.register", {"promote": True})
    for amount, expected in ((GOOD, 1), (BLURRY, 1), (BETTER, 3)):
        add_version(amount)
        assert champion() == expected
    jdsr("promote", NAME, "--rollback")
    jdsr("register", NAME)
    assert champion() == 1


def test_another_metric_chooses_the_champion(capsys):
    # Blurring loses in PSNR and wins by this measure.
    Path("mine.py").write_text("def rough(output, truth):\n    return abs(output[1:] - output[:-1]).mean()\n")
    add_champion(GOOD)
    set_param(
        f"active.experiments.{NAME}.train.choose_by", {"file": "mine.py", "name": "rough", "lower_is_better": True}
    )
    add_champion(BLURRY)
    add_champion(2 * BLURRY)
    add_version(BETTER)
    refused(r"rough \S+ does not beat champion version 3 \(rough \S+\) and does not beat bicubic")
    model = registered()
    assert [each.reason.rpartition(", ")[2] for each in model.decisions()[1:3]] == ["scored again", "as recorded"]
    assert [bool(each.lineage.warning) for each in model.versions.values()] == [False, False, False, True]
    assert "rough (lower is better)" in mlflow_client().get_model_version(NAME, "3").description
    logged = mlflow_client().get_run(model.version(3).run_id).data.metrics["valid/model/rough"]
    capsys.readouterr()
    jdsr("models")
    assert f"version 3: rough {logged:.4g} on validation (lower is better; it chooses" in capsys.readouterr().out

    Path("mine.py").write_text("def rough(output, truth):\n    return -abs(output[1:] - output[:-1]).mean()\n")
    jdsr("promote", NAME)
    assert champion() == 4 and registered().decisions()[-1].reason.endswith("scored again")
    set_param(f"active.experiments.{NAME}.register", {"choose_by": "psnr"})
    jdsr("register", NAME)
    assert not registered().version(4).lineage.warning and not registered().version(4).lineage.chosen_by
