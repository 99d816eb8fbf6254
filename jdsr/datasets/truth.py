"""From one file to its cached ground truth. An edit here, or in what this imports, prepares every picture anew."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from jdsr.base.atomic import atomic_path, write_json
from jdsr.base.code import hash_code
from jdsr.base.hashing import hash_file, hash_value
from jdsr.datasets.store import pixel_digest
from jdsr.errors import JdsrError
from jdsr.files.read import read_picture
from jdsr.imaging.colour import GREY_WEIGHTS, to_float, to_uint8
from jdsr.imaging.resize import resize, shrink_progressive, shrink_to

THUMBNAIL = 32


@dataclass(frozen=True)
class Truth:
    """What is known of a cached array without opening it."""

    height: int
    width: int
    grey: bool
    digest: str
    thumbnail: str  # THUMBNAIL x THUMBNAIL grey levels, as the hex of big-endian 16-bit numbers


@dataclass(frozen=True)
class TruthJob:
    original: Path
    sha256: str
    halvings: float
    step: float
    array: Path


def cache_key(*recipe: object) -> str:
    return hash_value([_code(), *recipe])


def make_truth(job: TruthJob) -> str | None:
    """Fill the cache, or return why the picture is unusable. That is not cached, since the cause may pass."""
    try:
        picture = read_picture(job.original)
    except (JdsrError, OSError) as error:
        # Outputs name no folder of this machine.
        return str(error).removeprefix(f"{job.original}: ").replace(str(job.original), job.original.name)
    if hash_file(job.original) != job.sha256:
        raise JdsrError(
            f"{job.original}: changed since it was selected; delete it if it is a download, and run `dvc repro` again"
        )
    pixels, grey = picture.pixels, picture.grey
    del picture
    if min(pixels.shape[:2]) < 2**job.halvings:
        return f"too small: {pixels.shape[1]}x{pixels.shape[0]} cannot be halved {job.halvings:g} times"
    for _ in range(int(job.halvings)):
        pixels = shrink_progressive(pixels, 2, job.step)
    if rest := job.halvings % 1:
        pixels = shrink_to(pixels, *(round(side / 2**rest) for side in pixels.shape[:2]))
    if pixels.dtype != np.uint8:
        pixels = np.concatenate([to_uint8(to_float(strip)) for strip in np.array_split(pixels, 16)])
    save_truth(job.array, pixels.repeat(3, axis=2) if grey else pixels, grey)
    return None


def save_truth(array: Path, pixels: np.ndarray, grey: bool) -> None:
    pixels = np.ascontiguousarray(pixels)
    truth = Truth(pixels.shape[0], pixels.shape[1], grey, pixel_digest(pixels), _thumbnail(pixels))
    with atomic_path(array) as partial:
        np.save(partial, pixels)
    write_json(array.with_suffix(".json"), asdict(truth))


def is_cached(array: Path) -> bool:
    return array.is_file() and array.with_suffix(".json").is_file()


def load_truth(array: Path) -> Truth:
    return Truth(**json.loads(array.with_suffix(".json").read_bytes()))


def _thumbnail(pixels: np.ndarray) -> str:
    levels = resize(pixels, THUMBNAIL, THUMBNAIL) @ GREY_WEIGHTS
    return (levels.clip(0, 255) * 257).astype(">u2").tobytes().hex()


@cache
def _code() -> str:
    return hash_value(hash_code(Path(__file__)))
