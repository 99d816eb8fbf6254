"""The papers' tables, filled by whichever experiments fit them. A demonstration fills none."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from jdsr.evaluation.scores import MODEL, Gain
from jdsr.imaging.cfa import is_bayer
from jdsr.report import published
from jdsr.report.published import JOINT, RAISE_TABLE, SEQUENTIAL, has_papers_layers, x4_figures, x4_network
from jdsr.report.results import Comparison, Result, Variant
from jdsr.report.tables import Cell, Grid, Sheet, budget, columns, describe_budget, gain_cell, set_title

Record = dict[str, Any]  # one row of tables.json

TRAINING_NOTE = "Training is steps x batch, and the time that it took. Each run's recipe is in the report."
INTERVAL_NOTE = "Brackets hold a 95% interval over the pictures."


def paper_sheets(comparisons: list[Comparison], results: list[Result]) -> list[Sheet]:
    real = [each for each in comparisons if not any(variant.scores.demonstration for variant in each.variants)]
    sheets = [_x4_sheet(real, results), *(_joint_sheet(each, results) for each in real), _arrays_sheet(real, results)]
    return [sheet for sheet in sheets if sheet]


def _x4_sheet(comparisons: list[Comparison], results: list[Result]) -> Sheet | None:
    """Of the dataset on which most of the paper's networks were trained, so that all rows saw the same pictures."""

    def networks(comparison: Comparison) -> set[str]:
        return {name for variant in comparison.variants if (name := x4_network(variant.scores.origins.get(MODEL)))}

    fitting = [each for each in comparisons if any(x4_figures(each.scores, name) for name in each.plain_test_sets)]
    comparison = max(fitting, key=lambda each: len(networks(each)), default=None)
    if not (comparison and networks(comparison)):
        return None
    sets, first = comparison.plain_test_sets, comparison.variants[0]
    data = [_x4_record("Bicubic", first, "bicubic", sets)]
    for network in published.X4_NETWORKS:
        variants = [
            variant for variant in comparison.variants if x4_network(variant.scores.origins.get(MODEL)) == network
        ]
        data += [_x4_record(network, variant, MODEL, sets) | _training(variant, results) for variant in variants]
        data += [] if variants else [_x4_record(network, first, None, sets)]

    def grid(title: str, figure: str, style: str, records: list[Record]) -> Grid:
        def cell(figures: Record) -> Cell:
            ours, theirs = figures.get(figure), figures.get("paper", {}).get(figure)
            tone = {True: "better", False: "worse", None: ""}[figures.get("reached") if figure == "psnr" else None]
            return Cell(
                "" if ours is None else format(ours, style), "" if theirs is None else f"({theirs:{style}})", tone
            )

        rows = [[Cell(record["row"]), *(cell(record["sets"][name]) for name in sets)] for record in records]
        return Grid([title, *sets], rows)

    psnr = grid("PSNR (dB)", "psnr", ".2f", data)
    rows = [
        [Cell(record["row"], record.get("network", "")), *row[1:], _verdict(record), _training_cell(record)]
        for record, row in zip(data, psnr.rows, strict=True)
    ]
    others = [variant.name for variant in comparison.variants if not x4_network(variant.scores.origins.get(MODEL))]
    return Sheet(
        key="x4",
        title=f"x4 super-resolution ({published.X4_SOURCE})",
        intro=f"Ours, with the paper's figure in parentheses. All trained on the pictures of {comparison.dataset}; "
        f"scored on {comparison.scores.settings.describe()}.",
        grids=[
            Grid([*psnr.head, "Verdict", "Training"], rows),
            grid("SSIM", "ssim", ".4f", data),
            grid("CPU seconds a picture", "seconds", ".2f", data),
            grid("dB over bicubic", "gain", "+.2f", data[1:]),
            *_further_grids(data, sets, comparison.variants),
        ],
        data=data,
        notes=[
            TRAINING_NOTE,
            "Each side's gain is over its own bicubic, which differs a little between the two.",
            f"Our seconds are {comparison.scores.timing}. The paper's are from a {published.X4_CPU}.",
            *([f"Not the paper's networks, and so left out: {', '.join(others)}."] if others else []),
        ],
    )


def _x4_record(network: str, variant: Variant, method: str | None, sets: list[str]) -> Record:
    """With no method, the paper's figures alone."""
    figures: dict[str, Record] = {name: {"benchmark": variant.scores.sets[name].benchmark} for name in sets}
    for name, ours in figures.items():
        if method:
            ours |= _measured(variant, name, method) | {"seconds": variant.seconds(name, method)}
            ours["gain"] = ours["psnr"] - variant.mean(name, "bicubic")
        if paper := x4_figures(variant.scores, name):
            ours["paper"] = paper[network]._asdict() | {"gain": round(paper[network].psnr - paper["Bicubic"].psnr, 2)}
            if method == MODEL:
                ours["reached"] = round(ours["psnr"], 2) >= paper[network].psnr  # as exactly as the paper states it
    return {"row": network, "sets": figures}


