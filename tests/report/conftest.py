import contextlib

import pytest

import stages.results
from tests.evaluation.project import JOINT, X4, photographs, write_dataset, write_params, write_training

MARKUP = "<img src=x onerror=\"document.title='ran'\"></script>é"


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A finished demonstration: three experiments, 100 test pictures, and markup wherever a user can type."""
    folder = tmp_path_factory.mktemp("report")
    with contextlib.chdir(folder):
        named = {f"{MARKUP}{name}": pixels for name, pixels in photographs(3, side=112).items()}
        write_dataset("mosaics", JOINT, {"valid": photographs(1), MARKUP: named}, notes=[MARKUP])
        write_dataset("x4", X4, {"valid": photographs(2), "Set5": photographs(100, side=24)})
        experiments = {
            "joint": ("mosaics", {}),
            "first": ("x4", {"protocol": "luma"}),
            "second": ("x4", {"protocol": "luma", "compare_with": "results/first/train/weights.safetensors"}),
        }
        params = write_params(folder, experiments, demonstration=True)
        params.values["active"]["name"] = MARKUP
        for seed, (name, task) in enumerate(zip(experiments, (JOINT, X4, X4), strict=True)):
            write_training(name, task, steps=5000, seed=seed)
            stages.results.run_evaluate(params, name)
        stages.results.run_report(params)
    return folder
