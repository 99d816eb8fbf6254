"""The device that a project's params.yaml asks for."""

from typing import Any

from jdsr.base.device import DeviceName
from jdsr.errors import JdsrError
from jdsr.settings import Params, parse


def project_device(params: Params) -> str | None:
    """`runtime.train.device` is where format 1 first had the key."""
    for path in ("runtime.device", "runtime.train.device"):
        try:
            value = params.get(object, path)
        except JdsrError:
            continue
        if value is not None:
            kind: Any = DeviceName
            return parse(kind, value, path)
    return None


def device_here() -> str | None:
    """For commands that also run outside a project."""
    try:
        params = Params()
    except JdsrError:
        return None
    return project_device(params)
