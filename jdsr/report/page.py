"""The report: one HTML page that needs no other file and no network, and its tables and curves as plain files."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from jdsr.base.atomic import write_bytes, write_json
from jdsr.evaluation.scores import RESAMPLES, VALID
from jdsr.report import charts, published, tables
from jdsr.report.charts import Chart, Series
from jdsr.report.papers import paper_sheets
from jdsr.report.results import Comparison, Result, as_typed, compare, flatten
from jdsr.report.seeds import seed_sheet
from jdsr.report.study import read_studies
from jdsr.report.tables import ScoreRow, Sheet

FORMAT = 1  # of tables.json
COLOURS = 8  # as many as style.css has


def write_report(page: Path, profile: str, results: list[Result]) -> None:
    """The page, and beside it tables.md, tables.json and plots/."""
    write_bytes(page, render_report(profile, results).encode())
    sheets = leading_sheets(results)
    texts = [sheet.markdown() for sheet in sheets] or ["No experiment of this profile fits a table of the papers."]
    write_bytes(page.with_name("tables.md"), ("\n\n".join(texts) + "\n").encode())
    listed = [{"table": sheet.key, "title": sheet.title, "rows": sheet.data} for sheet in sheets]
    write_json(page.with_name("tables.json"), {"format": FORMAT, "profile": profile, "tables": listed})
    # For `dvc plots`: a folder for each kind of chart, so that dvc.yaml need not name the experiments.
    for result in results:
        curves = {("step", column): result.curve(column) for column in ("loss", "validation_psnr")}
        for (x_name, y_name), points in (curves | {("classical_psnr", "gain"): result.gains()}).items():
            lines = [f"{x_name},{y_name}\n", *(f"{x:.7g},{y:.7g}\n" for x, y in points)]
            write_bytes(page.with_name("plots") / y_name / f"{result.name}.csv", "".join(lines).encode())


def leading_sheets(results: list[Result]) -> list[Sheet]:
    comparisons = compare(results)
    over_seeds = [sheet for each in comparisons if (sheet := seed_sheet(each, results))]
    return [*paper_sheets(comparisons, results), *read_studies([result.name for result in results]), *over_seeds]


def render_report(profile: str, results: list[Result]) -> str:
    comparisons = compare(results)
    variants = [variant for comparison in comparisons for variant in comparison.variants]
    styles = {variant.name: f"colour-{index % COLOURS}" for index, variant in enumerate(variants)}

    def style(row: ScoreRow) -> str:
        return row.cost.kind if row.cost.kind in ("classical", "learned") else styles[row.variant.name]

    def cost_chart(rows: list[ScoreRow], set_name: str) -> Chart:
        series = [
            Series(
                row.name, style(row), [(row.cost.flops_per_pixel, row.variant.mean(set_name, row.method))], str(number)
            )
            for number, row in enumerate(rows, 1)
        ]
        return Chart(series, "FLOPs for an input pixel", "PSNR (dB) against cost", log="x")

    def curves(comparison: Comparison, column: str, title: str) -> Chart:
        series = [
            Series(run.name, styles[each.name], run.curve(column)) for each in comparison.variants for run in each.runs
        ]
        return Chart(series, "Step", title, log="y" if column == "loss" else None)

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        short=charts.short_number,
        duration=lambda seconds: timedelta(seconds=round(seconds)),
        typed=as_typed,
        flat=flatten,
        set_title=tables.set_title,
    )
    environment.globals.update(
        VALID=VALID,
        RESAMPLES=RESAMPLES,
        charts=charts,
        published=published,
        tables=tables,
        cost_chart=cost_chart,
        curves=curves,
        style=style,
        styles=styles,
        demonstration=any(result.scores.demonstration for result in results),
    )
    return environment.get_template("page.html").render(
        profile=profile,
        results=results,
        comparisons=comparisons,
        sheets=leading_sheets(results),
        datasets={result.dataset: result.summary for result in results},
        source_lists=_source_lists(results),
    )


def _source_lists(results: list[Result]) -> list[tuple[list[str], dict[str, Any], dict[str, Any]]]:
    """(datasets, their sources' settings, each source's counts), once for all datasets that have the same."""
    lists: dict[str, tuple] = {}
    for result in {result.dataset: result for result in results}.values():
        described = result.sources, result.summary["sources"]
        lists.setdefault(repr(described), ([], *described))[0].append(result.dataset)
    return list(lists.values())
