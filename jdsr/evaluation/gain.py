"""How much better one method is than another on the same pictures, and how sure that is."""

from collections.abc import Sequence

import numpy as np

from jdsr.settings import Settings

RESAMPLES = 10_000


class Gain(Settings):
    mean: float
    interval: tuple[float, float] | None  # 95%; none for a single picture

    def describe(self) -> str:
        interval = " [{:+.2f}, {:+.2f}]".format(*self.interval) if self.interval else ""
        return f"{self.mean:+.2f}{interval}"


def paired_gain(scores: Sequence[float], baseline: Sequence[float]) -> Gain:
    """A percentile bootstrap over pictures. Pairing cancels what both methods share: how hard each picture is."""
    differences = np.subtract(scores, baseline)
    count = len(differences)
    if count == 1:
        return Gain(mean=differences.mean(), interval=None)
    random = np.random.default_rng(0)
    batches = 20  # bounds the memory for large sets
    means = [random.choice(differences, (RESAMPLES // batches, count)).mean(axis=1) for _ in range(batches)]
    low, high = np.quantile(means, [0.025, 0.975])
    return Gain(mean=differences.mean(), interval=(low, high))
