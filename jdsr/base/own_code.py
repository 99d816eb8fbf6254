"""A user's own source: a file and all of theirs that it imports. It is fingerprinted, copied and loaded as a whole."""

import importlib.util
import os
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from types import ModuleType

from jdsr.base.code import hash_source, imports
from jdsr.base.hashing import hash_value
from jdsr.errors import JdsrError

BUILT_IN = PurePosixPath("jdsr/models")  # a network file anywhere else is the user's own
PACKAGE = "jdsr_own"  # holds the first file, so that its relative imports work wherever it lies
NOT_OWN = {"jdsr", "stages", *sys.stdlib_module_names}

_loaded: dict[Path, "OwnCode"] = {}  # by their first files


class OwnCode:
    """An import is looked for beside the file, in the folders above it, and on Python's path outside its libraries."""

    def __init__(self, file: Path) -> None:
        self.file = file.resolve()
        self._roots: dict[Path, set[Path]] = {}  # the files that are imported by name from each folder
        self._near: set[Path] = set()  # the first file, and those that it reaches by relative imports
        self._follow(self.file, None)
        self._top = Path(os.path.commonpath([file.parent for file in self._near]))
        self._package = f"{PACKAGE}_{hash_value(str(self.file))}"

    @property
    def files(self) -> dict[str, Path]:
        """Each file by its place in a copy, from which it loads as it does here."""
        named = {file.relative_to(root).as_posix(): file for root, files in self._roots.items() for file in files}
        return {self._place(file): file for file in self._near} | named

    @property
    def entry(self) -> str:
        """The first file's place in a copy."""
        return self._place(self.file)

    def fingerprint(self) -> str:
        return hash_value({place: hash_source(file) for place, file in self.files.items()})

    def load(self) -> ModuleType:
        """Afresh, since files of these names may have been loaded before an edit, or from another model's copy.

        Other code stays loaded beside it, such as a network beside a loss: either may import more as it runs.
        """
        if earlier := _loaded.pop(self.file, None):
            earlier._forget_modules()
            for root in set(map(str, earlier._roots)) & set(sys.path):
                sys.path.remove(root)
        self._forget_modules()
        _loaded[self.file] = self
        sys.path[:0] = map(str, self._roots)
        importlib.invalidate_caches()
        package = sys.modules[self._package] = ModuleType(self._package)
        package.__path__, package.__package__ = [str(self._top)], self._package
        with self.blamed():
            if (start := self._top / "__init__.py") in self._near:
                package.__file__ = str(start)
                exec(compile(start.read_bytes(), start, "exec"), vars(package))
            return _run(self.file, ".".join([self._package, *self.file.parent.relative_to(self._top).parts]))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the user's line in place of a traceback. A ValueError is how a network refuses its settings."""
        try:
            yield
        except (JdsrError, ValueError):
            raise
        except Exception as error:
            own = set(map(str, self.files.values()))
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
            where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else self.file
            raise JdsrError(f"{where}: {type(error).__name__}: {error}; mend that file") from None

    def _place(self, file: Path) -> str:
        return f"{PACKAGE}/{file.relative_to(self._top).as_posix()}"

    def _follow(self, file: Path, root: Path | None) -> None:
        found = self._near if root is None else self._roots.setdefault(root, set())
        if file in found:
            return
        found.add(file)
        try:
            wanted = list(imports(file))
        except SyntaxError as error:
            raise JdsrError(f"{file}, line {error.lineno}: {error.msg}; mend that file") from None
        for level, parts in wanted:
            if level and level <= len(file.parents):
                for other in _files_of(file.parents[level - 1], parts or ["__init__"]):
                    if root is None or other.is_relative_to(root):
                        self._follow(other, root)
            elif not level and parts[0] not in NOT_OWN and (folder := self._root_of(parts)):
                for other in _files_of(folder, parts):
                    self._follow(other, folder)

    def _root_of(self, parts: list[str]) -> Path | None:
        on_path = [Path(entry).resolve() for entry in sys.path]
        libraries = [folder for folder in on_path if {"site-packages", "dist-packages"} & set(folder.parts)]
        is_library = any(_files_of(folder, parts[:1]) for folder in libraries)
        borrowed = Counter(root for earlier in _loaded.values() for root in earlier._roots)
        further = [
            *self.file.parents,
            Path.cwd(),
            *(each for each in Counter(on_path) - borrowed if each not in libraries),
        ]
        # As for a script, a file beside it may hide a library. One further away, such as a clone of torch, may not.
        return next((each for each in ([self.file.parent] if is_library else further) if _files_of(each, parts)), None)

    def _forget_modules(self) -> None:
        tops = {self._package, *(place.partition("/")[0].removesuffix(".py") for place in self.files)}
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]


def _run(file: Path, package: str) -> ModuleType:
    """By its path, since a file's name need not be one that `import` takes."""
    importlib.import_module(package)
    spec = importlib.util.spec_from_file_location(f"{package}.{file.stem.replace('.', '_')}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _files_of(folder: Path, parts: list[str]) -> list[Path]:
    """What importing this name from this folder runs."""
    paths = [folder.joinpath(*parts[:count]) for count in range(1, len(parts) + 1)]
    candidates = (file for path in paths for file in (path / "__init__.py", path.with_name(f"{path.name}.py")))
    return [file for file in candidates if os.path.isfile(file)]  # noqa: PTH113 (which takes a closed folder for none)
