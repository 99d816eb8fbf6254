"""Where the pictures that need no download lie on this machine."""

from importlib.resources import files
from pathlib import Path

from jdsr.base.layout import in_workspace
from jdsr.datasets.selection import Entry


def package_folder(package: str) -> Path:
    return Path(str(files(package)))


def local_file(entry: Entry) -> Path:
    return (package_folder(entry.package) if entry.package else in_workspace(str(entry.folder))) / entry.path
