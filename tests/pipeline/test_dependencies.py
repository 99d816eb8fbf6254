"""The import graph is the invalidation graph: dvc.yaml must say so."""

import pytest
from ruamel.yaml import YAML

from jdsr.base.code import source_files
from tests.helpers import ROOT

STAGES = {name: stage.get("do", stage) for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()}
NETWORKS = [file for file in (ROOT / "jdsr/models").glob("*.py") if "\nNETWORK = " in file.read_text()]
LAYERS = [
    "imaging",
    "models",
    "datasets",
    "cluster",
    "training",
    "inference",
    "evaluation",
    "report",
    "tracking",
    "cli",
]


def code_under(paths):
    files = {file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))}
    return {file for file in files if file.suffix == ".py" and file.name != "__init__.py"}


def named(files):
    return sorted(file.relative_to(ROOT).as_posix() for file in files)


@pytest.mark.parametrize("name", [name for name, stage in STAGES.items() if not stage.get("always_changed")])
def test_a_stage_depends_on_exactly_the_code_that_it_imports(name):
    deps = STAGES[name]["deps"]
    declared = code_under(ROOT / dep for dep in deps if dep.split("/")[0] in ("jdsr", "stages"))
    imported = source_files(ROOT / f"stages/{name}.py")
    if "${item.network.file}" in deps:
        # Each experiment depends on its own network's file, and all of them on what networks share.
        for network in NETWORKS:
            imported |= source_files(network) - {network}
    assert not named(imported - declared), f"add these to the deps of {name}"
    assert not named(declared - imported), f"remove these from the deps of {name}"


def test_only_stages_that_watch_the_outside_always_run():
    always = {name for name, stage in STAGES.items() if stage.get("always_changed")}
    assert always == {"check", "select", "start", "register", "publish"}


def test_no_stage_tracks_the_runtime_section():
    assert all(key.startswith("active") for stage in STAGES.values() for key in stage.get("params", []))


def test_training_depends_on_no_scoring_reporting_or_registering_code():
    imported = named(source_files(ROOT / "stages/train.py"))
    assert not [file for file in imported if file.split("/")[1] in ("inference", "evaluation", "report", "cli")]
    assert "jdsr/registry/register.py" not in imported


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_before_it(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    imported = source_files(*(ROOT / "jdsr" / layer).rglob("*.py"))
    assert not named(file for file in imported if file.relative_to(ROOT).parts[1] in later)


def test_package_files_are_empty_so_that_no_stage_needs_them():
    assert not named(
        file for file in [*ROOT.glob("jdsr/*/**/__init__.py"), ROOT / "stages/__init__.py"] if file.read_text()
    )
    assert not (ROOT / "mlflow/__init__.py").exists(), "it would hide the MLflow library"
