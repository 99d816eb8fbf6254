"""Joint demosaicing and super-resolution: `jdsr.develop` for raw files, `jdsr.upscale` for photographs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jdsr.api.develop import develop
    from jdsr.api.upscale import upscale

__all__ = ["develop", "upscale"]


def __getattr__(name: str) -> Any:
    # Loaded on use: torch takes seconds to import, and most stages and commands never need it.
    if name in __all__:
        return getattr(importlib.import_module(f"jdsr.api.{name}"), name)
    raise AttributeError(f"module 'jdsr' has no attribute {name!r}")
