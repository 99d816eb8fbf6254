import io
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import center_of_mass, gaussian_filter

from jdsr.errors import JdsrError
from jdsr.imaging.chain import Chain, Degradations, check_degradations, cut
from jdsr.imaging.colour import linear_to_srgb, srgb_to_linear, to_float, to_uint8
from jdsr.settings import parse
from tests.datasets.helpers import scene

TRUTH = to_float(scene(0))


def run(*steps, truth=TRUTH, scale=1, seed=0):
    return Chain(parse(Degradations, steps, "steps"), scale, "steps")(truth, truth, np.random.default_rng(seed))


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("kernel", ["bicubic", "lanczos", "area", "bilinear", "aliased"])
def test_kernels_are_those_of_pillow_and_opencv(kernel, scale):
    truth, size = TRUTH[:, :120], (120 // scale, 96 // scale)
    given, target = run({"name": "shrink", "kernel": kernel}, truth=truth, scale=scale)
    if kernel == "aliased":
        expected = cv2.resize(truth, size)[..., 1]
    else:
        expected = Image.fromarray(truth[..., 1]).resize(size, Image.Resampling[kernel.upper().replace("AREA", "BOX")])
    assert np.abs(given[..., 1] - expected)[3:-3, 3:-3].max() < 1e-5 and np.array_equal(target, truth)


def test_the_lens_blurs_light_and_sharpening_works_on_srgb():
    expected = linear_to_srgb(gaussian_filter(srgb_to_linear(TRUTH), (1.5, 1.5, 0)))
    assert np.abs(run({"name": "lens_blur", "sigma": 1.5})[0] - expected).max() < 1e-4
    expected = (TRUTH + 0.6 * (TRUTH - gaussian_filter(TRUTH, (1, 1, 0)))).clip(0, 1)
    assert np.abs(run({"name": "sharpen", "amount": 0.6})[0] - expected).max() < 1e-4


def test_fringes_move_red_and_blue_along_one_line():
    spot = np.pad(np.full((3, 3, 3), 0.4, np.float32), ((9, 9), (9, 9), (0, 0))) + 0.3
    moved = srgb_to_linear(run({"name": "fringes", "red": 1.4, "blue": -0.7}, truth=spot)[0])
    red, green, blue = (np.subtract(center_of_mass(moved[..., c] - moved[0, 0, c]), 10) for c in range(3))
    assert np.hypot(*red) == pytest.approx(1.4, abs=0.01)
    assert blue == pytest.approx(-red / 2, abs=0.01) and green == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("first", [[], [{"name": "lens_blur", "sigma": 0}]])
def test_colours_and_exposure_change_the_target_as_they_do_the_input(first):
    given, target = run(*first, "camera_colours", {"name": "exposure", "stops": [-3, -1]}, "shrink")
    assert np.abs(given - target).max() < 1e-5
    assert 1 / 8 < srgb_to_linear(target).mean() / srgb_to_linear(TRUTH).mean() < 1 / 2
    grey = np.full((4, 4, 3), 0.5, np.float32)
    assert run("camera_colours", truth=grey)[1] == pytest.approx(grey, abs=1e-5)
    assert np.ptp(run("camera_colours")[1], axis=2).mean() < 0.8 * np.ptp(TRUTH, axis=2).mean()


def test_noise_has_the_strength_asked_for():
    flat = np.full((200, 200, 3), linear_to_srgb(np.array(0.2)), np.float32)
    noisy = run({"name": "sensor_noise", "shot": 1e-3, "read": 0.01, "white_balance": 2}, truth=flat)[0]
    assert srgb_to_linear(noisy).var(axis=(0, 1)) == pytest.approx([8e-4, 3e-4, 8e-4], rel=0.03)
    noisy = run({"name": "gaussian_noise", "sigma": 0.02, "grey": True}, truth=flat)[0]
    assert noisy.std() == pytest.approx(0.02, rel=0.03) and not np.ptp(noisy, axis=2).any()


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ({"name": "jpeg", "quality": 40}, {}),
        ({"name": "jpeg", "quality": 90, "chroma": 444}, {"subsampling": 0}),
        ({"name": "webp", "quality": 60}, {}),
    ],
)
def test_compression_does_the_harm_that_a_saved_file_has(step, options):
    Image.fromarray(to_uint8(TRUTH)).save(file := io.BytesIO(), step["name"], quality=step["quality"], **options)
    harm = np.abs(to_float(np.asarray(Image.open(file))) - TRUTH).mean()
    assert np.abs(run(step)[0] - TRUTH).mean() == pytest.approx(harm, rel=0.1)


