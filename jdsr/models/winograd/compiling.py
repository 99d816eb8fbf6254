"""Compiling with Numba once for a machine, whichever copy of the code asks.

Numba files its results under the source's path, so each new project and each registered model would compile anew.
Here they go under the source's content, in the user's cache folder or in NUMBA_CACHE_DIR.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core import caching

from jdsr.base.hashing import hash_file, hash_value
from jdsr.models.winograd.steps import GROUPS

SOURCES = [Path(__file__).with_name(name) for name in ("compiling.py", "loops.py", "steps.py")]
# With the processor too: nodes may share a home folder, and Numba's index does not bear writers that differ.
VERSION = hash_value([*map(hash_file, SOURCES), GROUPS, numba.__version__, get_host_cpu_name()])
DAMAGE = (OSError, EOFError, pickle.UnpicklingError)


class _ByContent:
    @classmethod
    def get_suitable_cache_subpath(cls, _: str) -> str:
        return f"jdsr_{VERSION}"


class _Chosen(_ByContent, caching.UserProvidedCacheLocator):
    """NUMBA_CACHE_DIR, if that is set."""


class _Users(_ByContent, caching.UserWideCacheLocator):
    """As ~/.cache/numba."""


class _Places(caching.CompileResultCacheImpl):
    # The first that can be written.
    _locator_classes = [_Chosen, _Users, caching.InTreeCacheLocator]  # noqa: RUF012


class _ForgivingCache(caching.FunctionCache):
    """A damaged file or a full disk costs a compilation, and not the result."""

    _impl_class = _Places

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except DAMAGE:
            with suppress(OSError):
                self.flush()  # or a damaged index would refuse every new result

    def save_overload(self, *arguments: Any) -> None:
        with suppress(*DAMAGE):
            super().save_overload(*arguments)


def compiled(**options: Any) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        # A registered model runs its own version of this code, perhaps beside another, and outside sys.modules.
        # So give Numba a module that it can always import, and a name that no other version has.
        function.__module__, function.__qualname__ = "numba", f"{function.__name__}_{VERSION}"
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no folder can be written, so each process compiles anew
            dispatcher._cache = _ForgivingCache(function)
        return dispatcher

    return decorate
