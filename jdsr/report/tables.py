"""Putting experiments in one table wherever their scores can be compared."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from jdsr.evaluation.scores import MODEL, Gain, MethodCost, MethodScores, SetScores, paired_gain
from jdsr.report.published import Figures, context_rows, published_rows
from jdsr.report.results import Result


@dataclass(frozen=True)
class TableRow:
    name: str
    style: str  # the CSS class that colours it
    cost: MethodCost
    means: dict[str, float]
    seconds: float  # for one picture
    gain: Gain | None  # over the table's reference; none for the reference itself


@dataclass(frozen=True)
class Table:
    set_name: str
    scored: SetScores
    reference: str  # the best classical method
    rows: list[TableRow]
    published: Figures


@dataclass(frozen=True)
class Comparison:
    """The experiments that share a dataset and a protocol."""

    results: list[Result]
    tables: list[Table]
    context: Figures


def compare(results: list[Result], styles: dict[str, str]) -> list[Comparison]:
    groups = defaultdict(list)
    for result in results:
        fingerprints = tuple(scored.fingerprint for scored in result.scores.sets.values())
        groups[result.dataset, result.scores.task, result.scores.settings.describe(), fingerprints].append(result)
    return [
        Comparison(
            results=group,
            tables=[_table(group, set_name, styles) for set_name in group[0].set_names],
            context=context_rows(group[0].scores.task),
        )
        for group in groups.values()
    ]


def _table(results: list[Result], set_name: str, styles: dict[str, str]) -> Table:
    first = results[0].scores
    reference = first.best_classical(set_name)
    reference_scores = first.sets[set_name].methods[reference]

    def row(name: str, style: str, cost: MethodCost, method: MethodScores) -> TableRow:
        is_reference = cost.kind == "classical" and name == reference
        gain = None if is_reference else paired_gain(method.psnr, reference_scores.psnr)
        return TableRow(name, style, cost, method.means, fmean(method.seconds), gain)

    baselines, models = {}, {}
    for result in results:
        for name, method in result.scores.sets[set_name].methods.items():
            cost = result.scores.costs[name]
            if name == MODEL:
                models[result.label] = row(result.label, styles[result.name], cost, method)
            elif name not in baselines:
                baselines[name] = row(name, cost.kind, cost, method)
    # An experiment that another was compared with has a row of its own already.
    rows = [each for name, each in baselines.items() if each.cost.kind == "classical" or name not in models]
    return Table(set_name, first.sets[set_name], reference, [*rows, *models.values()], published_rows(first, set_name))
