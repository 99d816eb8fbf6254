"""`python -m benchmarks.quality`: validation PSNR against training time, for the papers' recipes and for ours.

Run it in a project whose `compact` profile is prepared. Each recipe is that of params.yaml, stopped by the clock, on
the same ground truth and on one thread. Finished curves are kept in results/_quality, so a second run only draws.
"""

import json
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from matplotlib.figure import Figure

from jdsr.base.atomic import atomic_path, write_json
from jdsr.base.layout import dataset_folder
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import PatchSettings
from jdsr.datasets.mosaic import make_inputs
from jdsr.datasets.patches import make_patches
from jdsr.datasets.store import Dataset
from jdsr.evaluation.contender import Contender
from jdsr.evaluation.protocol import Protocol
from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.network import Network
from jdsr.settings import Params
from jdsr.task import Task
from jdsr.training.batches import Batches
from jdsr.training.learner import Learner
from jdsr.training.recipe import Recipe
from jdsr.training.worker import TrainRuntime

FOLDER = Path("results/_quality")
THEIR_SECONDS, TARGET = 1200, 10
CROP = 384

Curve = list[tuple[float, float]]  # seconds of training, and PSNR


@dataclass(frozen=True)
class Contest:
    title: str
    ours: str  # experiments of the compact and the paper profile
    theirs: str
    their_label: str
    their_size: dict[str, int]


CONTESTS = (
    Contest("x4, luma", "compact_x4", "lpcn", "LPCN-SR", {}),
    Contest("x2 from a mosaic, RGB", "compact_joint", "joint", "joint network at our cost", {"width": 32, "blocks": 6}),
)


def curve(profile: str, name: str, size: dict[str, int], seconds: float) -> Curve:
    path = FOLDER / f"{name}.json"
    if not path.is_file():
        with tempfile.TemporaryDirectory() as folder:
            write_json(path, _train(profile, name, size, seconds, Path(folder)))
    return json.loads(path.read_bytes())


def _train(profile: str, name: str, size: dict[str, int], seconds: float, folder: Path) -> Curve:
    params, where = Params(), f"profiles.{profile}.experiments.{name}"
    data = f"profiles.{profile}.datasets.{params.get(str, f'{where}.dataset')}"
    task = params.get(Task, f"{data}.task").model_copy(update={"shrink": "bicubic"})
    (folder / "truth").symlink_to((dataset_folder("compact_x4") / "truth").resolve())
    make_inputs(folder, task, DataRuntime())
    make_patches(folder, params.get(PatchSettings, f"{data}.patches"))

    recipe = params.get(Recipe, f"{where}.train")
    torch.manual_seed(recipe.seed)
    network = build_network(NetworkSettings(**params.get(dict, f"{where}.network") | size), task)
    learner = Learner(network, recipe, TrainRuntime().start_worker(torch.device("cpu"), 1))
    batches, points, spent, due = Batches(Dataset(folder), recipe), [], 0.0, 4.0
    for step in range(recipe.steps):
        # On one thread this is the wall clock of an idle machine, whatever else runs.
        began = time.process_time()
        learner.step(step, *batches[step])
        spent += time.process_time() - began
        if spent >= due:
            points.append((spent, _score(learner.kept, Dataset(folder))))
            print(f"{name}: step {step + 1}, {spent:.0f} s, {points[-1][1]:.2f} dB", file=sys.stderr)
            if spent >= seconds:
                break
            due = min(1.4 * spent, seconds)
    return points


def _score(network: Network, dataset: Dataset) -> float:
    """By the benchmarks' protocol, since a luma network's own validation score is not that of an RGB one."""
    protocol, restore = Protocol(protocol="rgb" if dataset.task.cfa else "luma"), Contender(network)
    examples = (dataset.example(picture, CROP) for picture in dataset.split("valid"))
    return fmean(protocol.psnr(truth, restore(observed), grey=False) for observed, truth in examples)


def main() -> int:
    figure, met = Figure(figsize=(9, 3.4), layout="constrained"), []
    for axes, contest in zip(figure.subplots(1, 2), CONTESTS, strict=True):
        theirs = curve("paper", contest.theirs, contest.their_size, THEIR_SECONDS)
        ours = curve("compact", contest.ours, {}, THEIR_SECONDS / TARGET)
        best = max(psnr for _, psnr in theirs)
        reached = next((f"{seconds:.0f} s" for seconds, psnr in ours if psnr >= best), None)
        met.append(reached is not None)
        print(
            f"{contest.title}: theirs reaches {best:.2f} dB in {theirs[-1][0]:.0f} s. "
            f"Ours passes that by {reached or 'no time measured'}, and has {ours[-1][1]:.2f} dB at {ours[-1][0]:.0f} s."
        )
        axes.semilogx(*zip(*ours, strict=True), "o-", markersize=3, label="jdsr's compact network")
        axes.semilogx(*zip(*theirs, strict=True), "s-", markersize=3, label=f"{contest.their_label}, paper's recipe")
        axes.axhline(best, color="grey", linestyle=":")
        axes.set(title=contest.title, xlabel="seconds on one core", ylabel="validation PSNR (dB)")
        axes.set_ylim(best - 5, max(best, ours[-1][1]) + 0.5)
        axes.legend(loc="lower left", fontsize="small")
    with atomic_path(FOLDER / "time_to_quality.png") as partial:
        figure.savefig(partial, dpi=110)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