def _verdict(record: Record) -> Cell:
    if "training" not in record:
        return Cell("", "" if record["row"] == "Bicubic" else "not run")
    reached = {name: figures["reached"] for name, figures in record["sets"].items() if "reached" in figures}
    if all(reached.values()):
        return Cell("PSNR reached", tone="better")
    met = [name for name, is_reached in reached.items() if is_reached]
    return Cell(f"PSNR reached only on {', '.join(met)}" if met else "PSNR not reached", tone="worse")


def _joint_sheet(comparison: Comparison, results: list[Result]) -> Sheet | None:
    scores, sets = comparison.scores, comparison.plain_test_sets
    variants = [
        variant for variant in comparison.variants if has_papers_layers(variant.scores.origins.get(MODEL), "joint")
    ]
    if not (variants and published.is_joint_papers_task(scores.task) and scores.settings.protocol == "rgb"):
        return None

    def record(row: str, variant: Variant, method: str, paper: str | None = None) -> Record:
        figures = {name: _measured(variant, name, method) for name in sets}
        return {"row": row, "sets": figures, "paper": RAISE_TABLE[paper]._asdict() if paper else None}

    data, margins = [record("Malvar + bicubic", variants[0], "malvar+bicubic")], []
    for variant in variants:
        origins, rows = variant.scores.origins, []
        for method, cost in variant.scores.costs.items():
            if cost.steps == ["demosaicnet", "bicubic"]:
                rows.append(record("DemosaicNet + bicubic", variant, method))
            elif cost.steps[0] == "demosaicnet" and x4_network(origin := origins.get(cost.steps[1])) == "SRCNN":
                assert origin
                is_papers = origin.task.shrink == "bicubic"  # the paper took the released SRCNN
                knows = f"{cost.steps[1]}, trained on {origin.task.describe().partition(', ')[2]}"
                rows.append(record(SEQUENTIAL, variant, method, SEQUENTIAL if is_papers else None) | {"network": knows})
                margins.append(
                    {
                        "row": f"{variant.name} over {SEQUENTIAL}",
                        "network": knows,
                        "shrink": origin.task.shrink,
                        "sets": {name: _gain(variant, name, method) for name in sets},
                        "paper": {"mean": published.MARGIN} if is_papers else None,
                    }
                )
        data += [row for row in rows if row not in data]
    data += [record(JOINT, variant, MODEL, JOINT) | _training(variant, results) for variant in variants]

    def paper_cell(paper: Record | None) -> Cell:
        return _score_cell(paper) if paper else Cell()

    def margin_cells(margin: Record) -> list[Cell]:
        if not margin["paper"]:
            return [Cell(), Cell("", "the paper has no such row")]
        met = [name for name, gain in margin["sets"].items() if round(gain["mean"], 2) >= published.MARGIN]
        margin["reached"] = {name: name in met for name in sets}
        verdict = "reached" if met == sets else f"reached only on {', '.join(met)}" if met else "not reached"
        return [Cell(f"{published.MARGIN:+.1f}"), Cell(verdict, tone="better" if met == sets else "worse")]

    head = [*map(set_title, sets), "Paper, on RAISE"]
    score_rows = [[*_cells(row, _score_cell), paper_cell(row["paper"]), _training_cell(row)] for row in data]
    margin_rows = [[*_cells(row, _gain_cell), *margin_cells(row)] for row in margins]
    return Sheet(
        key="joint",
        title=f"Joint demosaicing and x2 super-resolution ({published.RAISE_SOURCE})",
        intro=f"Trained on the dataset {comparison.dataset}: {scores.task.describe()}. "
        f"Scored on {scores.settings.describe()}.",
        grids=[
            Grid(["PSNR (dB) / SSIM", *head, "Training"], score_rows),
            *([Grid(["Margin (dB)", *head, "Verdict"], margin_rows)] if margins else []),
            *_further_grids(data, sets, variants),
        ],
        data=data + margins,
        notes=[
            "The paper's figures are on 50 unnamed RAISE pictures, so only its margin can be compared with ours.",
            "Progressive steps blur more than one bicubic step. An SRCNN that knows only the one step, as the "
            f"paper's did, is at a disadvantage; one trained on progressive steps is the fair rival. {INTERVAL_NOTE}"
            if margins
            else "For the margin, add `demosaicers: [demosaicnet]`, and an x2 SRCNN under `compare_with`.",
            TRAINING_NOTE,
        ],
    )


