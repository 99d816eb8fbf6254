"""`make bench`, or `python -m benchmarks NAME...` for some. It needs an otherwise idle machine."""

import argparse
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from typing import TextIO

NAMES = {
    "downsize": "pictures",
    "prepare": "pictures",
    "batches": "batches",
    "inference": "networks",
    "step": "networks",
    "gpu": "networks",
    "score": "pictures",
    "develop": "commands",
    "workers": "commands",
}


@contextmanager
def own_output() -> Iterator[TextIO]:
    """Standard output for the verdicts alone: what the timed work prints goes to standard error."""
    with os.fdopen(os.dup(1), "w", buffering=1) as output:
        os.dup2(2, 1)
        yield output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or list(NAMES)
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}; use {', '.join(NAMES)}")
    met = []
    with own_output() as output:
        for name in names:
            benchmark = getattr(importlib.import_module(f"benchmarks.{NAMES[name]}"), name)
            with tempfile.TemporaryDirectory(prefix="jdsr-bench-") as folder, chdir(folder):
                for verdict in benchmark():
                    met.append(verdict.met)
                    word = "met   " if verdict.met else "MISSED"
                    print(f"{word} {verdict.work} (target: {verdict.target})\n       {verdict.measured}", file=output)
        print(f"{sum(met)} of {len(met)} targets met", file=output)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
