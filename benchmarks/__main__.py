"""`make bench`, or `python -m benchmarks NAME...` for some. It needs an otherwise idle machine."""

import argparse
import importlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from typing import TextIO

from benchmarks.race import Verdict

NAMES = {
    "downsize": "pictures",
    "prepare": "pictures",
    "batches": "batches",
    "inference": "networks",
    "step": "networks",
    "score": "pictures",
    "develop": "commands",
    "upscale": "commands",
    "workers": "commands",
    "idle": "pipeline",
    "ray": "pipeline",
    "release": "pipeline",
}
ON_REQUEST = ("release",)  # which would nearly double the time


@contextmanager
def own_output() -> Iterator[TextIO]:
    """Standard output for the verdicts alone: what the timed work prints goes to standard error."""
    with os.fdopen(os.dup(1), "w", buffering=1) as output:
        os.dup2(2, 1)
        yield output


def verdicts(name: str) -> Iterator[Verdict]:
    """A benchmark that fails has missed, and the others still run."""
    try:
        with tempfile.TemporaryDirectory(prefix="jdsr-bench-") as folder, chdir(folder):
            yield from getattr(importlib.import_module(f"benchmarks.{NAMES[name]}"), name)()
    except Exception as error:
        traceback.print_exc()
        yield Verdict(name, f"{type(error).__name__}: see the traceback", "that it runs", met=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or [name for name in NAMES if name not in ON_REQUEST]
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}; use {', '.join(NAMES)}")
    met, began = [], time.monotonic()
    with own_output() as output:
        for name in names:
            for verdict in verdicts(name):
                met.append(verdict.met)
                word = "met   " if verdict.met else "MISSED"
                print(f"{word} {verdict.work} (target: {verdict.target})\n       {verdict.measured}", file=output)
        print(f"{sum(met)} of {len(met)} targets met, in {time.monotonic() - began:.0f} s", file=output)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
