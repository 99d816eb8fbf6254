"""Published sets with fixed addresses and checksums: DIV2K and the benchmarks."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, model_validator

from jdsr.datasets.selection import Download, Selection, Source
from jdsr.datasets.store import Split

DIV2K = "https://data.vision.ee.ethz.ch/cvl/DIV2K"
DIV2K_TRAIN = Download(
    "DIV2K/DIV2K_train_HR.zip",
    f"{DIV2K}/DIV2K_train_HR.zip",
    3_530_603_713,
    "sha256:9d0b9c463f6e35b6c62cc6a930ee2224f670b34c1df841a57670f9acf0f6c335",
    unpack="DIV2K_train_HR/*.png",
)
DIV2K_VALID = Download(
    "DIV2K/DIV2K_valid_HR.zip",
    f"{DIV2K}/DIV2K_valid_HR.zip",
    448_993_893,
    "sha256:20dd31fd84d777bc1cf5d6b7654a3f569c0aec74458ae094122ad1d0489900fc",
    unpack="DIV2K_valid_HR/*.png",
)
BENCHMARKS = Download(
    "EDSR/benchmark.tar",
    "https://cv.snu.ac.kr/research/EDSR/benchmark.tar",
    300_000_000,  # not published
    "md5:4ace41d33c2384b97e6b320cd0afd6ba",
    unpack="benchmark/*/HR/*.png",
)
KODAK_SHA256 = (
    "a56e27cbf5f843c048b6af1d6e090760e9c92fadba88b7dee0205918a37523bd",
    "4f4b74a79237e311d72cad958237b5f7088d8bce1c82305ebefe1a70e3022dfd",
    "e25ca1ff2f0c0cb5fdfd5f9b0a0bb21ac4c3de3c84a67f35b09a85d3306249db",
    "e3b946107c5d3441c022f678d0c3caf1e224d81b1604ba840a4f88e562de61aa",
    "10349e963c5c813d327852f82c1795fa4148d69fedffc4c589bee458e3ac3d53",
    "363510303b715d4cbc384e1ce227e466b613a09e1b71ae985882bf8e7fbd9b18",
    "b77d3f006f42414bb242222e0482e750c0fb9e5ee8d4bed2f6f11c5605fe54a4",
    "ba23983c76b4832ee0e8af0592664756841a16779acd69f792e268fb6d13d6e7",
    "6a4361c2fc194feb4edaa9f9a4a0620fb9943e460ac7fdf037fb0f6dd6607a7d",
    "9dfb70f5867c29ff9ed6313683f19b3d867849e40fbc0c4c54a4a89df341cf23",
    "7936814b58b5387fce2e4e2488b4ec830dadd95fa9520f358ddb30990b50f2b6",
    "d78c37c2f04f23761ed2367dd77e2db584ddd4c3950833fecf89f199a8126980",
    "bc34a3ce58dea09dce1704c997171602de90cb34d0c8503a988b77f473d39b08",
    "55a94550ff18f3246c4074fd32b77b0c74447c26b6ad274d564d999c0450ba6e",
    "7538cbb80cb9103606c48b806eae57d56c885c7f90b9b3be70a41160f9cbb683",
    "a89c7268ccd4718ba424a99fc4643c572cf692ca6eae887185ceb4e9f11d2e54",
    "37afcc89fbdcb76d9518e04b2fc011027e2f4cd14b3b2f83cefd721641a47c5b",
    "1a9258c365988961d87a0598725b609139c303ad48a5aad6c503c3b1a87849aa",
    "b7450b264b1b0a411390d8931b112c27905a992520fc90569dc4b920aa32bbdc",
    "3b46c71e3b92a563820ba32936be8330c586c41f938efd94be938386aae4328a",
    "ac958597c82073f6bb65129c68f72b651db5b9efd82e11547d07350214bc268b",
    "1cee58eb1f2d9c7ebb254d208a03c783ce6cf2c4d8c2cf45e235dd23b4ce1b29",
    "e3111a2fd4da24af15d6459ef9eacfe54106b38e27b4a21821b75c3f5d2d5baf",
    "1071c68372cc5a01435c2c225a5cf7d4bb803846ec08bb6b3d6721b156d7cb96",
)
KODAK = [
    Download(f"Kodak/kodim{n:02}.png", f"https://r0k.us/graphics/kodak/kodak/kodim{n:02}.png", 650_000, f"sha256:{sha}")
    for n, sha in enumerate(KODAK_SHA256, 1)
]


@dataclass(frozen=True)
class PublishedSet:
    split: Split
    count: int
    pixels: int  # of a typical picture
    downloads: list[Download]  # one archive, or one file for each picture
    folder: str = ""  # within the archive


SETS = {
    "DIV2K_train": PublishedSet("train", 800, 2_800_000, [DIV2K_TRAIN], "DIV2K_train_HR"),
    "DIV2K_valid": PublishedSet("valid", 100, 2_800_000, [DIV2K_VALID], "DIV2K_valid_HR"),
    "Set5": PublishedSet("test", 5, 110_000, [BENCHMARKS], "benchmark/Set5/HR"),
    "Set14": PublishedSet("test", 14, 230_000, [BENCHMARKS], "benchmark/Set14/HR"),
    "BSD100": PublishedSet("test", 100, 150_000, [BENCHMARKS], "benchmark/B100/HR"),
    "Urban100": PublishedSet("test", 100, 780_000, [BENCHMARKS], "benchmark/Urban100/HR"),
    "Kodak24": PublishedSet("test", 24, 390_000, KODAK),
}


class PublishedSource(Source):
    kind: Literal["published"]
    name: str
    split: Split | None = None  # None is the set's usual role
    count: int | None = Field(None, ge=1)  # only the first pictures, by name
    checksum: Literal["published", "first"] = "published"  # `first` trusts a repacked copy, as it is first fetched

    @model_validator(mode="after")
    def _check_set(self) -> Self:
        if self.name not in SETS:
            raise ValueError(f"'{self.name}' is not the name of a published set; use one of: {', '.join(SETS)}")
        if (self.count or 0) > SETS[self.name].count:
            raise ValueError(f"{self.name} has {SETS[self.name].count} pictures; lower `count`, or leave it out")
        return self

    def select(self, name: str) -> Selection:
        published = SETS[self.name]
        split, count = self.split or published.split, self.count or published.count
        entries = []
        for download in published.downloads[:count]:
            if self.checksum == "first":
                download = replace(download, checksum=None)
            entry = self.entry(
                name, PurePosixPath(download.name).stem, split, download=download, pixels=published.pixels
            )
            entries.append(replace(entry, path=published.folder, count=count) if download.unpack else entry)
        notes = []
        if count < published.count:
            notes.append(f"{name}: only the first {count} of {self.name}'s {published.count} pictures")
        if self.checksum == "first":
            notes.append(f"{name}: not checked against the published checksum")
        return Selection(entries, notes)
