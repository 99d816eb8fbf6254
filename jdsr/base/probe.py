"""Knowing code by what it does. A probe is what some code makes of a small fixed input, boiled down to a few numbers.

Stored work carries the `Proof` of the code that made it. While the source is the same, that is enough. Once it has
changed, the probe is taken again, and the work stands if the two agree within rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jdsr.settings import Settings

BUCKETS = 8


class Sketch(Settings):
    sums: list[float]
    tolerance: float  # relative: above what another processor's rounding does, and below any real change

    def agrees(self, other: "Sketch") -> bool:
        distance = np.linalg.norm(np.subtract(self.sums, other.sums))
        return bool(distance <= max(self.tolerance, other.tolerance) * np.linalg.norm(self.sums))


Probe = dict[str, Sketch]  # by the part that was probed, such as "loss"


def sketch(*arrays: Any, tolerance: float) -> Sketch:
    """Sums under random signs, so that two sketches are about as far apart as their arrays, whatever the size."""
    # The legacy generator, because NumPy promises that its numbers never change.
    signs, sums = np.random.RandomState(0), np.zeros(BUCKETS)
    for array in arrays:
        values = np.nan_to_num(np.asarray(array, np.float64), posinf=0, neginf=0).ravel()
        rows = np.pad(values, (0, -values.size % BUCKETS)).reshape(-1, BUCKETS)
        sums += (rows * (2 * signs.randint(2, size=rows.shape, dtype=np.int8) - 1)).sum(axis=0)
    return Sketch(sums=[float(f"{value:.9g}") for value in sums], tolerance=tolerance)


def differing_parts(earlier: Probe, now: Probe) -> list[str]:
    """A part that only one of them has, such as one that a later release added, says nothing."""
    return [part for part, then in earlier.items() if part in now and not then.agrees(now[part])]


class Proof(Settings):
    code: dict[str, str]  # from `hash_code`
    probe: Probe

    def changed_files(self, code: dict[str, str]) -> list[str]:
        return sorted(file for file in self.code.keys() | code.keys() if self.code.get(file) != code.get(file))

    def changed_parts(self, code: dict[str, str], take_probe: Callable[[], Probe]) -> list[str]:
        """What today's code does otherwise; nothing if the work stands."""
        return differing_parts(self.probe, take_probe()) if code != self.code else []
