"""What a prepared dataset holds, for patches/summary.json and for the terminal."""

from typing import Any, get_args

import numpy as np

from jdsr.datasets.store import FORMAT, Dataset, Split, StoredPicture, fingerprint, read_index


def summarise(dataset: Dataset, index: np.ndarray, patch_size: int, stride: int) -> dict[str, Any]:
    truth = read_index(dataset.folder / "truth/index.json")
    notes = truth["notes"]
    barren = len(dataset.split("train")) - np.count_nonzero(np.bincount(index[:, 0]))
    if barren:
        notes.append(f"{barren:,} of the training pictures are smaller than a patch and give none")
    sources = sorted({picture.source for picture in dataset.pictures})
    return {
        "format": FORMAT,
        "task": dataset.task.describe(),
        "patch_size": patch_size,
        "stride": stride,
        "patches": len(index),
        "pictures": _counts(dataset.pictures),
        "sources": {name: _counts([p for p in dataset.pictures if p.source == name]) for name in sources},
        "megapixels": round(sum(picture.height * picture.width for picture in dataset.pictures) / 1e6, 2),
        "fingerprint": fingerprint(dataset.pictures),
        "fingerprints": {split: fingerprint(dataset.split(split)) for split in get_args(Split)},
        "left_out": truth["left_out"],
        "notes": notes,
    }


def describe(summary: dict[str, Any]) -> str:
    pictures = ", ".join(f"{count:,} {split}" for split, count in summary["pictures"].items())
    headline = (
        f"{summary['patches']:,} patches of {summary['patch_size']} pixels; pictures: {pictures}, "
        f"{len(summary['left_out']):,} left out; fingerprint {summary['fingerprint']}"
    )
    return "\n".join([headline, *(f"note: {note}" for note in summary["notes"])])


def _counts(pictures: list[StoredPicture]) -> dict[str, int]:
    return {split: sum(picture.split == split for picture in pictures) for split in get_args(Split)}
