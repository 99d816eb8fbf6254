import contextlib
import importlib.util
import json

import pytest

import stages.results
from jdsr.base.layout import evaluate_folder
from jdsr.evaluation import contender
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


@pytest.fixture(scope="session")
def reproduction(tmp_path_factory):
    if not importlib.util.find_spec("demosaicnet"):
        pytest.skip("install the demosaicnet extra")
    folder = tmp_path_factory.mktemp("reproduction")
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(contender, "TIMED_SIDE", 24)
        patch.setattr("jdsr.evaluation.evaluate.PROBED_SIDE", 24)
        write_reproduction(folder, side=24)
    return folder


def write_reproduction(folder, side):
    """A profile with every table, its networks untrained. No experiment's name says what it is."""
    x4_sets = {"Set5": 5, "Set14": 6, "BSD100": 7, "Urban100": 2}
    bayer, luma = JOINT | {"shrink": "progressive"}, {"protocol": "luma"}
    datasets = {
        "trials": (X4, {"Set5": 5}),
        "x4": (X4, x4_sets),
        "bayer": (bayer, {"Kodak24": 5, "large": 2}),
        "cygm": (bayer | {"cfa": "CYGM"}, {"Kodak24": 5}),
        "xtrans": (bayer | {"cfa": "XTRANS"}, {"Kodak24": 5, "McMaster": 6}),
        "sharp": (X4 | {"scale": 2}, {}),
        "soft": (X4 | {"scale": 2, "shrink": "progressive"}, {}),
    }
    experiments = {  # dataset, evaluate, network, seed
        **{f"a_{seed}": ("trials", luma, {"name": "lpcn"}, seed) for seed in range(3)},
        **{f"b_{seed}": ("trials", luma, {"name": "lpcn", "pooling": 1}, seed) for seed in range(3)},
        "c": ("x4", luma, {"name": "srcnn"}, 0),
        "d": ("x4", luma, {"name": "espcn", "skip": True}, 0),
        "e": ("x4", luma, {"name": "fsrcnn", "width": 8}, 0),
        "f": ("x4", luma, {"name": "lpcn"}, 7),
        "g": ("x4", luma, {"name": "lpcn", "plus": True}, 0),
        "h": ("sharp", luma, {"name": "srcnn", "kernels": [9, 5, 5]}, 0),
        "i": ("soft", luma, {"name": "srcnn", "kernels": [9, 5, 5]}, 1),
        "j": ("bayer", {"demosaicers": ["demosaicnet"], "compare_with": ["h", "i"]}, {"name": "joint", "width": 8}, 0),
        "k": ("cygm", {}, {"name": "joint", "width": 8, "blocks": 1}, 0),
        "l": ("xtrans", {}, {"name": "joint", "width": 36, "blocks": 1}, 0),
    }
    for name, (task, sets) in datasets.items():
        write_dataset(name, task, {each: photographs(count, side) for each, count in ({"valid": 1} | sets).items()})
    params = write_params(folder, {name: entry[:2] for name, entry in experiments.items()})
    params.values["active"]["experiments"]["g"]["train"] = {"start_from": "f"}
    for name, (dataset, _, network, seed) in experiments.items():
        del params.values["active"]["experiments"][name]["network"]
        outcome = {"start_from": "f"} if name == "g" else {"classical": 31} if name == "e" else {}
        write_training(name, datasets[dataset][0], seed=seed, network=network, **outcome)
        stages.results.run_evaluate(params, name)
        # As if these were the real sets, which are too large for a test.
        path = evaluate_folder(name) / "scores.json"
        scores = json.loads(path.read_text())
        for set_name in scores["sets"].keys() & x4_sets.keys():
            scores["sets"][set_name]["benchmark"] = set_name
        path.write_text(json.dumps(scores))
    stages.results.run_report(params)
