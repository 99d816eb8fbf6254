"""The photographs inside scikit-image's wheel: a small dataset that needs no network."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal

from jdsr.base.hashing import hash_file
from jdsr.datasets.kinds.base import Source
from jdsr.datasets.places import package_folder
from jdsr.datasets.selection import Selection, Split

# The motorcycles are two views of one scene, so they share a split.
FILES: dict[Split, tuple[str, ...]] = {
    "train": (
        "brick.png",
        "camera.png",
        "coffee.png",
        "grass.png",
        "hubble_deep_field.jpg",
        "ihc.png",
        "motorcycle_left.png",
        "motorcycle_right.png",
        "retina.jpg",
        "text.png",
    ),
    "valid": ("rocket.jpg",),
    "test": ("astronaut.png", "chelsea.png"),
}
# At full size these two nearly empty JPEGs would supply most of the patches.
EXTRA_HALVINGS = {"hubble_deep_field.jpg": 1, "retina.jpg": 2}


class SampleSource(Source):
    kind: Literal["scikit-image"]

    def select(self, name: str) -> Selection:
        entries = []
        for split, files in FILES.items():
            for file in files:
                path = f"data/{file}"
                sha256 = hash_file(package_folder("skimage") / path)
                entry = self.entry(name, PurePosixPath(file).stem, split, path=path, package="skimage", sha256=sha256)
                entries.append(replace(entry, halvings=self.halvings + EXTRA_HALVINGS.get(file, 0)))
        return Selection(entries, [])
