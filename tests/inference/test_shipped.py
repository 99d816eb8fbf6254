"""The shipped weights, held to what docs/models.md says of them."""

import json
import re
from argparse import Namespace

import numpy as np
import pytest
from PIL import Image

import jdsr
from benchmarks import photos, raws
from jdsr.cli.main import main
from jdsr.evaluation.protocol import Protocol
from jdsr.project.resolve import resolve_model, shipped_names, weights_path
from tests.helpers import ROOT, shipped_experiment


def stated(row, page="docs/models.md"):
    """The numbers in the table row that starts with these words."""
    (line,) = [line for line in (ROOT / page).read_text().splitlines() if line.startswith(f"| {row} |")]
    return [float(number) for number in re.findall(r"\d+\.\d+", line)]


def test_they_are_small_and_cheap():
    most = {"x4": 0.9e6, "joint": 0.25e6, "lpcn": 1.3e6, "photo": 1.3e6, "photo_x2": 0.9e6}
    most |= {"camera": 0.4e6, "camera_xtrans": 0.5e6}
    assert shipped_names() == sorted(most)
    for name, flops in most.items():
        assert weights_path(name).stat().st_size <= 2e6
        assert resolve_model(name).count_flops() <= flops


@pytest.mark.parametrize(
    ("model", "protocol", "sets"), [("x4", "luma", ["Set5", "Set14", "BSD100"]), ("joint", "rgb", ["Kodak24"])]
)
def test_they_reach_their_stated_scores(model, protocol, sets, real_data, capsys):
    scores = []
    for name in sets:
        main(["score", "--truth", str(real_data / "test" / name), "--model", model, "--protocol", protocol, "--json"])
        scores.append(json.loads(capsys.readouterr().out)["psnr"])
    assert scores == pytest.approx(stated(f"**jdsr `{model}`**")[: len(sets)], abs=0.01)


def test_lpcn_has_the_papers_layers_and_passes_its_figures(real_data, capsys):
    assert resolve_model("lpcn").architecture == shipped_experiment("paper", "lpcn")[0].architecture
    scores = []
    for name in ("Set5", "Set14", "BSD100"):
        main(["score", "--truth", str(real_data / "test" / name), "--model", "lpcn", "--protocol", "luma", "--json"])
        scores.append(json.loads(capsys.readouterr().out)["psnr"])
    figures = stated("LPCN-SR, shipped as `lpcn`", "README.md")
    ours, papers = figures[0:6:2], figures[1:6:2]
    assert scores == pytest.approx(ours, abs=0.006) and papers == [31.44, 27.98, 27.14]
    assert all(score > paper for score, paper in zip(scores, papers, strict=True))


@pytest.mark.parametrize(("row", "cfa", "column"), [("Sharp", "RGGB", -3), ("High noise", "XTRANS", -2)])
def test_the_camera_models_reach_their_stated_scores(row, cfa, column, real_data, tmp_path):
    options, files = Namespace(model=None, without_libraw=True), sorted((real_data / "test/Kodak24").glob("*.png"))
    scores = [raws.score(photo, seed, row, cfa, tmp_path, options)["jdsr"] for seed, photo in enumerate(files)]
    assert np.mean(scores) == pytest.approx(stated(row)[column], abs=0.02)


def test_photo_reaches_its_stated_gain_on_sharpened_jpegs(real_data):
    history, protocol, gains = "Lanczos, unsharp mask (radius 1, 60%), JPEG 90", Protocol(protocol="luma"), []
    for truth in map(Image.open, sorted((real_data / "test/Kodak24").glob("*.png"))):
        small = photos.HISTORIES[history](truth, (truth.width // 4, truth.height // 4))
        results = jdsr.upscale(np.array(small)), np.array(small.resize(truth.size, Image.Resampling.LANCZOS))
        ours, lanczos = (protocol.psnr(np.array(truth), result, grey=False) for result in results)
        gains.append(ours - lanczos)
    assert np.mean(gains) == pytest.approx(stated(history)[0], abs=0.02)


def test_camera_keeps_the_greys_of_a_noisy_frame_that_is_lifted(real_data):
    lifted = jdsr.develop(real_data / "faults/dark.dng", exposure=4) / 257
    thirds = [np.median(third, axis=(0, 1)) for third in np.array_split(lifted, 3, axis=1)]
    assert thirds[0].mean() < 12 and np.abs(np.array(thirds[1:]) - [[62], [121]]).max() < 8
