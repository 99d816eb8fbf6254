"""Settings that hold for a whole process, so that only our own commands, stages and workers ask for them."""

import atexit
import ctypes
import gc
import platform
import sys
from contextlib import AbstractContextManager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """Stop glibc from handing each freed tensor back to the system, only to fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 28)


def release_freed_memory() -> None:
    """Hand back what `reuse_freed_memory` has kept, before work that could not reuse it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def collect_rarely() -> None:
    """Importing torch, Ray and MLflow makes millions of lasting objects, which the collector would walk many times."""
    gc.set_threshold(200_000)
    atexit.register(_spare_the_last_collection)


def _spare_the_last_collection() -> None:
    if "triton" in sys.modules:  # which reports each of its objects that is not collected as a leak
        gc.unfreeze()
    else:
        gc.freeze()


def torch_owns_the_cores() -> AbstractContextManager:
    """For a block that uses both by turns. Each pool spins after its work, on the cores that the other then needs."""
    from threadpoolctl import threadpool_limits  # on use: a machine that only trains need not have it

    return threadpool_limits(1, user_api="blas")
