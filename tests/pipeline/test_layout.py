"""The rules of the house."""

import pytest
from ruamel.yaml import YAML

from jdsr.base.code import imports
from tests.helpers import ROOT

STAGES = {name: stage.get("do", stage) for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()}
LAYERS = [
    *("base", "imaging", "files", "camera", "models", "datasets", "cluster", "training", "inference"),
    *("evaluation", "report", "tracking", "registry", "project", "selftest", "api", "cli"),
]


def test_every_folder_has_its_place():
    assert {file.parent.name for file in ROOT.glob("jdsr/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_before_it(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    for file in (ROOT / "jdsr" / layer).rglob("*.py"):
        assert not [parts for _, parts in imports(file) if parts[:1] == ["jdsr"] and set(parts[1:2]) & set(later)], file


def test_one_stage_always_runs_since_each_costs_a_rewrite_of_the_lock_file():
    assert [name for name, stage in STAGES.items() if stage.get("always_changed")] == ["check"]


def test_no_stage_tracks_the_runtime_section():
    assert all(key.startswith("active") for stage in STAGES.values() for key in stage.get("params", []))


def test_package_files_are_empty_so_that_an_import_brings_only_what_it_names():
    assert not [file for file in [*ROOT.glob("jdsr/*/**/__init__.py"), ROOT / "stages/__init__.py"] if file.read_text()]
    assert not (ROOT / "mlflow/__init__.py").exists(), "it would hide the MLflow library"
