"""Finding training pictures that are also validation or test pictures, however they were saved or slightly cropped."""

from functools import cache
from itertools import product

import numpy as np

from jdsr.imaging.colour import GREY_WEIGHTS
from jdsr.imaging.kernels import cubic
from jdsr.imaging.resize import resize

THUMBNAIL = 32
CHUNK = 256  # training pictures compared at once
# A cropped copy is first sought in coarse views, which a small shift hardly changes, and then aligned in fine ones.
COARSE = 10
ALIGNING = (10, 10, 16, 16, 24, 24)  # the side of the views, at each turn
SHIFTS = np.linspace(-0.125, 0.125, 11)  # of an edge; above 0 it crops the held-out picture, and below 0 the other
COARSE_SHIFTS = [(0, 0), (0.08, 0), (0, 0.08), (0.08, 0.08)]  # of the two edges of one axis
CANDIDATES = 3  # the best coarse matches of each training picture
COARSE_SIMILARITY = 0.5
CROP_MARGIN = 0.2  # the best of many alignments flatters a pair, so it must close this share of the gap to 1 too


def make_thumbnail(pixels: np.ndarray) -> str:
    """Grey levels, as the hex of big-endian 16-bit numbers."""
    levels = resize(pixels, THUMBNAIL, THUMBNAIL) @ GREY_WEIGHTS / (257 if pixels.dtype == np.uint16 else 1)
    return (levels.clip(0, 255) * 257).astype(">u2").tobytes().hex()


def read_thumbnails(thumbnails: list[str]) -> np.ndarray:
    levels = np.frombuffer(bytes.fromhex("".join(thumbnails)), ">u2")
    return levels.reshape(-1, THUMBNAIL, THUMBNAIL).astype(np.float32) / 257


def find_leaks(train: list[str], held_out: list[str], similarity: float) -> dict[int, int]:
    """For each training thumbnail that has one, the position of its twin among the held-out ones."""
    if not held_out:
        return {}
    # A copy that lost its EXIF orientation is turned or mirrored.
    upright = read_thumbnails(held_out)
    turned = np.concatenate([np.rot90(view, n, (1, 2)) for view in (upright, upright[:, ::-1]) for n in range(4)])
    edges, coarse, leaks = _edges(turned), _coarse_views(turned), {}
    for start in range(0, len(train), CHUNK):
        pictures = read_thumbnails(train[start : start + CHUNK])
        whole, rough = _edges(pictures) @ edges.T, _rough_similarities(_coarse_views(pictures), coarse)
        for row, picture in enumerate(pictures):
            if whole[row].max() >= similarity:
                leaks[start + row] = int(whole[row].argmax()) % len(held_out)
                continue
            for other in np.argsort(-rough[row])[:CANDIDATES]:
                if rough[row, other] < COARSE_SIMILARITY:
                    break
                if _aligned_similarity(picture, turned[other]) >= similarity + CROP_MARGIN * (1 - similarity):
                    leaks[start + row] = int(other) % len(held_out)
                    break
    return leaks


def _coarse_views(thumbnails: np.ndarray) -> list[np.ndarray]:
    """The edges of the whole pictures, and then of each crop."""
    windows = [_window(*shifts, COARSE) for shifts in COARSE_SHIFTS]
    return [_edges(rows @ thumbnails @ columns.T) for rows, columns in product(windows, windows)]


def _rough_similarities(train: list[np.ndarray], held_out: list[np.ndarray]) -> np.ndarray:
    best = train[0] @ held_out[0].T
    for ours, theirs in zip(train[1:], held_out[1:], strict=True):
        best = np.maximum(best, np.maximum(train[0] @ theirs.T, ours @ held_out[0].T))
    return best


def _aligned_similarity(train: np.ndarray, held_out: np.ndarray) -> float:
    """Of the part that both show, found by trying every shift of one axis's edges, for each axis in turn."""
    chosen = len(SHIFTS) ** 2 // 2  # no shift
    for side in ALIGNING:
        ours, theirs = _shifted_windows(side)
        cosines = (_edges(ours @ (train @ ours[chosen].T)) * _edges(theirs @ (held_out @ theirs[chosen].T))).sum(axis=1)
        chosen, train, held_out = int(cosines.argmax()), train.T, held_out.T
    return float(cosines.max())


@cache
def _shifted_windows(length: int) -> tuple[np.ndarray, np.ndarray]:
    """For every pair of shifts: the window on the training picture, and the one on the held-out picture."""
    shifts = np.array(list(product(SHIFTS, SHIFTS)))
    ours, theirs = (np.stack([_window(a, b, length) for a, b in side.clip(0)]) for side in (-shifts, shifts))
    return ours, theirs


def _window(start: float, end: float, length: int) -> np.ndarray:
    """A matrix that cuts these shares off the two ends of a thumbnail's axis, and resizes the rest to `length`."""
    ratio = THUMBNAIL * (1 - start - end) / length
    centres = THUMBNAIL * start + (np.arange(length)[:, None] + 0.5) * ratio - 0.5
    weights = cubic((centres - np.arange(THUMBNAIL)) / ratio)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors of the mixed second difference. It is blind to level horizons, which landscapes share."""
    edges = np.diff(np.diff(thumbnails, axis=1), axis=2).reshape(len(thumbnails), -1)
    # Flattened, so that one shared highlight cannot outweigh the rest of the picture.
    edges = edges / np.sqrt(np.abs(edges) + 1)
    return edges / np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1)
