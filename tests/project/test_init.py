"""`jdsr init`, from this checkout and from a wheel, up to but not including training."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from PIL import Image

from jdsr.files.read import find_pictures
from jdsr.project import init
from jdsr.settings import Params
from tests.helpers import ROOT
from tests.imaging.dng import write_chart


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name: (folder / name).read_bytes() for name in files if name.parts[0] != ".git"}


def dvc_stages(folder):
    from dvc.repo import Repo

    with Repo(str(folder)) as repo:
        return list(repo.index.stages)


@pytest.mark.parametrize("place", ["alone", "in a repository", "ignored by a repository", "without git"])
def test_dvc_opens_the_project_and_finds_all_its_code(tmp_path, jdsr_command, monkeypatch, place):
    folder = tmp_path / "my projét"
    if "repository" in place:
        run("git", "init", cwd=tmp_path)
        (tmp_path / ".gitignore").write_text("my*\n" if "ignored" in place else "")
    with monkeypatch.context() as patch:
        if place == "without git":
            patch.setenv("PATH", "")
        assert jdsr_command("init", folder)[0] == 0
    assert (folder / ".git").exists() == (place in ("alone", "ignored by a repository"))
    code = {
        dep.def_path
        for stage in dvc_stages(folder)
        for dep in stage.deps
        if dep.def_path.startswith(("jdsr", "stages"))
    }
    assert code
    assert all((folder / path).exists() for path in code)


def test_photos_inside_the_project_are_named_relatively(tmp_path, jdsr_command):
    (tmp_path / "mine").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "mine" / "a.jpg")
    assert jdsr_command("init", tmp_path, "--photos", tmp_path / "mine")[0] == 0
    datasets = Params(tmp_path / "params.yaml").get(dict, "active.datasets")
    assert {dataset["sources"]["photos"]["path"] for dataset in datasets.values()} == {"mine"}


def test_a_project_may_lie_among_its_photographs(tmp_path, jdsr_command):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    assert jdsr_command("init", tmp_path / "project", "--photos", tmp_path)[0] == 0
    (tmp_path / "project/results").mkdir()
    shutil.copy(tmp_path / "a.jpg", tmp_path / "project/results")
    datasets = Params(tmp_path / "project/params.yaml").get(dict, "active.datasets")
    (path,) = {dataset["sources"]["photos"]["path"] for dataset in datasets.values()}
    assert find_pictures(tmp_path / "project" / path) == [tmp_path / "a.jpg"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "already holds params.yaml"),
        (["params.yaml"], "is a file"),
        (["new", "--photos", "nowhere"], "no such folder"),
        (["new", "--photos", "empty"], "holds no pictures"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, jdsr_command, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text("mine")
    (tmp_path / "empty").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    before = contents(tmp_path)
    status, messages = jdsr_command("init", *arguments)
    assert status == 1
    assert message in messages
    assert contents(tmp_path) == before


def test_a_failure_half_way_leaves_only_the_users_files(tmp_path, jdsr_command, monkeypatch):
    def fill_disk(*_):
        raise OSError("No space left on device")

    (tmp_path / "notes.txt").touch()
    monkeypatch.setattr(init, "use_profile", fill_disk)
    assert jdsr_command("init", tmp_path)[0] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.skipif(sys.platform == "win32", reason="assumes the layout of a POSIX environment")
def test_an_installed_wheel_makes_the_same_project_and_applies_its_models(tmp_path, jdsr_command, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    # The libraries are borrowed. The checkout is not, since .pth files in a borrowed folder are not read.
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), packages, "zip")
    write_chart(tmp_path / "chart.dng", (24, 32))
    code = """if True:
        import jdsr
        from jdsr.cli.main import main
        assert main(["init", "installed"]) == 0
        assert main(["develop", "chart.dng", "-o", "chart.png"]) == 0
        assert main(["upscale", "chart.png", "-o", "big.png"]) == 0
        print(jdsr.__file__)"""
    assert str(packages) in run(python, "-c", code, cwd=tmp_path)
    assert Image.open(tmp_path / "big.png").size == (256, 192)
    assert jdsr_command("init", tmp_path / "checked out")[0] == 0
    assert contents(tmp_path / "installed") == contents(tmp_path / "checked out")