def _arrays_sheet(comparisons: list[Comparison], results: list[Result]) -> Sheet | None:
    data: list[Record] = []
    for comparison in comparisons:
        task, scoring = comparison.scores.task, comparison.scores.settings.describe()
        for variant in comparison.variants:
            if task.cfa and not is_bayer(task.tile) and has_papers_layers(variant.scores.origins.get(MODEL), "joint"):
                figures = {}
                for name in comparison.plain_test_sets:
                    rival = variant.scores.best_classical(name)
                    classical = {"method": rival, **_measured(variant, name, rival)}
                    figures[name] = _measured(variant, name, MODEL) | {
                        "classical": classical,
                        "gain": _gain(variant, name, rival),
                    }
                row = task.cfa if isinstance(task.cfa, str) else "custom"
                conditions = f"x{task.scale}, {task.describe().partition(', ')[2]}; scored on {scoring}"
                data.append({"row": row, "conditions": conditions, "sets": figures} | _training(variant, results))
    if not data:
        return None
    sets = list(dict.fromkeys(name for record in data for name in record["sets"]))

    def cells(figures: Record | None) -> list[Cell]:
        if not figures:
            return [Cell(), Cell()]
        return [Cell(f"{figures['psnr']:.2f}", f"({figures['classical']['psnr']:.2f})"), _gain_cell(figures["gain"])]

    rows = [
        [
            Cell(row["row"], row["network"]),
            *(c for name in sets for c in cells(row["sets"].get(name))),
            _training_cell(row),
        ]
        for row in data
    ]
    head = [
        "Filter array",
        *(title for name in map(set_title, sets) for title in (name, f"Gain on {name}")),
        "Training",
    ]
    alike = defaultdict(list)
    for record in data:
        alike[record["conditions"]].append(record["row"])
    return Sheet(
        key="filter_arrays",
        title="The joint network on other colour filter arrays",
        intro="PSNR in dB, with bilinear demosaicing and bicubic enlargement in parentheses. The paper has no figures.",
        grids=[Grid(head, rows), *_further_grids(data, sets, [each for one in comparisons for each in one.variants])],
        data=data,
        notes=[*(f"{', '.join(names)}: {text}." for text, names in alike.items()), INTERVAL_NOTE],
    )


def _measured(variant: Variant, set_name: str, method: str) -> Record:
    further = {metric: variant.mean(set_name, method, metric) for metric in variant.scores.further_metrics}
    usual = {metric: variant.mean(set_name, method, metric) for metric in ("psnr", "ssim")}
    return usual | ({"further": further} if further else {})


def _further_grids(data: list[Record], sets: list[str], variants: list[Variant]) -> list[Grid]:
    """One for each metric of `evaluate.metrics`, with the rows that were scored by it."""
    grids = []
    for column in {each.metric: each for each in columns(variants)}.values():
        rows = []
        for record in data:
            means = [record["sets"].get(name, {}).get("further", {}).get(column.metric) for name in sets]
            if any(mean is not None for mean in means):
                cells = (Cell() if mean is None else column.cell(mean) for mean in means)
                rows.append([Cell(record["row"], record.get("network", "")), *cells])
        grids += [Grid([column.title, *map(set_title, sets)], rows)] if rows else []
    return grids


def _gain(variant: Variant, set_name: str, rival: str) -> Record:
    return variant.gain(set_name, rival).model_dump() | {"pictures": len(variant.scores.sets[set_name].pictures)}


def _training(variant: Variant, results: list[Result]) -> Record:
    """Which experiments a row is, their size where the paper leaves it open or ours differs, and what they cost."""
    network, size = variant.scores.origins[MODEL].network, ""
    if "blocks" in network:
        width, blocks = network["width"], network["blocks"]
        is_cut = width < published.JOINT_WIDTH or blocks < published.JOINT_BLOCKS
        size = f"{'cut down to ' * is_cut}width {width}, {blocks} block{'s' * (blocks != 1)}"
    elif "layers" in network:
        size = f"{network['layers']} layers"
    elif "kernels" in network:
        size = "-".join(map(str, network["kernels"]))
    return {
        "experiments": [run.name for run in variant.runs],
        "network": ", ".join(filter(None, [variant.label, size])),
        "training": budget(variant.runs, results),
        "failed": variant.has_failed,
    }


def _cells(record: Record, cell: Callable[[Record], Cell]) -> list[Cell]:
    return [Cell(record["row"], record.get("network", "")), *map(cell, record["sets"].values())]


def _score_cell(figures: Record) -> Cell:
    return Cell(f"{figures['psnr']:.2f}", f"/ {figures['ssim']:.4f}")


def _gain_cell(figures: Record) -> Cell:
    return gain_cell(Gain(mean=figures["mean"], interval=figures["interval"]), figures["pictures"])


def _training_cell(record: Record) -> Cell:
    if "training" not in record:
        return Cell()
    return Cell("FAILED" * record["failed"], describe_budget(record["training"]), "worse")
