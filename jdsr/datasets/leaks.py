"""Finding training pictures that are also validation or test pictures, however they were saved."""

import numpy as np

from jdsr.datasets.truth import THUMBNAIL, Truth

CHUNK = 256  # training pictures compared at once


def find_leaks(train: list[Truth], held_out: list[Truth], similarity: float) -> dict[int, int]:
    """For each training picture that has one, the position of its twin among the held-out pictures."""
    if not held_out:
        return {}
    # A copy that lost its EXIF orientation is turned or mirrored.
    thumbnails = _thumbnails(held_out)
    turned = [np.rot90(view, turns, (1, 2)) for view in (thumbnails, thumbnails[:, ::-1]) for turns in range(4)]
    references = np.concatenate([_edges(view) for view in turned])
    leaks = {}
    for start in range(0, len(train), CHUNK):
        cosines = _edges(_thumbnails(train[start : start + CHUNK])) @ references.T
        for row in np.flatnonzero(cosines.max(axis=1) >= similarity):
            leaks[start + int(row)] = int(cosines[row].argmax()) % len(held_out)
    # Equal pixels always count, even those of a picture without edges.
    digests = {truth.digest: position for position, truth in enumerate(held_out)}
    return leaks | {row: digests[truth.digest] for row, truth in enumerate(train) if truth.digest in digests}


def _thumbnails(truths: list[Truth]) -> np.ndarray:
    levels = np.frombuffer(bytes.fromhex("".join(truth.thumbnail for truth in truths)), ">u2")
    return levels.reshape(-1, THUMBNAIL, THUMBNAIL).astype(np.float32) / 257


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors of the mixed second difference. It is blind to level horizons, which landscapes share."""
    edges = np.diff(np.diff(thumbnails, axis=1), axis=2).reshape(len(thumbnails), -1)
    # Flattened, so that one shared highlight cannot outweigh the rest of the picture.
    edges = edges / np.sqrt(np.abs(edges) + 1)
    return edges / np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1)
