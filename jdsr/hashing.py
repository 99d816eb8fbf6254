"""Fingerprints of files, values and code, which key everything kept outside DVC's outputs."""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

SOURCE_ROOT = Path(__file__).resolve().parent.parent


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def hash_value(value: object) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def hash_code(*files: Path) -> str:
    """A fingerprint of these files and the project code that they import, blind to comments and layout."""
    return hash_value(sorted(ast.unparse(_parse(file)) for file in source_files(*files)))


def source_files(*files: Path) -> set[Path]:
    """These files and every project file that they import, at any depth, inside functions too."""
    found: set[Path] = set()
    waiting = [file.resolve() for file in files]
    while waiting:
        file = waiting.pop()
        if file not in found:
            found.add(file)
            candidates = (SOURCE_ROOT / f"{name.replace('.', '/')}.py" for name in _imported_names(file))
            waiting += [path for path in candidates if path.is_file()]
    return found


def _imported_names(file: Path) -> Iterator[str]:
    for node in ast.walk(_parse(file)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
        else:
            continue
        yield from (name for name in names if name.startswith(("jdsr.", "stages.")))


def _parse(file: Path) -> ast.Module:
    return _without_docstrings(file.read_bytes())


@cache
def _without_docstrings(source: bytes) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:]
    return tree
