"""The inputs of captured pairs, which are read and not computed: each must fit the task, and lie over its target."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from jdsr.datasets.cache import DataRuntime, link, on_cores, run_all, save_array
from jdsr.datasets.store import Dataset, StoredPicture, damaged, pixel_digest, read_index, refuse_damaged
from jdsr.errors import refuse_all
from jdsr.imaging.cfa import sample_mosaic
from jdsr.imaging.colour import to_float
from jdsr.task import Task

COMPARED_SIDE = 256  # of the middle of an input, in which a shift is sought
LEAST_LIKENESS = 0.4  # below this correlation, the best shift means nothing


def take_inputs(dataset: Dataset, task: Task, runtime: DataRuntime) -> dict[str, str]:
    """Check every pair, and put its input among the dataset's. Returns their digests."""
    refuse_damaged(damaged(dataset.truth_digests(dataset.pictures + dataset.captured)))
    sources = read_index(dataset.folder / "truth/index.json")["sources"]
    limits = {name: source["max_shift"] for name, source in sources.items()}
    faults = run_all(on_cores(runtime.workers), partial(_fault, dataset, task, limits), dataset.pictures, "pairs")
    refuse_all(
        [f"{p.source}/{p.id}: {fault}" for p, fault in zip(dataset.pictures, faults, strict=True) if fault],
        "some inputs do not fit their targets; mend or remove these pairs, or change the key that is named",
    )
    digests = {}
    for picture in dataset.pictures:
        name, whole = f"x{task.scale}/{picture.file}", np.load(_input_file(dataset, picture), mmap_mode="r")
        fitted = fit_input(whole, task)
        if fitted.shape == whole.shape:
            link(_input_file(dataset, picture), dataset.folder / "inputs" / name)
        else:
            save_array(dataset.folder / "inputs" / name, fitted)
        digests[name] = pixel_digest(fitted)
    return digests


def fit_input(pixels: np.ndarray, task: Task) -> np.ndarray:
    """Whole tiles of a mosaic, or else three channels."""
    height, width = (side - side % task.period for side in pixels.shape[:2])
    return np.broadcast_to(pixels[:height, :width], (height, width, 1 if task.cfa else 3))


def measure_shift(given: np.ndarray, truth: np.ndarray, task: Task) -> np.ndarray | None:
    """How far down and right the input lies, in the target's pixels. None if the two have too little in common."""
    from scipy.ndimage import gaussian_laplace, uniform_filter
    from skimage.registration import phase_cross_correlation

    from jdsr.imaging.resize import resize

    height, width = (min(side, COMPARED_SIDE) for side in given.shape[:2])
    top, left = ((side - min(side, COMPARED_SIDE)) // 2 // task.period * task.period for side in given.shape[:2])
    middle = truth[top * task.scale :, left * task.scale :][: height * task.scale, : width * task.scale]
    expected = resize(to_float(middle), height, width)
    pair = sample_mosaic(expected, task.tile) if task.cfa else expected, to_float(given[top:, left:][:height, :width])
    # Edges, so that exposure and colour do not count; a mean over one tile takes out a mosaic's own pattern.
    window = np.outer(np.hanning(height), np.hanning(width))
    ours, theirs = (gaussian_laplace(uniform_filter(each.mean(2, float), task.period), 1.2) * window for each in pair)
    if min(ours.std(), theirs.std()) < 1e-7:
        return None
    shift, error, _ = phase_cross_correlation(theirs, ours, upsample_factor=10 * task.scale, normalization=None)
    return shift * task.scale if 1 - error**2 >= LEAST_LIKENESS**2 else None


def _input_file(dataset: Dataset, picture: StoredPicture) -> Path:
    return dataset.folder / "truth" / f"{picture.input_digest}.npy"


def _fault(dataset: Dataset, task: Task, limits: dict[str, float], picture: StoredPicture) -> str | None:
    given = np.load(_input_file(dataset, picture), mmap_mode="r")
    height, width, channels = given.shape
    if (height, width) != (picture.height // task.scale, picture.width // task.scale):
        return (
            f"the input is {width}x{height}, but a target of {picture.width}x{picture.height} needs "
            f"{picture.width // task.scale}x{picture.height // task.scale} at task.scale {task.scale}"
        )
    if task.cfa and channels != 1:
        return "the input is in colour, but task.cfa asks for a mosaic, in a one-channel PNG or TIFF"
    if not task.cfa and channels == 1 and not picture.grey:
        return "the input has one channel, and its target three; if it is a mosaic, set task.cfa"
    shift = measure_shift(given, dataset.truth(picture), task)
    if shift is None:
        print(
            f"warning: {picture.source}/{picture.id}: the input's middle hardly resembles the target's, so no shift "
            "can be measured; unless it is plain or very noisy, see that both show one scene, the same way up",
            file=sys.stderr,
        )
    elif np.abs(shift).max() > limits[picture.source]:
        return (
            f"the input is shifted by {shift[1] + 0:.1f} of the target's pixels to the right and {shift[0] + 0:.1f} "
            f"down, and the source's max_shift is {limits[picture.source]:g}"
        )
    return None
