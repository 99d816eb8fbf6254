"""What every table is made of, how it is written as text, and the rows of each set's scores."""

import re
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from jdsr.evaluation.scores import ENSEMBLE, START, VALID, Gain, MethodCost, paired_gain
from jdsr.report.results import Comparison, Result, Variant, is_validation

FEW_PICTURES = 5  # with fewer, a bootstrap's interval is far too narrow
STYLES = {"psnr": ("PSNR", ".2f"), "ssim": ("SSIM", ".4f"), "ciede2000": ("ΔE", ".2f"), "lpips": ("LPIPS", ".4f")}
LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", '"': r"\texttt{\char34}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "Δ": r"$\Delta$", "↓": r"$\downarrow$"}
)


@dataclass(frozen=True)
class Cell:
    text: str = ""
    aside: str = ""  # smaller, after the text
    tone: str = ""  # better, worse or unsure


@dataclass(frozen=True)
class Grid:
    head: list[str]
    rows: list[list[Cell]]

    def texts(self) -> list[list[str]]:
        rows = [self.head]
        for name, *cells in self.rows:
            label = f"{name.text} ({name.aside})" if name.aside else name.text
            rows.append([label, *(f"{cell.text} {cell.aside}".strip() for cell in cells)])
        return rows


@dataclass(frozen=True)
class Sheet:
    """A titled result, for the page, tables.md and tables.json alike. `data` holds its figures unrounded."""

    key: str
    title: str
    intro: str
    grids: list[Grid]
    data: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        parts = [f"## {_escaped(self.title)}", _escaped(self.intro)]
        for grid in self.grids:
            lines = [f"| {' | '.join(map(_escaped, row))} |" for row in grid.texts()]
            parts.append("\n".join([lines[0], "|" + "---|" * len(grid.head), *lines[1:]]))
        return "\n\n".join(filter(None, [*parts, "\n".join(f"- {_escaped(note)}" for note in self.notes)]))

    def latex(self) -> str:
        """A tabular for each grid, for a preamble with booktabs."""
        lines = [f"% {_for_latex(text)}" for text in (self.title, self.intro, *self.notes)]
        for grid in self.grids:
            # The braces keep a leading [ or * from being read as part of the line end before it.
            head, *rows = (f"{{}}{' & '.join(map(_for_latex, row))} \\\\" for row in grid.texts())
            lines += ["", rf"\begin{{tabular}}{{l{'r' * (len(grid.head) - 1)}}}", r"\toprule", head, r"\midrule"]
            lines += [*rows, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"


def _for_latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX).replace("--", "-{}-")


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*<>|&~]|(?<=\])\(|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))


def set_title(name: str) -> str:
    return name.replace(VALID, "validation", 1) if is_validation(name) else name


@dataclass(frozen=True)
class Column:
    """How a metric is shown."""

    metric: str
    lower_is_better: bool = False
    key: str | None = None  # of a further metric, since two experiments may give one name to different ones

    @property
    def title(self) -> str:
        return STYLES.get(self.metric, [self.metric])[0] + " ↓" * self.lower_is_better

    @property
    def heading(self) -> str:
        return self.title + " (dB)" * (self.metric == "psnr")

    @property
    def style(self) -> str:
        return STYLES[self.metric][1] if self.metric in STYLES else ".4g"  # the user's own may be of any size

    def is_in(self, variant: Variant) -> bool:
        return self.metric in variant.scores.lower_is_better and variant.scores.metric_key(self.metric) == self.key

    def cell(self, mean: float, spread: float | None = None) -> Cell:
        return Cell(format(mean, self.style), "" if spread is None else f"± {spread:{self.style}}")

    def gain_cell(self, gain: Gain, is_reliable: bool = True) -> Cell:
        """Coloured only where the interval can be relied on, and lies on one side of zero."""
        text, *ends = (f"{value:+{self.style}}" for value in (gain.mean, *(gain.interval or ())))
        is_clear = is_reliable and gain.interval and (gain.interval[0] > 0 or gain.interval[1] < 0)
        tone = "unsure" if not is_clear else "better" if (gain.mean < 0) == self.lower_is_better else "worse"
        return Cell(text, f"[{', '.join(ends)}]" if ends else "", tone)


def columns(variants: list[Variant]) -> list[Column]:
    """Every metric that any of them was scored by, PSNR first."""
    found = (
        Column(metric, lower, variant.scores.metric_key(metric))
        for variant in variants
        for metric, lower in variant.scores.lower_is_better.items()
    )
    return list(dict.fromkeys(found))


def gain_cell(gain: Gain, pictures: int) -> Cell:
    return Column("psnr").gain_cell(gain, pictures >= FEW_PICTURES)


def budget(runs: list[Result], results: list[Result]) -> dict[str, Any]:
    """What training took, for one run; and under "start", what the weights that it began from took."""
    first = runs[0]
    earlier = [each for each in results if each.scores.weights_sha256 == first.record.start_sha256]
    others = [each for each in results if each is not first]
    named = first.settings.get("train.start_from")
    return {
        "steps": first.settings["train.steps"],
        "batch": first.settings["train.batch"],
        "minutes": fmean(run.record.seconds for run in runs) / 60,
        "start": {"name": earlier[0].name, **budget(earlier[:1], others)} if earlier else named and {"name": named},
    }


def describe_budget(spent: dict[str, Any]) -> str:
    minutes, start = spent["minutes"], spent["start"]
    text = f"{spent['steps']:,} x {spent['batch']}, {minutes:,.{0 if minutes >= 10 else 1}f} min"
    if not start:
        return text
    return f"{text}, after {start['name']}" + (f"'s {describe_budget(start)}" if "steps" in start else "")


@dataclass(frozen=True)
class ScoreRow:
    name: str
    variant: Variant
    method: str
    cost: MethodCost
    gain: Gain | None  # over the set's best classical method; none for that method itself
    repeats: list[tuple[Variant, str]] = field(default_factory=list)  # the same method, as other experiments scored it

    def cell(self, set_name: str, column: Column) -> Cell:
        for variant, method in [(self.variant, self.method), *self.repeats]:
            if column.is_in(variant):
                where = set_name, method, column.metric
                has_spread = self.cost.kind in ("model", "ensemble") and column.metric == "psnr"
                return column.cell(variant.mean(*where), variant.spread(*where) if has_spread else None)
        return Cell()


def score_rows(comparison: Comparison, set_name: str) -> list[ScoreRow]:
    """Every method once, however many experiments were compared with it, and the experiments' own models last."""
    reference = comparison.scores.best_classical(set_name)
    reference_psnr = comparison.variants[0].pictures(set_name, reference)
    models = {(run.scores.weights_sha256,) for variant in comparison.variants for run in variant.runs}
    rivals: dict[tuple[str, ...], ScoreRow] = {}
    own = []
    for variant in comparison.variants:
        origins = variant.scores.origins
        for method, cost in variant.scores.costs.items():
            gain = None if method == reference else paired_gain(variant.pictures(set_name, method), reference_psnr)
            identity = tuple(origins[step].sha256 if step in origins else step for step in cost.steps or [method])
            if cost.kind in ("model", "ensemble"):
                name = f"{variant.label}, self-ensemble" if method == ENSEMBLE else variant.label
                own.append(ScoreRow(name, variant, method, cost, gain))
            elif identity in rivals:
                rivals[identity].repeats.append((variant, method))
            elif identity not in models:
                name = f"start of {variant.name}" if method == START else method
                rivals[identity] = ScoreRow(name, variant, method, cost, gain)
    return [*rivals.values(), *own]
