"""Queueing a study. tests/pipeline/test_research.py runs one."""

import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo

from jdsr.base.layout import finished_folder, train_folder
from jdsr.errors import JdsrError
from jdsr.project.init import create_project
from jdsr.project.profiles import use_profile
from jdsr.project.queued import borrow_inputs, check_queueable
from jdsr.project.studies import combinations, overridden, queue_study
from jdsr.settings import Params
from jdsr.training.record import keep, read_whole
from tests.evaluation.project import X4, write_training
from tests.pipeline.project import COMPACT, OWN_FILES, run, write_files, write_params

DATASETS = {"d": {"sources": {"s": {"kind": "scikit-image"}}, "task": X4, "patches": {"size": 16, "stride": 16}}}
BASE = {"dataset": "d", "network": COMPACT, "train": {"steps": 2, "batch": 2}}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("DVC_ROOT", raising=False)
    create_project(tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    return Path.cwd()


def commit():
    run("git", "add", ".")
    run("git", "commit", "-m", "Start")


def test_settings_reach_the_experiment_through_aliases_and_merges(project):
    use_profile(Path("params.yaml"), "paper")
    wanted = Params().values["active"]
    settings = ["network.skip=true", "train.clip=0.5,2", "register.promote=true", "active.datasets.div2k.task.blur=1"]
    runs = combinations(Params(), "lpcn", settings)
    got, lpcn = overridden(runs[1]).values["active"], wanted["experiments"]["lpcn"]
    lpcn["network"]["skip"], lpcn["train"]["clip"], lpcn["register"] = True, 2, {"promote": True}
    assert len(runs) == 2 and got["experiments"]["lpcn"] == lpcn and got["datasets"]["div2k"]["task"]["blur"] == 1
    assert got["experiments"]["joint"] == wanted["experiments"]["joint"]


def test_a_study_is_checked_whole_and_then_replaces_its_own_earlier_runs(project):
    write_params(DATASETS, {"base": BASE})
    commit()
    before = Path("params.yaml").read_text()
    with Repo() as repo:

        def queue(name, *settings):
            queue_study(repo, name, "base", combinations(Params(), "base", list(settings)))
            return sorted(entry.name for entry in repo.experiments.celery_queue.iter_queued())

        assert queue("w", "network.width=4,8") == ["w-1", "w-2"]
        refused = {"network.widht=4": "did you mean 'width'", "network.width=4,-1": "width", "train.seed=1,1": "same"}
        for setting, message in (refused | {"width": "KEY=VALUES", "train.seed=[0": "quotes"}).items():
            with pytest.raises(JdsrError, match=message):
                queue("w", setting)
        assert queue("w-1", "train.seed=3") == ["w-1", "w-1-1", "w-2"]
        assert queue("w", "network.width=6") == ["w-1", "w-1-1"]
    assert Path("params.yaml").read_text() == before


def test_what_the_queue_would_not_see_is_named_first(project, monkeypatch):
    write_params(DATASETS, {"own": BASE | {"network": {"file": "nets/plain.py"}}})
    with pytest.raises(JdsrError, match="git commit"):
        check_queueable([Params()])
    commit()
    write_files(OWN_FILES | {"scratch.py": "", "jdsr/models/new.py": "", ".git/info/exclude": "blocks.py"})
    with pytest.raises(JdsrError, match=r"git add -f jdsr/models/new.py nets/blocks.py nets/plain.py$") as refusal:
        check_queueable([Params()])
    run(*str(refusal.value).partition("run: ")[2].split())
    check_queueable([Params()])
    monkeypatch.chdir(project.rename(project.with_name("é")))
    with pytest.raises(JdsrError, match="not ASCII"):
        check_queueable([Params()])


def test_a_queued_run_borrows_weights_and_leaves_its_result_in_the_project(project, tmp_path, monkeypatch):
    tuned = BASE | {"train": {"start_from": "base"}, "evaluate": {"compare_with": ["theirs/net.onnx"]}}
    write_params(DATASETS, {"base": BASE, "tuned": tuned})
    write_training("base", X4)
    write_files({"theirs/net.onnx": "weights", "mine.py": ""})
    shutil.copytree("jdsr/models", tmp_path / "queued/jdsr/models")
    monkeypatch.chdir(Path(shutil.copy("params.yaml", tmp_path / "queued")).parent)
    monkeypatch.setenv("DVC_ROOT", str(project))
    borrow_inputs(Params())
    assert read_whole(train_folder("base")) == read_whole(project / train_folder("base"))
    assert Path("theirs/net.onnx").read_text() == "weights"
    keep("base", train_folder("base"))
    assert list(finished_folder("base").resolve().iterdir()) == list(project.glob("results/_runs/base/k-*")) != []
    write_params(DATASETS, {"own": BASE | {"network": {"file": "mine.py"}}})
    with pytest.raises(JdsrError, match=r"mine\.py: a queued run sees only what git tracks"):
        borrow_inputs(Params())
