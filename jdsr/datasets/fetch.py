"""Downloading what a selection needs, and completing it with the hash of every file."""

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.selection import Selection


def fetch(selection: Selection, runtime: DataRuntime) -> Selection:
    return selection
