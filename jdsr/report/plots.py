"""Tables for `dvc plots`: a folder for each kind of chart, so that dvc.yaml need not name the experiments."""

from collections.abc import Iterable
from pathlib import Path

from jdsr.base.atomic import write_bytes
from jdsr.evaluation.scores import MODEL
from jdsr.report.results import Result


def write_plots(folder: Path, result: Result) -> None:
    for column in ("loss", "validation_psnr"):
        _write(folder / column / f"{result.name}.csv", f"step,{column}", result.curve(column))
    gains = []
    for name, scored in result.scores.sets.items():
        classical = scored.methods[result.scores.best_classical(name)].psnr
        gains += [(base, psnr - base) for base, psnr in zip(classical, scored.methods[MODEL].psnr, strict=True)]
    _write(folder / "gain" / f"{result.name}.csv", "classical_psnr,gain", gains)


def _write(path: Path, header: str, points: Iterable[tuple[float, float]]) -> None:
    write_bytes(path, "".join([f"{header}\n", *(f"{x:.7g},{y:.7g}\n" for x, y in points)]).encode())
