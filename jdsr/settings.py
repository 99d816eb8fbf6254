"""Reading params.yaml into typed settings. Each settings class lives beside the code that uses it."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from jdsr.errors import JdsrError


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. A validator's ValueError should state the fix."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(values, Mapping) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in known:
                    raise PydanticCustomError("unknown_key", "{fix}", {"key": key, "fix": suggest(key, known)})
        return values

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_one(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and kind in (int, float, int | None, float | None):
            raise ValueError(f"must be a number, not {str(value).lower()}")
        return value


def suggest(wrong: object, known: list[str]) -> str:
    close = difflib.get_close_matches(str(wrong), known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"use one of: {', '.join(known)}"


def parse[T](kind: type[T], value: object, where: str) -> T:
    """Validate `value`, naming each fault by its dotted path under `where`."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise JdsrError("\n".join(_describe(fault, where) for fault in error.errors())) from None


def _describe(fault: ErrorDetails, where: str) -> str:
    keys = [*fault["loc"], fault["ctx"]["key"]] if fault["type"] == "unknown_key" else fault["loc"]
    path = ".".join(str(key) for key in (where, *keys) if key not in ("", "[key]")) or "params.yaml"
    match fault["type"]:
        case "unknown_key":
            return f"{path}: unknown key; {fault['msg']}"
        case "missing":
            return f"{path}: missing; add this key"
        case "string_type" if isinstance(fault["input"], int | float):
            return f"{path}: must be text, but YAML reads it as {str(fault['input']).lower()}; put it in quotes"
        case "value_error":
            return f"{path}: {fault['ctx']['error']}"
    return f"{path}: {fault['msg'].replace('Input should', 'must', 1)}, not {fault['input']!r}"


def load_yaml(text: str, path: Path) -> Any:
    # ruamel.yaml reads numbers such as 1e-05 as DVC does; PyYAML takes them for text.
    from ruamel.yaml import YAML, SafeConstructor, YAMLError

    def refuse_date(_: object, node: Any) -> None:
        raise JdsrError(
            f"{path}, line {node.start_mark.line + 1}: YAML takes {node.value} for a date, which DVC cannot read; "
            f'write "{node.value}", in quotes'
        )

    class Constructor(SafeConstructor):
        """A class of our own, since a constructor added to the library's would change DVC's reading too."""

    Constructor.add_constructor("tag:yaml.org,2002:timestamp", refuse_date)
    yaml = YAML(typ="safe")
    yaml.Constructor = Constructor
    try:
        return yaml.load(text)
    except (YAMLError, ValueError) as error:
        cause = str(error).replace('"<unicode string>"', str(path))
        raise JdsrError(f"{path}: not valid YAML; mend it where shown\n{cause}") from None


class Params:
    """The content of params.yaml."""

    def __init__(self, path: Path = Path("params.yaml")) -> None:
        if not path.is_file():
            raise JdsrError(f"{path}: not found; run this in a project folder, or make one with `jdsr init DIR`")
        try:
            self.text = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise JdsrError(f"{path}: not in UTF-8, which DVC needs; save it with that encoding") from None
        self.values = load_yaml(self.text, path)

    def get[T](self, kind: type[T], path: str) -> T:
        """The settings at a dotted path, such as `active.datasets.raise.task`."""
        value, walked = self.values, []
        for key in path.split("."):
            walked.append(key)
            if not isinstance(value, dict) or key not in value:
                known = f" (found: {', '.join(map(str, value))})" if isinstance(value, dict) else ""
                raise JdsrError(f"{'.'.join(walked)}: missing from params.yaml{known}; add this key")
            value = value[key]
        return parse(kind, value, path)
