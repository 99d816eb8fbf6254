"""Timing one piece of work in a process of its own, so that no side inherits another's memory or caches."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

Work = Callable[[], Any]  # what is timed; its result is what is compared


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median
    megabytes: float  # the peak of the largest process
    output: Any

    def __str__(self) -> str:
        duration = f"{self.seconds:.2f} s" if self.seconds >= 1 else f"{self.seconds * 1000:.3g} ms"
        return f"{duration}, {self.megabytes:.0f} MB"


@dataclass(frozen=True)
class Verdict:
    work: str
    measured: str
    target: str
    met: bool


def timed(set_up: Callable[..., Work], *arguments: Any, threads: int, runs: int = 5, warm: bool = True) -> Timing:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time, set_up, arguments, threads, runs, warm).result()


def faster(
    work: str,
    target: float,
    ours: Timing,
    rivals: dict[str, Timing],
    differ: Callable[[Any, Any], float],
    within: float,
) -> Verdict:
    """Our lead over the fastest rival, which counts only if every rival's output agrees with ours."""
    name, best = min(rivals.items(), key=lambda rival: rival[1].seconds)
    ratio = best.seconds / ours.seconds
    difference = max(differ(ours.output, rival.output) for rival in rivals.values())
    measured = f"{ratio:.2f}x: ours {ours}; {name} {best}; outputs differ by {difference:.1g}"
    return Verdict(work, measured, f"{target:g}x, within {within:g}", ratio >= target and difference <= within)


def _time(set_up: Callable[..., Work], arguments: tuple[Any, ...], threads: int, runs: int, warm: bool) -> Timing:
    work = set_up(*arguments)
    seconds = []
    with threadpool_limits(threads):
        first = work() if warm else None
        for _ in range(runs):
            start = time.perf_counter()
            output = work()
            seconds.append(time.perf_counter() - start)
    return Timing(statistics.median(seconds), _peak_megabytes(), first if warm else output)


def _peak_megabytes() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if not psutil.LINUX:
        return max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, children) / 1e6
    # Linux's ru_maxrss would include the process that started this one.
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return max(own, children) * 1024 / 1e6
