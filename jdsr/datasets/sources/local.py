"""Pictures that need no download: a folder of the user's own, and the photographs inside scikit-image's wheel."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from pydantic import Field, model_validator

from jdsr.base.hashing import hash_file
from jdsr.base.layout import in_workspace
from jdsr.datasets.file_hashes import hash_files
from jdsr.datasets.selection import Absent, Entry, Selection, Source, draw, package_folder
from jdsr.datasets.store import Split
from jdsr.datasets.survey import some, with_kinds, with_several_pictures


class LocalSource(Source):
    """Folders of the user's own, whose files are split by their names."""

    split: Literal["auto", Split] = "auto"
    valid_share: float = Field(0.1, ge=0, lt=1)
    test_share: float = Field(0.1, ge=0, lt=1)
    seed: int = 0
    bits: int | None = Field(None, ge=9, le=16)  # of the values in 16-bit files, where they do not fill the range

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.valid_share + self.test_share >= 1:
            raise ValueError("valid_share and test_share leave nothing to train on; make their sum less than 1")
        return self

    def entries_in(self, name: str, key: str) -> list[Entry]:
        """The pictures in the folder that this key names."""
        from jdsr.files.read import find_pictures, printable  # on use: `jdsr train` reads no picture files

        typed = getattr(self, key)
        folder = in_workspace(typed)
        if not folder.is_dir():
            raise Absent(f"{typed}: no such folder; set the `{key}` of source '{name}' to your photographs")
        files = _without_aliases(find_pictures(folder))
        if not files:
            raise Absent(f"{typed}: holds no pictures; add some, or change the `{key}` of source '{name}'")
        entries = []
        for file, sha256 in zip(files, hash_files(files), strict=True):
            path = file.relative_to(folder).as_posix()
            entries.append(self.entry(name, printable(path), self._split(path), path=path, folder=typed, sha256=sha256))
        return with_kinds(entries, self.bits)

    def notes_on(self, name: str, entries: list[Entry]) -> list[str]:
        notes = []
        if self.split == "auto" and self.test_share and all(entry.split != "test" for entry in entries):
            notes.append(f"{name}: no picture fell to the test split; add photographs, or a source with `split: test`")
        if several := with_several_pictures(entries):
            notes.append(f"{name}: only one frame or page is read of {some(several)}; export the others as files")
        return notes

    def _split(self, path: str) -> Split:
        if self.split != "auto":
            return self.split
        # Without the suffix, a raw file and the camera's JPEG of it stay together.
        lot = draw(self.seed, str(PurePosixPath(path).with_suffix("")))
        # One share at each end, so that changing one leaves the other's pictures alone.
        return "valid" if lot < self.valid_share else "test" if lot >= 1 - self.test_share else "train"


class FolderSource(LocalSource):
    kind: Literal["folder"]
    path: str = Field(min_length=1)

    def select(self, name: str) -> Selection:
        entries = self.entries_in(name, "path")
        return Selection(entries, self.notes_on(name, entries))

    def could_give(self, entries: list[Entry]) -> bool:
        fits = all((entry.folder, entry.split) == (self.path, self._split(entry.path)) for entry in entries)
        return fits and super().could_give(entries)


def _without_aliases(files: list[Path]) -> list[Path]:
    """A link to one of the other files would put the same picture into a second split."""
    links = {file for file in files if file.is_symlink()}
    real = {os.path.realpath(file) for file in files if file not in links} if links else set()
    return [file for file in files if file not in links or os.path.realpath(file) not in real]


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
