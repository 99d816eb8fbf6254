"""Timing each side in a process of its own, so that none inherits another's memory or caches."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

Work = Callable[[], Any]  # what is timed; its first result is what is compared
SetUp = Callable[[], Work]

ENOUGH_SECONDS = 5  # of timed work, after which no further round begins

_side: dict[str, Any] = {}  # in each side's process: its work, and that result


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


def race(sides: Mapping[str, SetUp], threads: int, runs: int = 5, warm: bool = True) -> dict[str, Timing]:
    """The sides take turns, so that a slow spell of the machine falls on all of them. Long work gets fewer runs."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in sides}
        for setting_up in [pool.submit(_set_up, sides[name], threads) for name, pool in pools.items()]:
            setting_up.result()
        times: dict[str, list[float]] = {name: [] for name in sides}
        for number in range(warm + runs):
            has_enough = sum(map(sum, times.values())) >= ENOUGH_SECONDS
            for name, pool in pools.items():
                if not (has_enough and times[name]):
                    seconds = pool.submit(_time).result()
                    if number >= warm or seconds >= ENOUGH_SECONDS:  # little of so long a run is warming up
                        times[name].append(seconds)
        return {
            name: Timing(statistics.median(times[name]), *pool.submit(_finish).result()) for name, pool in pools.items()
        }


def faster(
    work: str, target: float, timings: dict[str, Timing], differ: Callable[[Any, Any], float], within: float
) -> Verdict:
    """The lead of "ours" over the fastest rival, which counts only if every rival's output agrees with ours."""
    ours, rivals = timings["ours"], {name: timing for name, timing in timings.items() if name != "ours"}
    name, best = min(rivals.items(), key=lambda rival: rival[1].seconds)
    ratio = best.seconds / ours.seconds
    difference = max(differ(ours.output, rival.output) for rival in rivals.values())
    measured = f"{ratio:.2f}x: ours {ours}; {name} {best}; outputs differ by {difference:.1g}"
    return Verdict(work, measured, f"{target:g}x, within {within:g}", ratio >= target and difference <= within)


def _set_up(set_up: SetUp, threads: int) -> None:
    _side["work"] = set_up()
    threadpool_limits(threads)


def _time() -> float:
    start = time.perf_counter()
    output = _side["work"]()
    seconds = time.perf_counter() - start
    _side.setdefault("output", output)
    return seconds


def _finish() -> tuple[float, Any]:
    return _peak_megabytes(), _side["output"]


def _peak_megabytes() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if not psutil.LINUX:
        return max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, children) / 1e6
    # Linux's ru_maxrss would include the process that started this one.
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return max(own, children) * 1024 / 1e6
