"""What every kind of source has in common."""

import unicodedata
from abc import abstractmethod
from typing import Any

from pydantic import Field

from jdsr.base.hashing import hash_value
from jdsr.datasets.selection import Entry, Selection, Split
from jdsr.settings import Settings


class Source(Settings):
    halvings: float = Field(0, ge=0, le=6)  # of the sides, to the ground truth; 0.5 divides them by 1.41
    step: float = Field(1.25, ge=1.05, le=2)  # of each progressive halving

    @abstractmethod
    def select(self, name: str) -> Selection:
        """This source's pictures and their splits, without downloading or decoding any."""

    def entry(self, name: str, id: str, split: Split, **place: Any) -> Entry:
        return Entry(id, name, split, self.halvings, self.step, **place)


def draw(seed: int, id: str) -> float:
    """A number in [0, 1) that depends on nothing else, so that other pictures never move this one."""
    # macOS and Linux spell the same accented file name with different code points.
    return int(hash_value([seed, unicodedata.normalize("NFC", id)])[:12], 16) / 16**12
