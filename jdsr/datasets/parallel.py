"""Running one function over many pictures."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from joblib import cpu_count
from threadpoolctl import threadpool_limits
from tqdm import tqdm

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]  # results in the order of the items


def on_cores(workers: int | None) -> Mapper:
    """Threads suffice, as decoding, hashing and matrix products release the GIL; and they die with the stage."""

    def mapper(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        # joblib's count respects a container's CPU quota.
        with threadpool_limits(1), ThreadPoolExecutor(workers or cpu_count()) as pool:
            yield from pool.map(function, items)

    return mapper


def run_all(mapper: Mapper, function: Callable[[Any], Any], items: Sequence[Any], title: str) -> list[Any]:
    if not items:
        return []
    return list(tqdm(mapper(function, items), title, len(items), unit="picture", delay=2, mininterval=1))
