"""The folder that outlives DVC's outputs, so that nothing is fetched or computed twice, and the work of filling it."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from jdsr.base.atomic import atomic_path
from jdsr.base.layout import in_workspace
from jdsr.settings import Settings


class DataRuntime(Settings):
    cache: str = Field(".jdsr/data", min_length=1)
    workers: int | None = Field(None, ge=1, le=1024)  # pictures in work at once; None is one a core
    mirror: str | None = None  # an address that serves the downloads by file name, in place of their own hosts
    local_copies: tuple[str, ...] = ()  # folders searched by file name before any download
    low_disk: bool = False
    connections: int = Field(4, ge=1, le=32)
    retries: int = Field(6, ge=0, le=100)  # of one file, counted since its last progress
    timeout: float = Field(60, gt=0, le=3600)  # seconds of silence from a server

    @field_validator("mirror")
    @classmethod
    def _check_mirror(cls, mirror: str | None) -> str | None:
        if mirror is not None and not mirror.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://; a folder belongs under local_copies")
        if mirror and "@" in mirror:
            raise ValueError(
                "holds a login, and params.yaml goes into git; move it to ~/.netrc, "
                "as `machine HOST login NAME password SECRET` (write any other @ as %40)"
            )
        return mirror

    def folder(self, part: str) -> Path:
        return in_workspace(self.cache) / part


def save_array(path: Path, values: np.ndarray) -> None:
    """As np.save, whose error on a full disk does not say so."""
    values = np.ascontiguousarray(values)
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(values))
        file.write(values.data)


def link(cached: Path, output: Path) -> None:
    """Put a cached file among a stage's outputs, or the reverse, at no cost in disk where the file system allows."""
    output.parent.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)
    try:
        output.hardlink_to(cached.resolve())  # DVC can be set to make outputs symbolic links
    except OSError:
        with atomic_path(output) as partial:
            shutil.copyfile(cached, partial)


Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]  # results in the order of the items


def on_cores(workers: int | None) -> Mapper:
    """Threads suffice, as decoding, hashing and matrix products release the GIL; and they die with the stage."""

    def mapper(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        from joblib import cpu_count  # it respects a container's CPU quota; slow to import

        with threadpool_limits(1), ThreadPoolExecutor(workers or cpu_count()) as pool:
            yield from pool.map(function, items)

    return mapper


def run_all(mapper: Mapper, function: Callable[[Any], Any], items: Sequence[Any], title: str) -> list[Any]:
    if not items:
        return []
    return list(tqdm(mapper(function, items), title, len(items), unit="picture", delay=2, mininterval=1))
