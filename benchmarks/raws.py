"""`python -m benchmarks.raws KODAK_FOLDER`: RGB PSNR of `jdsr.develop` and of LibRaw, on raws made from photographs.

The camera here shares no code with training's degradations, so that a mistake in those cannot raise the score.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rawpy
from PIL import Image
from scipy import fft, ndimage

import jdsr
from jdsr.imaging.colour import linear_to_srgb, srgb_to_linear
from tests.imaging.dng import camera_light, expose, write_dng


class Camera(NamedTuple):
    lens: float  # a Gaussian's sigma, in output pixels
    fringe: float  # how far red moves one way and blue the other
    shot: float  # variance for each unit of light, where white is 1
    read: float  # deviation in the dark


CAMERAS = {
    "Sharp": Camera(0.5, 0, 5e-5, 3e-4),
    "Soft": Camera(1.3, 0, 5e-5, 3e-4),
    "Fringes": Camera(0.9, 0.6, 2e-4, 8e-4),
    "High noise": Camera(0.9, 0, 3e-3, 6e-3),
}
# LibRaw's ways of demosaicing. On X-Trans, AHD stands for Markesteijn's three passes and PPG for one.
METHODS = {"RGGB": ("AHD", "DHT", "DCB"), "XTRANS": ("AHD", "PPG")}
# And of denoising. Its wavelets and FBDD are for Bayer alone.
FILTERS: dict[str, dict[str, dict]] = {"XTRANS": {"plain": {}, "median": {"median_filter_passes": 3}}}
FILTERS["RGGB"] = FILTERS["XTRANS"] | {
    "wavelets": {"noise_thr": 400},
    "FBDD": {"fbdd_noise_reduction": rawpy.FBDDNoiseReductionMode.Full},
}
STOPS_UNDER, BLACK, BORDER = 1, (1000,), 8
LIBRAW_XTRANS_SIDE = 516  # it demosaics nothing smaller


def capture(truth: np.ndarray, camera: Camera, cfa: str, seed: int) -> np.ndarray:
    """The sensor's codes, at half the size of the 8-bit picture."""
    random = np.random.default_rng(seed)
    light = srgb_to_linear(truth / 255) / 2**STOPS_UNDER
    light = ndimage.gaussian_filter(light, (camera.lens, camera.lens, 0))
    angle = random.uniform(0, 2 * np.pi)
    for colour, way in ((0, 1), (2, -1)) if camera.fringe else ():
        # In the spectrum, since interpolating would blur too.
        spectrum = fft.fft2(np.pad(light[..., colour], 32, "symmetric"))
        shift = way * camera.fringe * np.array([np.sin(angle), np.cos(angle)])
        light[..., colour] = fft.ifft2(ndimage.fourier_shift(spectrum, shift)).real[32:-32, 32:-32]
    sites = camera_light(light.reshape(len(light) // 2, 2, -1, 2, 3).mean(axis=(1, 3))).clip(min=0)
    noisy = sites + np.sqrt(camera.shot * sites + camera.read**2) * random.standard_normal(sites.shape)
    return expose(noisy.clip(min=-0.07), cfa, BLACK)


def libraw(path: Path, method: str, options: dict) -> np.ndarray:
    """Linear light, put under the exact sRGB curve and enlarged by bicubic."""
    plain = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (1, 1), "output_bps": 16}
    with rawpy.imread(str(path)) as raw:
        linear = raw.postprocess(demosaic_algorithm=rawpy.DemosaicAlgorithm[method], **plain | options)
    encoded = linear_to_srgb(linear / np.float32(65535) * 2**STOPS_UNDER).clip(0, 1)
    size = (2 * encoded.shape[1], 2 * encoded.shape[0])
    return np.dstack([Image.fromarray(encoded[..., c]).resize(size, Image.Resampling.BICUBIC) for c in range(3)])


def psnr(truth: np.ndarray, result: np.ndarray) -> float:
    errors = np.rint(255 * result[: len(truth), : truth.shape[1]].clip(0, 1)) - truth
    return float(10 * np.log10(255**2 / np.mean(errors[BORDER:-BORDER, BORDER:-BORDER] ** 2)))


def score(photo: Path, seed: int, row: str, cfa: str, folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    truth = np.asarray(Image.open(photo).convert("RGB"))
    height, width = (side // 2 for side in truth.shape[:2])
    truth = truth[: 2 * height, : 2 * width]
    more = [(0, 2 * max(LIBRAW_XTRANS_SIDE - side, 0) * (cfa == "XTRANS")) for side in (height, width)]
    codes = capture(np.pad(truth, [*more, (0, 0)], "symmetric"), CAMERAS[row], cfa, seed)
    path = folder / f"{photo.stem}_{cfa}_{row.replace(' ', '_')}.dng".lower()
    write_dng(path, codes[:height, :width], cfa, BLACK)
    scores = {"jdsr": psnr(truth, jdsr.develop(path, model=arguments.model, exposure=STOPS_UNDER) / 65535)}
    if not arguments.without_libraw:
        with tempfile.TemporaryDirectory() as scratch:
            whole = write_dng(Path(scratch, "whole.dng"), codes, cfa, BLACK)
            for method in METHODS[cfa]:
                for name, options in FILTERS[cfa].items():
                    scores[f"{method}, {name}"] = psnr(truth, libraw(whole, method, options))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.raws", description=__doc__)
    parser.add_argument("photos", type=Path, metavar="KODAK_FOLDER")
    parser.add_argument("--model", metavar="M", help="default: the shipped one for each pattern")
    parser.add_argument("--cfa", choices=METHODS, help="default: both, or with --model RGGB")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth photograph")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the DNGs here; develop with --exposure 1")
    parser.add_argument("--without-libraw", action="store_true", help="which takes most of the time")
    arguments = parser.parse_args()
    photos = list(enumerate(sorted(arguments.photos.glob("*.png"))))[:: arguments.every]
    if not photos:
        parser.error(f"{arguments.photos}: holds no PNG")
    print("| Pattern | Camera | jdsr | LibRaw's best, then bicubic |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for cfa in [arguments.cfa] if arguments.cfa else ["RGGB"] if arguments.model else METHODS:
            for row in CAMERAS:
                scores = [score(photo, seed, row, cfa, folder, arguments) for seed, photo in photos]
                means = {name: np.mean([each[name] for each in scores]) for name in scores[0]}
                ours, best = means.pop("jdsr"), max(means, key=means.__getitem__, default=None)
                print(f"| {cfa} | {row} | {ours:.2f} | {f'{means[best]:.2f} ({best})' if best else ''} |", flush=True)


if __name__ == "__main__":
    main()
