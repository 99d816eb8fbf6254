"""Reading source files without running them: which others they import, and a fingerprint of what they say."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from jdsr.base.hashing import hash_value

SOURCE_ROOT = Path(__file__).resolve().parents[2]
SPEAKING = ("print", "warn")  # functions whose text is for people


def hash_code(*files: Path) -> dict[str, str]:
    """A fingerprint for each file of the package that is among these, or that they import."""
    ours = sorted(file for file in source_files(*files) if file.is_relative_to(SOURCE_ROOT / "jdsr"))
    return {file.relative_to(SOURCE_ROOT).as_posix(): hash_source(file) for file in ours}


@cache
def hash_package() -> str:
    """Of every byte of our source, the stages' too."""
    files = sorted(file for folder in ("jdsr", "stages") for file in (SOURCE_ROOT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def hash_source(file: Path) -> str:
    """Blind to comments, layout, docstrings and the wording of messages, and the same on every Python."""
    return _hash_source(file.read_bytes())


def source_files(*files: Path) -> set[Path]:
    """These files and every file of ours that they import, at any depth, inside functions too."""
    found: set[Path] = set()
    waiting = [file.resolve() for file in files]
    while waiting:
        file = waiting.pop()
        if file not in found:
            found.add(file)
            ours = (parts for level, parts in imports(file) if not level and parts[0] in ("jdsr", "stages"))
            waiting += [path for parts in ours if (path := SOURCE_ROOT.joinpath(*parts).with_suffix(".py")).is_file()]
    return found


def imports(file: Path) -> Iterator[tuple[int, list[str]]]:
    """All that may name a module: its number of leading dots, and the parts of its name."""
    for node in _import_statements(file.read_bytes()):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        else:
            module = node.module.split(".") if node.module else []
            yield from ((node.level, parts) for parts in (module, *([*module, alias.name] for alias in node.names)))


@cache
def _hash_source(source: bytes) -> str:
    return hash_value(_outline(_parse(source)))


@cache
def _import_statements(source: bytes) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(_parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]


@cache
def _parse(source: bytes) -> ast.Module:
    return ast.parse(source)


def _outline(node: object, spoken: bool = False) -> object:
    """A syntax tree as JSON, without the empty fields that newer Pythons add."""
    if isinstance(node, list):
        return [part for item in node if (part := _outline(item, spoken)) is not None]
    if not isinstance(node, ast.AST):
        return repr(node)
    text = node.value if isinstance(node, ast.Expr) else node if spoken else None
    if isinstance(text, ast.Constant) and isinstance(text.value, str):
        return None
    called = getattr(node, "func", None)
    spoken |= isinstance(node, ast.Raise) or getattr(called, "id", getattr(called, "attr", None)) in SPEAKING
    fields = {name: value for name, value in ast.iter_fields(node) if value is not None and value != []}
    return [type(node).__name__, {name: _outline(value, spoken or name == "msg") for name, value in fields.items()}]
