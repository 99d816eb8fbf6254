"""Downsizing, preparing and scoring."""

import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from joblib import cpu_count
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from benchmarks.inputs import RAISE_SIZE, make_pairs, photograph, selection
from benchmarks.race import Verdict, Work, faster, race
from jdsr.datasets.store import Dataset
from jdsr.imaging.metrics import psnr, ssim
from jdsr.imaging.resize import shrink_progressive
from jdsr.task import Task

PICTURES = 8


def downsize() -> Iterator[Verdict]:
    timings = race({"ours": partial(_halving, True), "Pillow": partial(_halving, False)}, threads=1)
    yield faster("Progressive downsizing of 16 MP", 5, timings, _inner_difference, 1)


def prepare() -> Iterator[Verdict]:
    for index in range(PICTURES):
        path = Path("tiffs", "train" if index else "valid", f"{index}.tif")
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, photograph(*RAISE_SIZE, index or -1))
    timings = race({"ours": _our_stages, "Pillow pool": _pillow_pool}, cpu_count(), runs=3, warm=False)
    yield faster(f"Preparing {PICTURES} TIFFs of 16 MP", 2, timings, _inner_difference, 1)


def score() -> Iterator[Verdict]:
    timings = race({"ours": partial(_scoring, True), "scikit-image": partial(_scoring, False)}, threads=1)
    yield faster("PSNR and SSIM of 4 MP", 3, timings, lambda a, b: np.abs(a - b).max(), 1e-6)


def pillow_halve(pixels: np.ndarray) -> np.ndarray:
    height, width, _ = pixels.shape
    sizes = [(round(width / 1.25**step), round(height / 1.25**step)) for step in (1, 2, 3)]
    planes = []
    for channel in range(3):
        plane = Image.fromarray(pixels[..., channel].astype(np.float32))
        for size in [*sizes, (width // 2, height // 2)]:
            plane = plane.resize(size, Image.Resampling.BICUBIC)
        planes.append((np.asarray(plane) + 0.5).clip(0, 255).astype(np.uint8))
    return np.dstack(planes)


def _inner_difference(first: np.ndarray, second: np.ndarray) -> float:
    """In 8-bit codes. Pillow treats the edges otherwise than MATLAB does."""
    return np.abs(first.astype(int) - second)[8:-8, 8:-8].max()


def _halving(ours: bool) -> Work:
    return partial(partial(shrink_progressive, factor=2, step=1.25) if ours else pillow_halve, photograph(*RAISE_SIZE))


def _our_stages() -> Work:
    def work() -> np.ndarray:
        folder = Path(tempfile.mkdtemp(dir="."))
        make_pairs(selection(Path("tiffs"), halvings=1), Task(scale=2, cfa="RGGB", shrink="progressive"), folder)
        dataset = Dataset(folder)
        return dataset.pair(dataset.split("valid")[0])[0]

    return work


def _pillow_pool() -> Work:
    def work() -> np.ndarray:
        folder = Path(tempfile.mkdtemp(dir="."))
        with ProcessPoolExecutor(cpu_count(), multiprocessing.get_context("fork")) as pool:
            list(pool.map(partial(_pillow_pair, folder), Path("tiffs").rglob("*.tif")))
        return np.load(folder / "0-small.npy")

    return work


def _pillow_pair(folder: Path, path: Path) -> None:
    truth = pillow_halve(tifffile.imread(path))
    np.save(folder / f"{path.stem}.npy", truth)
    np.save(folder / f"{path.stem}-small.npy", pillow_halve(truth))


def _scoring(ours: bool) -> Work:
    truth = photograph(1632, 2464)
    output = np.roll(truth, 1, axis=0)
    if ours:
        return lambda: np.array([psnr(truth, output, 255), ssim(truth, output, 255)])
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "channel_axis": 2}
    return lambda: np.array([peak_signal_noise_ratio(truth, output), structural_similarity(truth, output, **window)])
