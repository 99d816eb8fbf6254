"""RAISE (Dang-Nguyen et al. 2015), selected from its manifest so that only the wanted pictures are downloaded."""

from typing import Literal, Self

from pydantic import Field, model_validator

from jdsr.base.layout import in_workspace
from jdsr.datasets.kinds.base import Source, draw
from jdsr.datasets.kinds.raise_manifest import Row, read_manifest
from jdsr.datasets.selection import Download, Entry, Selection, Split
from jdsr.errors import JdsrError

FORM = "https://loki.disi.unitn.it/RAISE/download.html"
SUFFIXES = {"tiff": "TIF", "nef": "NEF"}
BYTES_A_PIXEL = {"tiff": 3, "nef": 1.4}  # uncompressed 8-bit colour; a little above the manifest's mean file size


class RaiseSource(Source):
    kind: Literal["raise"]
    manifest: str = Field("data/RAISE_all.csv", min_length=1)
    format: Literal["tiff", "nef"] = "tiff"
    min_megapixels: float = Field(16, ge=0)
    landscapes: int = Field(4000, ge=0)
    others: int = Field(2000, ge=0)
    valid: int = Field(20, ge=0)
    test: int = Field(50, ge=0)
    seed: int = 0
    halvings: float = Field(1, ge=0, le=6)

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if not self.landscapes + self.others + self.valid + self.test:
            raise ValueError("selects no picture; raise landscapes, others, valid or test")
        return self

    def select(self, name: str) -> Selection:
        large = [row for row in self._rows(name) if row.pixels > self.min_megapixels * 1e6]
        if len(large) < self.test + self.valid + bool(self.landscapes + self.others):
            raise JdsrError(
                f"{self.manifest}: {len(large)} pictures are above {self.min_megapixels:g} megapixels, too few for "
                f"{self.test} test and {self.valid} validation pictures and training; lower those settings"
            )
        ranked = sorted(large, key=lambda row: draw(self.seed, row.id))
        # From opposite ends, so that changing one count leaves the other split alone.
        end = len(ranked) - self.valid
        test, free, valid = ranked[: self.test], ranked[self.test : end], ranked[end:]
        landscapes, others = [row for row in free if row.landscape], [row for row in free if not row.landscape]
        wanted = self.landscapes + self.others
        train = (landscapes[: self.landscapes] + others + landscapes[self.landscapes :])[:wanted]

        notes = []
        if len(landscapes) < self.landscapes or len(others) < self.others:
            taken = sum(row.landscape for row in train)
            notes.append(
                f"{name}: asked for {self.landscapes:,} landscapes and {self.others:,} others; of the manifest's "
                f"{len(large):,} pictures above {self.min_megapixels:g} megapixels, training gets {taken:,} landscapes "
                f"and {len(train) - taken:,} others, {wanted - len(train):,} short in all"
            )
        splits: dict[Split, list[Row]] = {"train": train, "valid": valid, "test": test}
        entries = [self._entry(name, row, split) for split, rows in splits.items() for row in rows]
        return Selection(sorted(entries, key=lambda entry: entry.id), notes)

    def _rows(self, name: str) -> list[Row]:
        path = in_workspace(self.manifest)
        if not path.is_file():
            raise JdsrError(
                f"{self.manifest}: RAISE's manifest is not there. Accept its terms at {FORM}, ask for all the images, "
                f"and save the CSV or zip at this path, or set the `manifest` of source '{name}' to it"
            )
        return read_manifest(path, self.format)

    def _entry(self, name: str, row: Row, split: Split) -> Entry:
        size = round(row.pixels * BYTES_A_PIXEL[self.format])
        download = Download(f"RAISE/{row.id}.{SUFFIXES[self.format]}", row.url, size)
        return self.entry(name, row.id, split, download=download, pixels=row.pixels)
