"""The fetch stage: a selection, completed with the hash of every file."""

from dataclasses import replace

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.download.downloads import Downloads
from jdsr.datasets.download.missing import completed_entries, download_missing
from jdsr.datasets.selection import Selection


def fetch(selection: Selection, runtime: DataRuntime) -> Selection:
    downloads = Downloads(runtime)
    download_missing(selection.entries, downloads)
    return replace(selection, entries=completed_entries(selection.entries, downloads))
