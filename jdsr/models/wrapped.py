"""A plain nn.Module, which knows nothing of jdsr, as a Network."""

import inspect
import math
from collections.abc import Callable
from typing import Any, Self

import torch
from pydantic import ConfigDict, Field
from torch import Tensor, nn

from jdsr.base.plugins import keywords
from jdsr.models.network import Geometry, Network
from jdsr.settings import Settings, parse
from jdsr.task import Task


class WrappedArchitecture(Settings):
    """The keys other than these go to the module's constructor."""

    model_config = ConfigDict(extra="allow")
    name: str = "NETWORK"  # of the class, or of a function that makes the module
    value_range: float = Field(1, gt=0)  # what white is to the module; many published ones take 255


class Wrapped(Network):
    Architecture = WrappedArchitecture

    def __init__(self, architecture: WrappedArchitecture, task: Task, net: nn.Module) -> None:
        super().__init__(architecture, task)
        if not isinstance(net, nn.Module):
            raise ValueError(f"{architecture.name} makes a {type(net).__name__}; name a class of torch.nn.Module")
        self.net, self.value_range = net, architecture.value_range
        if isinstance(declared := getattr(net, "geometry", None), Geometry):
            self.geometry = declared

    def forward(self, observed: Tensor) -> Tensor:
        output = self.run_net(observed * self.value_range)
        return output if self.value_range == 1 else output / self.value_range

    def run_net(self, pictures: Tensor) -> Tensor:
        # `contiguous()` would leave a picture of one channel as channels last.
        return self.net(pictures.clone(memory_format=torch.contiguous_format))

    def to(self, *arguments: Any, **options: Any) -> Self:
        """Never channels last, in which the `view` calls of many modules fail."""
        options.pop("memory_format", None)
        return super().to(*arguments, **options)


def wrapping(
    make: Callable[..., nn.Module], values: dict[str, Any], where: str
) -> tuple[WrappedArchitecture, Callable[[Task], Network]]:
    """The settings, with the constructor's simple defaults so that weights outlive a change to those; and a maker."""
    parameters = inspect.signature(make).parameters.values()
    defaults = {each.name: each.default for each in parameters if _is_simple(each.default)}
    defaults = {key: value for key, value in defaults.items() if key not in WrappedArchitecture.model_fields}
    architecture = parse(WrappedArchitecture, defaults | values, where)
    # Defaults are not checked, since many disagree with their own annotations.
    changed = {k: value for k, value in (architecture.model_extra or {}).items() if (k, value) not in defaults.items()}
    checked = keywords(make, changed, where)
    return architecture, lambda task: Wrapped(architecture, task, make(**{key: checked[key] for key in changed}))


def _is_simple(value: object) -> bool:
    return type(value) in (bool, int, str, type(None)) or (type(value) is float and math.isfinite(value))
