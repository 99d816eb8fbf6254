"""The shipped weights, held to what docs/models.md says of them."""

import json
import re

import numpy as np
import pytest
import rawpy

import jdsr
from jdsr.cli.main import main
from jdsr.evaluation.protocol import Protocol
from jdsr.files.read import find_pictures, read_picture
from jdsr.imaging.colour import linear_to_srgb, srgb_to_linear, to_float, to_uint8
from jdsr.imaging.resize import resize
from jdsr.project.resolve import resolve_model, shipped_names, weights_path
from jdsr.task import Task
from tests.helpers import ROOT, shipped_experiment
from tests.imaging.dng import camera_light, expose, write_dng

# Shot variance and read deviation, where white is 1.
NOISE = {"low": (5e-5, 3e-4), "middle": (5e-4, 2e-3), "high": (3e-3, 6e-3)}


def stated(row, page="docs/models.md"):
    """The numbers in the table row that starts with these words."""
    (line,) = [line for line in (ROOT / page).read_text().splitlines() if line.startswith(f"| {row} |")]
    return [float(number) for number in re.findall(r"\d+\.\d+", line)]


def test_they_are_small_and_cheap():
    assert shipped_names() == ["camera", "joint", "lpcn", "x4"]
    for name, flops in {"x4": 0.9e6, "joint": 0.25e6, "camera": 0.25e6, "lpcn": 1.3e6}.items():
        assert weights_path(name).stat().st_size <= 4e6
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


@pytest.mark.parametrize("iso", NOISE)
def test_the_camera_model_beats_libraw_on_noisy_raws(iso, real_data, tmp_path):
    (shot, read), random, scores = NOISE[iso], np.random.default_rng(0), []
    for path in find_pictures(real_data / "test/Kodak24")[::4]:
        truth = read_picture(path).pixels
        light = camera_light(srgb_to_linear(to_float(Task(scale=2, blur=0.5).make_small(truth, 2))))
        noisy = light + np.sqrt(shot * light + read**2) * random.standard_normal(light.shape)
        dng = write_dng(tmp_path / "noisy.dng", expose(noisy, black=(1000,)), black=(1000,))
        results = [to_float(jdsr.develop(dng)), *(libraw(dng, method, truth.shape) for method in ("AHD", "DHT"))]
        scores.append([Protocol().psnr(truth, to_uint8(result), grey=False) for result in results])
    ours, *theirs = means = np.mean(scores, axis=0).tolist()
    assert ours > max(theirs)
    assert means == pytest.approx(stated(f"{iso.title()} ISO")[-3:], abs=0.02)


def libraw(dng, method, shape):
    """Developed to linear light and put under the exact sRGB curve, then enlarged by bicubic."""
    neutral = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (1, 1)}
    with rawpy.imread(str(dng)) as raw:
        linear = raw.postprocess(demosaic_algorithm=rawpy.DemosaicAlgorithm[method], output_bps=16, **neutral)
    return resize(linear_to_srgb(to_float(linear)), *shape[:2])