def test_ranges_and_probabilities_are_drawn():
    step, white = {"name": "exposure", "stops": [-2, -1], "probability": 0.3}, np.ones((1, 1, 3), np.float32)
    chain, random = Chain(parse(Degradations, [step], ""), 1, ""), np.random.default_rng(0)
    stops = np.log2([srgb_to_linear(chain(white, white, random)[0]).mean() for _ in range(1000)])
    drawn = stops[stops < -0.01]
    assert len(drawn) == pytest.approx(300, abs=40) and (drawn.min(), drawn.max()) == pytest.approx((-2, -1), abs=0.03)


def test_a_margin_is_mirrored_at_the_edge():
    padded = np.pad(TRUTH, ((6, 6), (6, 6), (0, 0)), "symmetric")
    for top, left in [(0, 3), (40, 40), (75, 108)]:
        assert np.array_equal(cut(TRUTH, top, left, 20, 20, 6), padded[top : top + 32, left : left + 32])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("jpg", "steps.0: jdsr has no 'jpg'; did you mean 'jpeg'"),
        ("jpeg", "steps.0.quality: missing"),
        ({"name": "jpeg", "quality": [90, 50]}, r"must be a number or \[least, most\]"),
        ({"name": "jpeg", "quality": 0}, "must lie between 1 and 100"),
        ({"name": "shrink", "kernel": ["area", "nearest"]}, "steps.0.kernel.1: must be 'bicubic'"),
        ({"name": "shrink", "probability": 0.5}, "every sample is shrunk once"),
    ],
)
def test_bad_settings_are_named(step, message):
    with pytest.raises(JdsrError, match=message):
        run(step)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pixels.nothing", r"mine.py, line 3: AttributeError"),
        ("pixels + np.ones(5)", "mine.py: harm raised ValueError"),
        ("pixels[::2, ::2]", r"mine.py: harm returned float32 of shape \(24, 32, 3\).*shrinks: true"),
        ("None", "mine.py: harm returned NoneType"),
        ("pixels * np.nan", "mine.py: harm returned NaN"),
        ("pixels * np.random.rand()", "mine.py: harm gave two results for one seed"),
    ],
)
def test_the_check_finds_a_faulty_function_however_rare(body, message, tmp_path):
    (file := tmp_path / "mine.py").write_text(f"import numpy as np\ndef harm(pixels, random):\n    return {body}\n")
    steps = parse(Degradations, [{"file": str(file), "name": "harm", "probability": 0.001}], "steps")
    with pytest.raises(JdsrError, match=message):
        check_degradations(steps, [2], "steps")


def test_a_users_step_may_work_in_place_and_may_be_the_shrink(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "def skip(pixels, random, scale, gain: float):\n    pixels *= gain\n    return pixels[::scale, ::scale]\n"
    )
    step = {"file": str(file), "name": "skip", "gain": 0.5, "shrinks": True}
    given, target = run(step, truth=TRUTH.copy(), scale=4)
    assert np.array_equal(given, TRUTH[::4, ::4] / 2) and np.array_equal(target, TRUTH)


def test_only_the_steps_that_use_a_library_need_it():
    program = """
import sys
sys.modules["PIL"] = sys.modules["cv2"] = None
from jdsr.imaging.chain import check_degradations
from jdsr.task import Task
for steps in (["camera_colours", "shrink", "quantise"], [{"name": "jpeg", "quality": 50}]):
    check_degradations(Task(scale=2, degradations=steps).degradations, [2], "steps")
    print("ran")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert done.stdout == "ran\n" and "steps.0: jpeg needs a library; run `pip install pillow`" in done.stderr
