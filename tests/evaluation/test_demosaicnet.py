import importlib.metadata
import importlib.util
import runpy
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from skimage import data

from jdsr.errors import JdsrError
from jdsr.evaluation.contender import Contender, demosaicer
from jdsr.evaluation.demosaicnet import weights_file
from jdsr.imaging.cfa import BAYER_PHASES
from jdsr.imaging.colour import to_float
from jdsr.imaging.metrics import psnr
from jdsr.inference.restorer import Restorer
from jdsr.models.network import to_tensor
from jdsr.task import Task

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("demosaicnet"), reason="install the demosaicnet extra")
TRUTH = data.astronaut()[80:176, 180:292]


@needs_extra
def test_it_equals_the_authors_code(monkeypatch):
    package = Path(weights_file()).parent.parent
    monkeypatch.setitem(sys.modules, "pkg_resources", SimpleNamespace(resource_filename=lambda _, name: package / name))
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))  # their file is from before torch 1.6
    theirs = runpy.run_path(package / "modules.py")["BayerDemosaick"]().requires_grad_(False)
    sparse = runpy.run_path(package / "mosaic.py")["bayer"](to_tensor(to_float(TRUTH)))
    ours = demosaicer("demosaicnet", Task(scale=2, cfa="GRBG"))(sparse.sum(1, keepdim=True))
    assert torch.allclose(ours[..., 31:-31, 31:-31], theirs(sparse), atol=1e-4)


@needs_extra
@pytest.mark.parametrize("cfa", BAYER_PHASES)
def test_it_beats_malvar_in_every_phase_up_to_the_border(cfa):
    task = Task(scale=1, cfa=cfa)
    mosaic = task.observe(TRUTH, np.random.default_rng())
    learned, malvar = (
        psnr(TRUTH, Contender(demosaicer(name, task))(mosaic), 255) for name in ("demosaicnet", "malvar")
    )
    assert learned > malvar + 2


@needs_extra
def test_tiles_change_nothing():
    task = Task(scale=1, cfa="RGGB")
    network, mosaic = demosaicer("demosaicnet", task), to_tensor(task.observe(TRUTH[:8], np.random.default_rng()))
    assert torch.allclose(Restorer(network, tile=40)(mosaic), Restorer(network)(mosaic), atol=1e-4)


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(
        importlib.metadata, "distribution", lambda _: importlib.metadata.Distribution.from_name("no such")
    )
    with pytest.raises(JdsrError, match="pip install demosaicnet"):
        demosaicer("demosaicnet", Task(scale=2, cfa="RGGB"))
