"""MLflow's entry to a registered model. It is copied into each one, and imports jdsr from that model alone."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def _load_pyfunc(data: str) -> Any:
    # The process may hold another jdsr, or another version's. Each keeps the code that it came with.
    source = str(Path(data, "source"))
    theirs = _take_modules()
    sys.path.insert(0, source)
    try:
        return importlib.import_module("jdsr.registry.serving").ServedModel(Path(data))
    finally:
        sys.path.remove(source)
        _take_modules()
        sys.modules.update(theirs)


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "jdsr"}
