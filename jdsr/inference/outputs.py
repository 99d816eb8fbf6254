"""Which file each input becomes, and the promise that nothing is overwritten unasked."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from jdsr.errors import JdsrError
from jdsr.files.read import find_pictures
from jdsr.files.write import FORMATS, format_of


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    refusal: str | None = None  # why it must not be done


def check_output(output: Path, sources: Iterable[Path], overwrite: bool) -> None:
    if refusal := _refusal(output, {_identity(source) for source in sources}, overwrite):
        raise JdsrError(refusal)


def plan_jobs(
    inputs: list[Path], out: str, wanted: Callable[[Path], bool], kind: str | None, default_kind: str, overwrite: bool
) -> list[Job]:
    """`wanted` picks among a folder's pictures, and `kind` is the format that the user asked for."""
    target = Path(out)
    if len(inputs) == 1 and not inputs[0].is_dir() and not target.is_dir() and not out.endswith(("/", "\\")):
        if not target.suffix:
            target = target.with_suffix(f".{kind or default_kind}")
        if kind not in (None, format_of(target)):
            raise JdsrError(f"{target}: the name does not match --format {kind}; change one, or leave out --format")
        outputs = {inputs[0]: target}
    elif target.is_file() or (target.suffix.lower() in FORMATS and not target.exists()):
        raise JdsrError(f"{target}: names a file, but a folder or several files go into a folder; give -o a folder")
    else:
        outputs = _name_outputs(_gather(inputs, target, wanted), target, kind or default_kind)
    protected = {_identity(source) for source in outputs}
    return [Job(source, output, _refusal(output, protected, overwrite)) for source, output in outputs.items()]


def _gather(inputs: list[Path], target: Path, wanted: Callable[[Path], bool]) -> dict[Path, Path]:
    """Each source once, with its path under the folder that it was found in."""
    found: dict[Path, tuple[Path, Path]] = {}
    for given in inputs:
        if not given.is_dir():
            found.setdefault(given.resolve(), (given, Path(given.name)))
            continue
        pictures = [path for path in find_pictures(given) if wanted(path)]
        if given.resolve() in target.resolve().parents:  # an earlier run's results are not inputs
            pictures = [path for path in pictures if not path.resolve().is_relative_to(target.resolve())]
        if not pictures:
            raise JdsrError(f"{given}: holds no file for this command; check the folder, and --help for what it takes")
        for path in pictures:
            found.setdefault(path.resolve(), (path, path.relative_to(given)))
    return dict(found.values())


def _name_outputs(names: dict[Path, Path], target: Path, kind: str) -> dict[Path, Path]:
    """`a.jpg` becomes `a.png`. Beside an `a.tif` it becomes `a.jpg.png`, and after another `a.jpg`, `a.jpg-2.png`."""
    stems = Counter(_folded(name.with_suffix("")) for name in names.values())
    outputs, taken = {}, set()
    for source, name in names.items():
        stem = name if stems[_folded(name.with_suffix(""))] > 1 else name.with_suffix("")
        candidates = (target / f"{stem}{f'-{count}' if count > 1 else ''}.{kind}" for count in itertools.count(1))
        outputs[source] = next(path for path in candidates if _folded(path) not in taken)
        taken.add(_folded(outputs[source]))
    return outputs


def _refusal(output: Path, protected: set[tuple[int, int] | None], overwrite: bool) -> str | None:
    format_of(output)
    if not output.exists():
        return None
    if output.is_dir():
        return f"{output}: is a folder; name another output"
    if _identity(output) in protected:
        return f"{output}: is an input, and inputs are never overwritten; name another output"
    return None if overwrite else f"{output}: exists; add --overwrite to replace it"


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every link to a file and every spelling of its name."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None


def _folded(path: Path) -> str:
    """Many disks take names that differ only in letter case, or in how accents are encoded, for one name."""
    return unicodedata.normalize("NFC", str(path)).casefold()
