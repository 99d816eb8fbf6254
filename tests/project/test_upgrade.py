"""`jdsr upgrade`, on projects of 0.2.0 and of this version, without training."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.project import upgrade
from jdsr.project.init import MANIFESTS, create_project, project_files
from jdsr.project.upgrade import upgrade_project
from tests.helpers import released_project

USERS = ("params.yaml", ".dvc/config", "README.md")


def python(folder, *arguments):
    """With the folder's own copy of the package, as the stages run."""
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def contents(folder, leave_out=()):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    wanted = (name for name in files if name not in leave_out and not {".git", "__pycache__"} & set(name.split("/")))
    return {name: files[name].read_bytes() for name in wanted}


def append(path, text="# mine\n"):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(text)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    create_project(folder := tmp_path_factory.mktemp("fresh"))
    return folder


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return released_project(tmp_path_factory.mktemp("released"))


@pytest.fixture
def old(released, tmp_path):
    return shutil.copytree(released, tmp_path / "old")


def test_a_project_of_0_2_0_becomes_a_new_one_with_its_own_settings(old, fresh):
    append(old / ".dvc/config", "['remote \"team\"']\n    url = /mnt/team\n")
    stages = old / "dvc.yaml"
    stages.write_bytes(stages.read_bytes().replace(b"\n", b"\r\n"))  # as git checks it out on Windows
    before = contents(old)
    done = upgrade_project(old)
    assert not (done.to_merge or done.stranded or done.still_imported)
    assert contents(old) == contents(fresh) | {name: before[name] for name in USERS}
    again = upgrade_project(old)
    assert again.written == again.removed == []


def test_copying_by_hand_works_and_an_upgrade_then_tidies_up(old, fresh):
    for name in ("jdsr", "stages"):
        shutil.copytree(fresh / name, old / name, dirs_exist_ok=True)
    for name in ("dvc.yaml", "pyproject.toml"):
        shutil.copy(fresh / name, old)
    # No file that was left behind may hide one of the new modules.
    modules = [".".join(name.with_suffix("").parts) for name in project_files() if name.suffix == ".py"]
    code = "import importlib.util as u, sys; print(*(u.find_spec(name).origin for name in sys.argv[1:]), sep='\\n')"
    found = python(old, "-c", code, *modules).stdout.splitlines()
    assert found == [str(old.joinpath(*name.split(".")).with_suffix(".py")) for name in modules]
    assert Path("jdsr/atomic.py") in upgrade_project(old).removed
    assert contents(old, USERS) == contents(fresh, USERS)


def test_edits_and_own_files_are_kept_and_listed(old, fresh, capsys):
    edited = ["dvc.yaml", "jdsr/atomic.py", "jdsr/mine.py", "jdsr/base/probe.py", "jdsr/models/__init__.py"]
    for name in edited:
        append(old / name)
    append(old / "nets/mine.py", "from jdsr.layout import train_folder\n")
    before = contents(old)
    assert main(["upgrade", str(old)]) == 0
    said, after = capsys.readouterr().out, contents(old)
    assert all(after[name] == before[name] for name in [*edited, "nets/mine.py"])
    assert {name for name in after if ".new" in name} == {"dvc.yaml.new", "jdsr/base/probe.py.new"}
    assert after["dvc.yaml.new"] == contents(fresh)["dvc.yaml"]
    assert "dvc.yaml (new: dvc.yaml.new)" in said
    assert "jdsr/atomic.py (its code is now in jdsr/base/atomic.py)" in said
    assert "jdsr/layout.py (for nets/mine.py)" in said
    assert python(old, "-c", "import nets.mine").returncode == 0

    # What is left to do is listed until it is done.
    assert set(upgrade_project(old).to_merge) == {Path("dvc.yaml"), Path("jdsr/base/probe.py")}
    append(old / "dvc.yaml.new")
    (old / "dvc.yaml.new").replace(old / "dvc.yaml")
    append(old / "jdsr/base/probe.py.new", "# half merged\n")
    (old / "nets/mine.py").write_text("from jdsr.base.layout import train_folder\n")
    assert upgrade_project(old).removed == [Path("jdsr/layout.py")]
    assert not (old / "dvc.yaml.new").exists()
    assert (old / "jdsr/base/probe.py.new").read_text().endswith("# half merged\n")


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Makes the installed jdsr one in which api.py has changed and task.py is gone."""

    def install(text):
        (tmp_path / "api.py").write_text(text)
        files = project_files() | {Path("jdsr/errors.py"): tmp_path / "api.py"}
        del files[Path("jdsr/task.py")]
        monkeypatch.setattr(upgrade, "project_files", lambda: files)

    return install


def test_a_project_of_this_version_has_its_manifest_in_git_and_upgrades_by_it(fresh, tmp_path, next_release):
    project = shutil.copytree(fresh, tmp_path / "project")
    subprocess.run(["git", "add", "."], cwd=project, check=True)
    tracked = subprocess.run(["git", "ls-files", MANIFESTS], cwd=project, capture_output=True, text=True).stdout
    assert len(tracked.split()) == 2
    next_release("# next\n")
    done = upgrade_project(project)
    assert (done.written, done.removed, done.to_merge) == ([Path("jdsr/errors.py")], [Path("jdsr/task.py")], {})


def test_an_interrupted_upgrade_is_finished_even_by_a_later_version(old, next_release, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    append(old / "dvc.yaml")
    next_release("# next\n")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(upgrade, "_remove", interrupt)
        upgrade_project(old)
    next_release("# later\n")
    assert list(upgrade_project(old).to_merge) == [Path("dvc.yaml")]
    assert (old / "jdsr/errors.py").read_text() == "# later\n"
    assert not (old / "jdsr/atomic.py").exists()


def test_a_failed_write_replaces_nothing(old, monkeypatch):
    def copy_some(source, target, copy=shutil.copyfile):
        if source.name == "dvc.yaml":
            raise OSError("No space left on device")
        copy(source, target)

    before = contents(old)
    monkeypatch.setattr(shutil, "copyfile", copy_some)
    with pytest.raises(OSError, match="No space"):
        upgrade_project(old)
    assert {name: content for name, content in contents(old).items() if "manifests" not in name} == before


def test_refusals_change_nothing(fresh, tmp_path):
    with pytest.raises(JdsrError, match="not a jdsr project"):
        upgrade_project(tmp_path)
    project = shutil.copytree(fresh, tmp_path / "project")
    (project / MANIFESTS / "10.0.0-0.json").write_text(json.dumps({"format": 1, "version": "10.0.0", "files": {}}))
    before = contents(project)
    with pytest.raises(JdsrError, match=r"has jdsr 10\.0\.0"):
        upgrade_project(project)
    assert "a project's own copy" in python(project, "-m", "jdsr", "upgrade").stderr
    assert contents(project) == before
    (project / "pyproject.toml").write_bytes(b'[project]\nname = "jdsr"\nversion = "0.1.0"\n')
    with pytest.raises(JdsrError, match=r"jdsr 0\.1 made it"):
        upgrade_project(project)
