import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from jdsr.cli.main import main
from jdsr.settings import Params
from tests.helpers import ROOT

JOINT = "profiles.paper.experiments.joint"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copy(ROOT / "params.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)


def change(path, value, keep=("quick", "paper")):
    values = section = Params().values
    *parents, key = path.split(".")
    for parent in parents:
        section = section[parent]
    section[key] = value
    values["profiles"] = {name: values["profiles"][name] for name in keep}
    YAML(typ="safe").dump(values, Path("params.yaml"))


def test_the_shipped_profiles_are_sound(capsys):
    main(["check"])
    assert (
        "quick, paper, tables, reproduce, photos, compact, larger; the active profile is quick"
        in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (f"{JOINT}.train.learning_rte", 1, f"{JOINT}.train.learning_rte: unknown key; did you mean 'learning_rate'?"),
        (f"{JOINT}.train.batch", 0, f"{JOINT}.train.batch: must be greater than or equal to 1, not 0"),
        (f"{JOINT}.train.batch", True, f"{JOINT}.train.batch: must be a number, not true"),
        (f"{JOINT}.train.halve_every", True, f"{JOINT}.train.halve_every: must be a number, not true"),
        (f"{JOINT}.train.loss", "l3", f"{JOINT}.train.loss: jdsr has no 'l3'"),
        (f"{JOINT}.train.halve_every", None, f"{JOINT}.train: the step schedule needs halve_every"),
        (f"{JOINT}.network.widht", 8, f"{JOINT}.network.widht: unknown key; did you mean 'width'?"),
        (f"{JOINT}.network.width", 30, f"{JOINT}.network: width must be divisible by 4 for this cfa and scale; try 32"),
        (f"{JOINT}.dataset", "raize", f"{JOINT}.dataset: this profile has no dataset 'raize'; did you mean 'raise'?"),
        (f"{JOINT}.evaluate.compare_with", "x4", f"{JOINT}.evaluate.compare_with: x4 does x4 from rgb"),
        (f"{JOINT}.evaluate.compare_with", "lpcn", f"{JOINT}.evaluate.compare_with: lpcn does x4 from luma"),
        (f"{JOINT}.train.start_from", "joint", f"{JOINT}.train.start_from: joint is a Compact network"),
        ("profiles.quick.experiments.quick_joint.train.start_from", "gone.safetensors", "no such model"),
        ("profiles.quick.experiments.quick_lpcn.train.start_from", "quick_lpcn_plus", "move quick_lpcn_plus above"),
        ("profiles.quick.experiments.quick_lpcn_plus.train.start_from", "quick_lpcn", "quick_lpcn is a Lpcn network"),
        (f"{JOINT}.train.start_from", "results/joint/train/weights.safetensors", "this run would replace that file"),
        ("profiles.paper.datasets.raise.task.cfa", "RGBG", "raise.task.cfa: 'RGBG' is not a colour filter array"),
        ("profiles.paper.datasets.raise.patches.size", 126, "profiles.paper.datasets.raise.patches: "),
        (
            "profiles.paper.datasets.raise.patches.repeat",
            {"raize": 2},
            "no source of this dataset; did you mean 'raise'",
        ),
        ("profiles.paper.experiments.my model", {}, "experiments.my model: a name also names stages and folders"),
        ("runtime.train.wokers", 2, "runtime.train.wokers: unknown key; did you mean 'workers'?"),
        ("runtme", {}, "runtme: unknown key; did you mean 'runtime'?"),
    ],
)
def test_a_fault_is_named_with_its_path_and_fix(path, value, message):
    change(path, value)
    with pytest.raises(SystemExit) as stopped:
        main(["check"])
    assert message in str(stopped.value)


@pytest.mark.parametrize(
    ("text", "message"), [("a: [", "not valid YAML"), ("a: 1\na: 2", "duplicate key"), ("", "missing")]
)
def test_a_broken_file_is_named(text, message):
    Path("params.yaml").write_text(text)
    with pytest.raises(SystemExit, match=rf"(?s)params\.yaml.*{message}|{message}.*params\.yaml"):
        main(["check"])


def test_the_paper_profile_holds_the_published_values():
    paper = Params().values["profiles"]["paper"]
    mosaics, div2k = paper["datasets"]["raise"], paper["datasets"]["div2k"]
    assert {"min_megapixels": 16, "step": 1.25, "halvings": 1, "test": 50}.items() <= mosaics["sources"][
        "raise"
    ].items()
    assert (mosaics["patches"]["size"], div2k["patches"]) == (128, {"size": 96, "stride": 80})
    adam = {"optimiser": "adam", "learning_rate": 1e-4, "betas": [0.9, 0.999], "eps": 1e-8}
    published = {
        "joint": {"loss": "l1", "batch": 16, "halve_every": 10_000, "steps": 100_000},
        "lpcn": {"loss": "mse", "batch": 128, "steps": 250_000},
    }
    for name, experiment in paper["experiments"].items():
        assert (adam | published[name.removesuffix("_plus")]).items() <= experiment["train"].items()
        assert not experiment["network"]["skip"]


def test_no_two_experiments_or_datasets_share_a_block_that_an_override_would_change_for_both():
    for profile in Params().values["profiles"].values():
        entries = [*profile["experiments"].values(), *profile["datasets"].values()]
        blocks = [block for entry in entries for key, block in entry.items() if key not in ("dataset", "sources")]
        assert len(set(map(id, blocks))) == len(blocks)


def test_switching_profile_changes_one_line():
    before = Path("params.yaml").read_text()
    main(["use", "paper"])
    assert Path("params.yaml").read_text() == before.replace("active: *quick", "active: *paper")


def test_the_photos_profile_needs_only_a_path():
    Path("mes photos: été").mkdir()
    main(["use", "photos", "mes photos: été"])
    datasets = Params().values["active"]["datasets"].values()
    assert [dataset["sources"]["photos"]["path"] for dataset in datasets] == ["mes photos: été"] * 2
