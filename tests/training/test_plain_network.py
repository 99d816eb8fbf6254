"""A plain nn.Module on its way from params.yaml to a served model."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from jdsr.errors import JdsrError
from jdsr.models.build import NetworkSettings
from jdsr.models.weights import load_weights
from jdsr.project.check import check_params
from jdsr.registry.package import write_package
from jdsr.settings import Params
from jdsr.tracking.store import import_mlflow
from jdsr.training.request import complete_network
from tests.helpers import ROOT
from tests.models import stand_ins
from tests.training.project import RESULT, configure, distance, forget, stop_after, train

PLAIN = {"file": "nets.py", "name": "too_bright", "channels": 1}


@pytest.fixture(autouse=True)
def own_file(project):
    shutil.copy(stand_ins.__file__, "nets.py")


def test_it_trains_resumes_and_serves_whole_pictures_without_its_file(tmp_path):
    unbroken = train(network=PLAIN)
    assert unbroken["net.tail.weight"].any()
    forget()
    stop_after(7, network=PLAIN)
    assert distance(train(network=PLAIN), unbroken) == 0

    (tmp_path / "scratch").mkdir()
    Path("nets.py").write_text("import cv2\n" + Path("nets.py").read_text())
    package = write_package(tmp_path / "scratch", RESULT / "weights.safetensors", "nets.py")
    assert "opencv-python-headless==" in (package / "requirements.txt").read_text()
    mosaic = torch.rand(1, 1, 8, 800) * torch.linspace(0, 1, 800)  # wider than a tile, and no two tiles alike
    expected = load_weights(RESULT / "weights.safetensors", "nets.py")(mosaic).clamp(0, 1)
    Path("nets.py").unlink()
    served = import_mlflow().pyfunc.load_model(str(package))
    np.testing.assert_allclose(served.predict(mosaic.numpy()), expected, atol=1e-6)


def test_the_check_finds_one_that_fails_only_in_training():
    configure(network=PLAIN | {"name": "TwoFaced"})
    with pytest.raises(JdsrError, match=r"tiny\.network: nets\.py: it makes a tuple"):
        check_params(Params(), ["active"])


@pytest.mark.parametrize("file", ["theirs.py", "mine.py"])
def test_another_class_takes_only_the_range_from_its_start(file):
    start, asked = NetworkSettings(file="theirs.py", name="A", width=3, value_range=255), {"file": file, "name": "B"}
    assert complete_network(asked, start, "tiny", partly=True).model_dump() == asked | {"value_range": 255}


def test_the_manuals_network_trains_with_the_halo_that_it_declares(capsys):
    (example,) = re.findall(
        r"(?s)```python\n((?:(?!```).)*\(Network\):.*?)```", (ROOT / "docs/architecture.md").read_text()
    )
    Path("plain.py").write_text(example)
    assert train(network={"file": "plain.py", "width": 4}, train={"steps": 2})["layers.0.weight"].shape == (4, 1, 5, 5)
    assert load_weights(RESULT / "weights.safetensors", "plain.py").geometry.halo == 3
    assert "declares" not in capsys.readouterr().err
