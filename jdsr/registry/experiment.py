"""What the registry needs of an experiment: its entry in params.yaml, its results, and the card that sums them up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import dataset_folder, evaluate_folder, train_folder
from jdsr.datasets.store import Dataset, fingerprint
from jdsr.errors import JdsrError
from jdsr.evaluation.plan import Trained
from jdsr.evaluation.protocol import LOWER_IS_BETTER, PSNR, EvaluateSettings, read_scoring
from jdsr.evaluation.scores import ENSEMBLE, MODEL, VALID, Scores, figure, read_scores
from jdsr.imaging.scorer import Metric
from jdsr.registry.versions import Lineage
from jdsr.settings import Params, Settings, parse
from jdsr.task import Task
from jdsr.tracking.runs import git_state
from jdsr.training.record import WEIGHTS, read_whole

# Part of every `jdsr.validation`, since 0.2.0. Change it only if a network would score otherwise and the classical
# baseline would not: promotion sees any other change of the scoring in that baseline's score.
SCORING_REVISION = "3031cded68b34c5c"
ROUNDING = 1e-3  # scores this close are one score, measured on two machines

Means = dict[str, dict[str, dict[str, float]]]  # by set, method and measure


class RegisterSettings(Settings):
    promote: bool = False  # try `jdsr promote` once on each new version; a refusal does not fail the pipeline
    choose_by: Metric | None = None  # what a champion must be best in; by default `train.choose_by`, or else PSNR


@dataclass(frozen=True)
class Experiment:
    name: str
    profile: str
    demonstration: bool
    dataset: Dataset
    network_file: str | None  # None where the weights say
    trusted_files: set[str]  # the network files of all experiments, which may be run
    evaluate: EvaluateSettings
    chosen_by: str  # the column of the metric that chooses champions
    register: RegisterSettings
    rival_weights: Callable[[], dict[str, Trained]]  # `compare_with` and the start, by their rows' names

    def validation(self) -> str:
        """Today's validation data and protocol."""
        return _validation_key(fingerprint(self.dataset.split("valid")), self.dataset.task, self.evaluate, False)


def read_experiment(
    params: Params, name: str, rival_weights: Callable[[Params, str], dict[str, Trained]]
) -> Experiment:
    where = f"active.experiments.{name}"
    entry, entries = params.get(dict[str, Any], where), params.get(dict[str, dict], "active.experiments").values()
    evaluate, chosen_by = read_scoring(entry, where)
    return Experiment(
        name=name,
        profile=params.get(str, "active.name"),
        demonstration=params.get(bool, "active.demonstration"),
        dataset=Dataset(dataset_folder(params.get(str, f"{where}.dataset"))),
        network_file=(entry.get("network") or {}).get("file"),
        trusted_files={file for each in entries if (file := (each.get("network") or {}).get("file"))},
        evaluate=evaluate,
        chosen_by=chosen_by,
        register=parse(RegisterSettings, entry.get("register") or {}, f"{where}.register"),
        rival_weights=lambda: rival_weights(params, name),
    )


def _validation_key(pictures: str, task: Task, settings: EvaluateSettings, is_ensemble: bool) -> str:
    scoring = settings.model_dump(mode="json", include={"protocol", "shave", "crop"}) | {"self_ensemble": is_ensemble}
    return hash_value([pictures, task.model_dump(mode="json"), scoring, SCORING_REVISION])


def validation_of(scores: Scores) -> str:
    """Validation scores can be compared when this is equal: the pictures, their degradation and the protocol."""
    return _validation_key(scores.sets[VALID].fingerprint, scores.task, scores.settings, scores.subject == ENSEMBLE)


def means_of(scores: Scores) -> Means:
    return {name: {method: each.means for method, each in one.methods.items()} for name, one in scores.sets.items()}


def are_alike(metric: str, one: float, other: float) -> bool:
    """Whether these are one score, measured on two machines. A further metric may have any scale."""
    return abs(one - other) <= ROUNDING * (1 if metric in LOWER_IS_BETTER else abs(one) / 10)


def beats(score: float, other: float, lower_is_better: bool) -> bool:
    return score < other if lower_is_better else score > other


def rivals_of(scores: Scores, metric: str) -> dict[str, float]:
    """The validation score of every method but the model and its self-ensemble."""
    methods = scores.sets[VALID].methods
    return {name: method.means[metric] for name, method in methods.items() if name not in (MODEL, ENSEMBLE)}


def beaten_by(scores: Scores) -> str:
    """The best rival on the validation pictures, unless the model beats it."""
    metric = scores.chosen_by
    rival = scores.best(VALID, list(rivals_of(scores, metric)), metric)
    ours, theirs = (scores.sets[VALID].methods[method].means[metric] for method in (scores.subject, rival))
    return "" if beats(ours, theirs, scores.lower_is_better[metric]) else f"{rival} ({figure(metric, theirs)})"


