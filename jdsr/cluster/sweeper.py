"""Clears a private Ray away when its driver ends, even by kill -9, which Ray's own agents outlive by minutes."""

import os
import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

LOOK_SECONDS = 1


@contextmanager
def swept(folder: str) -> Iterator[None]:
    """On leaving, or on this process's death, end the raylets that it started with all their offspring."""
    # In a session of its own, so that Ctrl-C passes it by. It sees the end as the closing of its input.
    with subprocess.Popen([sys.executable, "-P", __file__, folder], stdin=subprocess.PIPE, start_new_session=True):
        yield


def sweep(folder: str) -> None:
    driver = psutil.Process(os.getppid())
    seen: set[psutil.Process] = set()
    while not select.select([sys.stdin], [], [], LOOK_SECONDS)[0]:
        with suppress(psutil.Error):
            for child in driver.children():
                if child.name() == "raylet":
                    seen.update([child, *child.children(recursive=True)])
    for process in seen:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sweep(sys.argv[1])
