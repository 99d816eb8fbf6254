"""The one way to plug in a loss, a degradation or a metric: a function or class, named in params.yaml with its file.

fft                                          one of ours
{name: fft, weight: 0.05}                    with settings
{file: mine.py, name: edges, radius: 2}      the user's own; the other keys are its keyword arguments
"""

import importlib
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ConfigDict, create_model, model_validator

from jdsr.base.own_code import OwnCode
from jdsr.errors import JdsrError
from jdsr.settings import Settings, parse, suggest


class Plugin(Settings):
    """A subclass says where ours of its kind lie, and may add keys of its own, such as a loss's weight."""

    model_config = ConfigDict(extra="allow")
    BUILT_IN: ClassVar[str]  # a module, whose `__all__` lists them
    GIVEN: ClassVar[int]  # how many arguments each call brings, such as the output and the target
    OFFERED: ClassVar[tuple[str, ...]] = ()  # further ones, which a call brings if there is a parameter of that name

    name: str
    file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    def own_code(self) -> OwnCode | None:
        if self.file is None:
            return None
        if not Path(self.file).is_file():
            raise JdsrError(f"{self.file}: no such file; check the `file` of '{self.name}'")
        return OwnCode(Path(self.file))

    def load(self, where: str) -> Callable[..., Any]:
        """Ready to call: a function with its settings bound, or a class made with them."""
        own = self.own_code()
        module = own.load() if own else importlib.import_module(self.BUILT_IN)
        defined = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
        known = list(getattr(module, "__all__", defined))
        if self.name not in known:
            raise JdsrError(f"{where}: {self.file or 'jdsr'} has no '{self.name}'; {suggest(self.name, known)}")
        found = getattr(module, self.name)
        is_class = inspect.isclass(found)
        settings = keywords(found, self.model_extra or {}, where, *(() if is_class else (self.GIVEN, self.OFFERED)))
        with own.blamed() if own else nullcontext():
            return found(**settings) if is_class else partial(found, **settings)


def keywords(
    function: Callable[..., Any], values: dict[str, Any], where: str, given: int = 0, offered: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Settings checked against a signature and its annotations, but for the first `given` and the `offered`."""
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())[given:]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    fields: dict[str, Any] = {
        each.name: (
            Any if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for each in named
        if each.name not in offered
    }
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    config = ConfigDict(arbitrary_types_allowed=True, extra="allow" if takes_any else "forbid", protected_namespaces=())
    base = type("Keywords", (Settings,), {"model_config": config})
    return dict(parse(create_model("Keywords", __base__=base, **fields), values, where))
