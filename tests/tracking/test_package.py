import os
import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch

from jdsr.base.layout import train_folder
from jdsr.inference.restorer import Restorer
from jdsr.models.weights import load_weights, save_weights
from jdsr.registry.package import write_package
from jdsr.tracking.store import import_mlflow
from jdsr.training.record import WEIGHTS
from tests.helpers import random_network
from tests.tracking.project import BEST, NAME, SHARPENER, add_version, jdsr, mlflow_client, python

FRESH_PROCESS = """
import sys
import mlflow, numpy

try:
    import jdsr.task
    sys.exit("jdsr is within reach")
except ImportError:
    pass
model = mlflow.pyfunc.load_model(sys.argv[1])
assert model.predict(model.input_example).shape[:2] == (1, 3)
numpy.savez("restored", **{name: model.predict(observed) for name, observed in numpy.load("observed.npz").items()})
"""


def expected(network, observed):
    return Restorer(network, torch.device("cpu"))(torch.from_numpy(observed)).clamp(0, 1).numpy()


def test_a_users_own_network_predicts_without_the_checkout_or_its_files(project, tmp_path):
    # Three files: one is imported by name, and that one imports the third relatively.
    Path("parts").mkdir()
    Path("parts/blur.py").write_text("from torch.nn.functional import avg_pool2d\n")
    Path("parts/blocks.py").write_text("from jdsr.imaging import metrics\nfrom .blur import avg_pool2d\n")
    Path("sharpener.py").write_text("from parts import blocks\n" + SHARPENER.replace("functional.avg", "blocks.avg"))
    add_version(BEST)
    jdsr("promote", NAME)
    network = load_weights(train_folder(NAME) / WEIGHTS, "sharpener.py")
    Path("sharpener.py").unlink()
    shutil.rmtree("parts")
    random = np.random.default_rng(0)
    pictures = {str(shape): random.random(shape, np.float32) for shape in [(1, 3, 1, 1), (2, 3, 33, 7), (1, 3, 9, 801)]}
    np.savez(tmp_path / "observed", **pictures)
    # -S leaves out the path file through which an editable jdsr is found.
    libraries = {"PYTHONPATH": sysconfig.get_path("purelib"), "MLFLOW_TRACKING_URI": mlflow_client().tracking_uri}
    python("-S", "-c", FRESH_PROCESS, f"models:/{NAME}@champion", cwd=tmp_path, env=os.environ | libraries)
    for name, restored in np.load(tmp_path / "restored.npz").items():
        np.testing.assert_allclose(restored, expected(network, pictures[name]), atol=1e-4)


def test_a_wide_network_takes_the_fast_path_without_the_checkout(tmp_path):
    network = random_network("compact", {"scale": 2, "cfa": "RGGB"}, width=64, blocks=1)
    save_weights(tmp_path / WEIGHTS, network, "jdsr/models/compact.py")
    (tmp_path / "scratch").mkdir()
    model = write_package(tmp_path / "scratch", tmp_path / WEIGHTS, "jdsr/models/compact.py")
    observed = np.random.default_rng(0).random((1, 1, 300, 300), np.float32)
    np.savez(tmp_path / "observed", large=observed)
    libraries = {"PYTHONPATH": sysconfig.get_path("purelib"), "OMP_NUM_THREADS": "2"}
    libraries["NUMBA_CACHE_DIR"] = str(tmp_path / "compiled")
    python("-S", "-c", FRESH_PROCESS, str(model), cwd=tmp_path, env=os.environ | libraries)
    assert list((tmp_path / "compiled").rglob("*.nbc")), "Numba compiled nothing"
    np.testing.assert_allclose(np.load(tmp_path / "restored.npz")["large"], expected(network, observed), atol=1e-4)


def test_each_model_runs_the_code_that_it_came_with(tmp_path):
    network = random_network("joint", {"scale": 2, "cfa": "RGGB"}, width=8, blocks=1, skip=True)
    save_weights(tmp_path / WEIGHTS, network, "jdsr/models/joint.py")
    (tmp_path / "scratch").mkdir()
    first = write_package(tmp_path / "scratch", tmp_path / WEIGHTS, "jdsr/models/joint.py")
    second = shutil.copytree(first, tmp_path / "second")
    (restorer,) = second.rglob("restorer.py")
    restorer.write_text(restorer.read_text() + "Restorer.__call__ = lambda self, observed: observed * 0\n")

    ours = {name: module for name, module in sys.modules.items() if name.startswith("jdsr.")}
    models = [import_mlflow().pyfunc.load_model(str(folder)) for folder in (first, second)]
    assert ours == {name: module for name, module in sys.modules.items() if name.startswith("jdsr.")}
    observed = np.random.default_rng(0).random((1, 1, 11, 13), np.float32)
    np.testing.assert_allclose(models[0].predict(observed), expected(network, observed), atol=1e-4)
    assert not models[1].predict(observed).any()
    with pytest.raises(import_mlflow().MlflowException, match="does not match expected shape"):
        models[0].predict(observed.repeat(3, axis=1))
    with pytest.raises(ValueError, match="at least 2x2"):
        models[0].predict(observed[..., :1])
    assert "+" not in (first / "requirements.txt").read_text()
