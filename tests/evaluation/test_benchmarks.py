import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageFilter

from jdsr.evaluation.contender import baselines
from jdsr.evaluation.folder import model_answers, score_folder
from jdsr.evaluation.protocol import Protocol, recognise, signature
from jdsr.files.read import find_pictures, read_picture
from jdsr.task import Task


@pytest.mark.parametrize(
    ("name", "psnr", "ssim"), [("Set5", 28.43, 0.8113), ("Set14", 26.00, 0.7030), ("BSD100", 25.96, 0.6682)]
)
def test_bicubic_x4_scores_as_in_the_literature(real_data, name, psnr, ssim):
    task = Task(scale=4)
    answer = model_answers(baselines(task)["bicubic"], task)
    result = score_folder(real_data / "test" / name, answer, Protocol(protocol="luma", shave=4))
    assert result["psnr"] == pytest.approx(psnr, abs=0.01)
    assert result["ssim"] == pytest.approx(ssim, abs=0.0003)
    assert result["benchmark"] == name


def test_only_the_real_kodak_set_is_recognised(real_data):
    kodak = [read_picture(path).pixels for path in find_pictures(real_data / "test/Kodak24")]
    real = [signature(pixels, False) for pixels in kodak]
    assert recognise(real) == recognise(real[::-1]) == "Kodak24"
    assert recognise(real[1:]) is None
    assert recognise([real[1], *real[1:]]) is None
    assert recognise([signature(pixels[:500, :500], False) for pixels in kodak]) is None
    blurred = np.asarray(Image.fromarray(kodak[0]).filter(ImageFilter.GaussianBlur(0.3)))
    assert recognise([signature(blurred, False), *real[1:]]) is None


def test_bsd100_is_recognised_from_another_decoder_and_cropped(real_data):
    def decode(path):
        # JPEG decoders differ most in how they enlarge the chroma. This one repeats it.
        planes = imagecodecs.jpeg8_decode(path.read_bytes(), outcolorspace="YCbCr").astype(float) - [0, 128, 128]
        planes[..., 1:] = planes[::2, ::2, 1:].repeat(2, 0).repeat(2, 1)[: len(planes), : planes.shape[1]]
        rgb = planes @ np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
        return rgb.round().clip(0, 255).astype(np.uint8)[:-1, :-1]

    assert recognise([signature(decode(path), False) for path in find_pictures(real_data / "test/BSD100")]) == "BSD100"


def test_a_grey_file_is_scored_on_its_own_values():
    truth, output = (np.full((32, 32, 3), level, np.uint8) for level in (100, 101))
    protocol = Protocol(protocol="luma")
    assert protocol.psnr(truth, output, grey=True) == pytest.approx(20 * np.log10(255))
    assert protocol.psnr(truth, output, grey=False) == pytest.approx(20 * np.log10(255 * 255 / 219))
