"""The fetch stage: a selection, completed with the hash of every file."""

from dataclasses import replace

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.download.downloads import Downloads
from jdsr.datasets.download.missing import download_missing
from jdsr.datasets.selection import Selection
from jdsr.datasets.truth_cache import TruthCache
from jdsr.errors import JdsrError


def fetch(selection: Selection, runtime: DataRuntime) -> Selection:
    downloads = Downloads(runtime)
    download_missing(selection.entries, downloads, TruthCache(runtime), spare_left_out=True)
    entries = []
    for entry in selection.entries:
        pictures = downloads.known([entry])
        if entry.download and len(pictures) < entry.count:
            raise JdsrError(
                f"{entry.download.name}: holds {len(pictures)} pictures in {entry.path}, not {entry.count}; "
                f"lower the `count` of source '{entry.source}', or use the published archive"
            )
        entries += pictures
    return replace(selection, entries=entries)
