"""The report: one HTML page that needs no other file and no network."""

from datetime import timedelta
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from jdsr.evaluation.scores import MODEL, RESAMPLES, VALID
from jdsr.report import published
from jdsr.report.charts import ERROR_LIMIT, ERROR_RAMP, Chart, Series, crop_addresses, short_number
from jdsr.report.results import Result
from jdsr.report.tables import Table, compare

COLOURS = 8  # as many as style.css has


def render_report(profile: str, results: list[Result]) -> str:
    styles = {result.name: f"colour-{index % COLOURS}" for index, result in enumerate(results)}

    def curves(shown: list[Result], column: str, title: str) -> Chart:
        series = [Series(result.name, styles[result.name], result.curve(column)) for result in shown]
        return Chart(series, "Step", title, log="y" if column == "loss" else None)

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=short_number, duration=lambda seconds: timedelta(seconds=round(seconds)))
    environment.globals.update(
        MODEL=MODEL,
        VALID=VALID,
        RESAMPLES=RESAMPLES,
        ERROR_LIMIT=ERROR_LIMIT,
        ERROR_RAMP=ERROR_RAMP,
        published=published,
        crop_addresses=crop_addresses,
        cost_chart=_cost_chart,
        curves=curves,
        styles=styles,
        demonstration=any(result.scores.demonstration for result in results),
    )
    return environment.get_template("page.html").render(
        profile=profile,
        results=results,
        comparisons=compare(results, styles),
        datasets={result.dataset: result.summary for result in results},
    )


def _cost_chart(table: Table) -> Chart:
    series = [
        Series(row.name, row.style, [(row.cost.flops_per_pixel, row.means["psnr"])], badge=str(number))
        for number, row in enumerate(table.rows, 1)
    ]
    return Chart(series, "FLOPs for an input pixel", "PSNR (dB) against cost", log="x")