def are_scores_of(scores: Scores, lineage: Lineage) -> bool:
    psnr = scores.sets[VALID].methods[scores.subject].means["psnr"]
    return validation_of(scores) == lineage.validation and abs(psnr - lineage.valid_psnr) <= ROUNDING


class Outputs:
    """What training and evaluation left on disk, which is all that registering needs."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.name = experiment, experiment.name
        self.train, self.evaluate = train_folder(self.name), evaluate_folder(self.name)
        self.record, self.scores = read_whole(self.train), read_scores(self.evaluate)
        if self.scores.weights_sha256 != hash_file(self.train / WEIGHTS):
            raise JdsrError(f"{self.evaluate}: the scores of other weights; run `jdsr register {self.name}`")
        self.network_file: str = experiment.network_file or self.record.settings["network"]["file"]
        self.means = means_of(self.scores)
        self.lineage = self._lineage()

    def _lineage(self) -> Lineage:
        experiment, scores, git = self.experiment, self.scores, git_state()
        return Lineage(
            weights=scores.weights_sha256,
            key=self.record.key,
            demonstration=scores.demonstration or experiment.demonstration,
            profile=experiment.profile,
            git_commit=git.commit if git else "none",
            git_dirty=git.dirty if git else None,
            dataset=experiment.dataset.folder.name,
            task=scores.task.describe(),
            train_data=self.record.data["train"],
            valid_data=self.record.data["valid"],
            validation=validation_of(scores),
            valid_psnr=self.means[VALID][scores.subject]["psnr"],
            classical_psnr=self.means[VALID][scores.best_classical(VALID)]["psnr"],
            failure=self.record.failure or "",
            beaten_by=beaten_by(scores),
            chosen_by="" if scores.chosen_by == PSNR else scores.chosen_by,
        )


def model_card(outputs: Outputs, lineage: Lineage) -> str:
    """A version's description, in Markdown."""
    record, scores, task = outputs.record, outputs.scores, outputs.scores.task
    commit = f"commit {lineage.git_commit[:12]}" + (" with uncommitted changes" if lineage.git_dirty else "")
    paragraphs = [
        f"**Not a success**: {lineage.warning}." if lineage.warning else "",
        f"**{outputs.name}**: {lineage.task}.",
        "**A demonstration** of the pipeline, not a model to deploy." if lineage.demonstration else "",
        f"**Use.** Give float32 (N, {'1' if task.cfa else '3'}, H, W) sRGB values in [0, 1]: "
        f"{'a mosaic whose pattern starts at the top left' if task.cfa else 'red, green and blue'}. "
        f"It returns RGB as (N, 3, {task.scale}H, {task.scale}W), clipped to [0, 1].",
        f"**Training.** `{outputs.network_file}` on `{lineage.dataset}` (pixels {lineage.train_data}), "
        f"in {record.precision}. These are the weights of step {record.best_step}, the best on validation. "
        f"Registered from {'no git commit' if lineage.git_dirty is None else commit}.",
        f"**Scores** ({scores.settings.describe()}).",
        # As code, because MLflow sets a Markdown table's cells with no space between them.
        f"```\n{aligned(_score_rows(outputs))}\n```",
        f"Champions are chosen by `{lineage.chosen_by}` on `{VALID}`." if lineage.chosen_by else "",
        "The self-ensemble averages over flips. This version is served without it." if ENSEMBLE in scores.costs else "",
        f"**Limits.** Trained and scored on {'captured pairs' if task.is_captured else 'simulated inputs'}. "
        "Other blur, noise or compression will score lower, "
        "and restored detail is an estimate, not evidence.",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _score_rows(outputs: Outputs) -> list[list[str]]:
    """For each set: the model, its self-ensemble, the best classical method and the best of all others."""
    scores = outputs.scores
    further = [
        each for each in dict.fromkeys([*scores.further_metrics, scores.chosen_by]) if each not in (PSNR, "ssim")
    ]
    headings = [f"{each} ({'lower' if scores.lower_is_better[each] else 'higher'} is better)" for each in further]
    rows = [["Pictures", "Method", "PSNR (dB)", "SSIM", *headings]]
    for name, methods in outputs.means.items():
        best = scores.best(name, [each for each in methods if each not in (MODEL, ENSEMBLE)], scores.chosen_by)
        for method in dict.fromkeys([MODEL, ENSEMBLE, best, scores.best_classical(name)]):
            if means := methods.get(method):
                label = "this version" if method == MODEL else method
                figures = [f"{means[each]:.4g}" for each in further]
                rows.append([name, label, f"{means['psnr']:.2f}", f"{means['ssim']:.4f}", *figures])
    return rows


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
