import json
import os

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from jdsr.cli.main import main
from jdsr.files.picture import Picture
from jdsr.files.write import write_picture
from jdsr.project.evaluations import evaluate_experiment
from tests.evaluation.project import JOINT, X4, photographs, write_dataset, write_params, write_training
from tests.files import spaces

WEIGHTS = "results/net/train/weights.safetensors"
PICTURES = photographs(3, side=50)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pixels in PICTURES.items():
        write_picture(tmp_path / f"truth/{name}.png", Picture(pixels))
        write_picture(tmp_path / f"out/{name}.tif", Picture(pixels // 8 * 8))


@pytest.fixture
def score(capsys):
    def run(*options):
        assert main(["score", "--truth", "truth", "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def refusal(*options):
    with pytest.raises(SystemExit) as stop:
        main(["score", "--truth", "truth", *options])
    return str(stop.value)


@pytest.mark.parametrize("shave", [0, 6])
def test_another_tools_files_are_scored_in_any_format(score, shave):
    inner = [pixels[shave : 50 - shave, shave : 66 - shave] for pixels in PICTURES.values()]
    result = score("--outputs", "out", "--shave", str(shave))
    assert result["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(p, p // 8 * 8) for p in inner]))
    assert 0.8 < result["ssim"] < 1
    assert (result["protocol"], result["shave"], len(result["pictures"])) == ("rgb", shave, 3)


def test_a_name_that_is_not_utf_8_is_printed(tmp_path, capsys):
    try:
        for folder in ("truth", "out"):
            write_picture(tmp_path / folder / os.fsdecode(b"\xe9t\xe9.png"), Picture(next(iter(PICTURES.values()))))
    except OSError:
        pytest.skip("this file system allows only UTF-8 names")
    assert main(["score", "--truth", "truth", "--outputs", "out"]) == 0
    assert r"\xe9t\xe9.png" in capsys.readouterr().out


def test_results_may_be_deeper_cropped_to_a_multiple_and_renamed(score, tmp_path):
    for name, pixels in PICTURES.items():
        write_picture(tmp_path / f"deep/{name}_x4.png", Picture(pixels[:48, :64].astype(np.uint16) * 257))
    result = score("--outputs", "deep", "--suffix", "_x4")
    assert (result["psnr"], result["ssim"], result["ciede2000"]) == (100, 1, 0)
    assert "3 of the pictures" in refusal("--outputs", "deep", "--suffix", "_x4", "--multiple", "1")


def test_every_missing_wrong_or_damaged_picture_is_named(tmp_path, capsys):
    (tmp_path / "out/p0.tif").unlink()
    Image.fromarray(PICTURES["p1"][:-1]).save("out/p1.tif")
    (tmp_path / "truth/p2.png").write_bytes((tmp_path / "truth/p2.png").read_bytes()[:200])
    message = refusal("--outputs", "out")
    assert "p0.png: missing" in message
    assert "p1.tif: 66x49, but its ground truth is 66x50" in message
    assert "p2.png: damaged" in message
    assert not capsys.readouterr().out


def test_one_result_never_serves_two_pictures_nor_two_results_one(tmp_path):
    Image.fromarray(PICTURES["p0"]).save("truth/p0.bmp")
    Image.fromarray(PICTURES["p1"]).save("out/p1.png")
    message = refusal("--outputs", "out")
    assert "add out/p0.bmp.png" in message and "p1.png: has 2 results" in message


@pytest.mark.parametrize(
    ("task", "protocol"), [(X4, "luma"), (JOINT | {"noise": {"shot": [1e-3, 1e-2], "read": [1e-3, 1e-2]}}, "rgb")]
)
def test_a_model_scores_as_it_does_in_the_pipeline(score, tmp_path, task, protocol):
    write_dataset("d", task, {"mine": PICTURES})
    write_training("net", task)
    scored = evaluate_experiment(write_params(tmp_path, {"net": ("d", {"protocol": protocol})}), "net").sets["mine"]
    result = score("--model", WEIGHTS, "--protocol", protocol)
    assert {metric: result[metric] for metric in ("psnr", "ssim", "ciede2000")} == scored.methods["model"].means
    assert result["fingerprint"] == scored.fingerprint


def test_a_demosaicer_goes_before_any_model(score, capsys):
    write_training("net", {"scale": 2, "channels": "luma"})
    clean, malvar, bilinear = (
        score("--model", WEIGHTS, *options) for options in ([], ["--demosaic", "malvar"], ["--demosaic", "bilinear"])
    )
    assert clean["psnr"] > malvar["psnr"] > bilinear["psnr"]
    options = ["--demosaic", "bilinear", "--cfa", "xtrans", "--shrink", "progressive", "--self-ensemble"]
    main(["score", "--truth", "truth", "--model", WEIGHTS, *options])
    assert "x2 from XTRANS mosaics, progressive steps of 1.25; bilinear first; self-ens" in capsys.readouterr().out
    assert "Bayer mosaics only" in refusal("--model", WEIGHTS, "--demosaic", "malvar", "--cfa", "xtrans")
    assert "give a x1 model" in refusal("--model", WEIGHTS, "--demosaic", WEIGHTS)


def test_no_memory_names_the_picture(monkeypatch):
    monkeypatch.setattr("jdsr.evaluation.protocol.ssim", lambda *_: np.empty(2**60, np.uint8))
    assert "truth/p1.png: out of memory" in refusal("--outputs", "out")
    monkeypatch.setattr("jdsr.inference.restorer.assemble", lambda *_: torch.empty(2**58))
    assert "truth/p1.png: out of memory" in refusal("--model", "x4")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --model or --outputs"),
        (["--model", "x4", "--outputs", "out"], "either --model or --outputs"),
        (["--outputs", "nowhere"], "nowhere: no such folder"),
        (["--outputs", "out", "--self-ensemble"], "--self-ensemble has no meaning"),
        (["--outputs", "out", "--shave", "-1"], "0 or more"),
        (["--outputs", "out", "--shave", "30"], "too small to score"),
        (["--outputs", "out", "--multiple", "0"], "1 or more"),
        (["--model", "nothing"], "no such model"),
    ],
)
def test_bad_options_get_a_short_message(options, message):
    assert message in refusal(*options)


def test_equal_pictures_in_other_colour_spaces_score_as_equal(tmp_path, score):
    spaces.write_all(tmp_path / "theirs")
    for name in spaces.WRITERS:
        write_picture(tmp_path / f"plain/{name}.png", Picture(spaces.LOOK))
        (tmp_path / "theirs" / name).rename(tmp_path / "theirs" / f"{name}.{name.split('.')[1]}")
    for truth, outputs in (("plain", "theirs"), ("theirs", "plain")):
        result = score("--truth", truth, "--outputs", outputs)
        assert min(row["psnr"] for row in result["pictures"].values()) > 45
        assert "and 7 more: converted to sRGB" in result["notes"][0]


def test_grey_in_a_colour_file_and_further_frames_are_noted(score):
    grey = Image.fromarray(next(iter(PICTURES.values()))).convert("L").convert("RGB")
    grey.save("truth/odd.png")
    grey.save("out/odd.tif", save_all=True, append_images=[grey])
    flattered, frames = score("--outputs", "out", "--protocol", "luma")["notes"]
    assert "grey but stored as colour" in flattered and "odd.tif: holds several frames" in frames
