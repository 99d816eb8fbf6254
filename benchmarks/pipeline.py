"""What a user of the pipeline waits for besides training, on the quick profile."""

import json
import shutil
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.projects import DATA_STAGES, editing_params, seconds_of, shorten_training
from benchmarks.race import Verdict
from jdsr.project.init import create_project
from tests.helpers import released_project

EXPERIMENTS = ("quick_joint", "quick_lpcn", "quick_lpcn_plus")
RAY_SHARE = 1.06  # half of what `release` finds for version 0.2.0
SAME_SCORE = 0.1  # dB; another processor's rounding moves a gain by up to half of this


def idle() -> Iterator[Verdict]:
    """First with one experiment, then with all three."""
    create_project(Path("project"))
    with chdir("project"):
        shorten_training(2)
        whole = Path("params.yaml").read_text("utf-8")
        with editing_params() as params:
            for name in EXPERIMENTS[1:]:
                del params["active"]["experiments"][name]
        seconds_of("dvc repro patches")
        one = _idle_seconds(EXPERIMENTS[:1])
        Path("params.yaml").write_text(whole, "utf-8")
        three = _idle_seconds(EXPERIMENTS[1:])
        status = min(seconds_of("dvc status") for _ in range(2))
    measured = f"{three / status:.2f}x: {three:.1f} s; dvc status {status:.1f} s"
    yield Verdict("dvc repro with nothing to do", measured, "at most 3x dvc status", three <= 3 * status)
    each = (three - one) / (len(EXPERIMENTS) - 1)
    yield Verdict("The same, for each further experiment", f"{each:.2f} s", "at most 0.5 s", each <= 0.5)


def ray() -> Iterator[Verdict]:
    create_project(Path("project"))
    with chdir("project"):
        more, plain = _ray_seconds()
    measured = f"{more / plain:.2f}x: {more:.1f} s; all of `jdsr train` for two steps {plain:.1f} s"
    yield Verdict("Ray's start and end", measured, f"at most {RAY_SHARE}x jdsr train", more <= RAY_SHARE * plain)


def release() -> Iterator[Verdict]:
    """Against version 0.2.0, from the git history. Each side trains in full, so this takes minutes."""
    create_project(ours := Path("ours").resolve())
    (released := Path("released").resolve()).mkdir()
    seconds, gains, rays = [], [], []
    for project in (ours, released_project(released)):
        with chdir(shutil.copytree(project, f"{project}_short")):
            rays.append(_ray_seconds())
        with chdir(project):
            seconds.append(seconds_of("dvc repro"))
            gains.append([_gain(name) for name in EXPERIMENTS])
    (now, _), (then, plain) = rays
    measured = f"{now / then:.2f}x: {now:.1f} s; 0.2.0 {then:.1f} s, which is {then / plain:.1f}x its `jdsr train`"
    yield Verdict("Ray's start and end, against 0.2.0", measured, "at most 0.5x", now <= then / 2)
    now, then = seconds
    ours_said, theirs_said = (", ".join(f"{gain:+.2f}" for gain in each) for each in gains)
    measured = f"{now / then:.2f}x: {now:.0f} s for {ours_said} dB; 0.2.0 {then:.0f} s for {theirs_said} dB"
    met = now <= then / 2 and all(new >= old - SAME_SCORE for new, old in zip(*gains, strict=True))
    yield Verdict("make repro, against 0.2.0", measured, f"at most 0.5x, within {SAME_SCORE} dB", met)


def _idle_seconds(untrained: tuple[str, ...]) -> float:
    train = f"from jdsr.cli.main import main; [main(['train', name, '--no-tracking']) for name in {untrained}]"
    seconds_of(f'python -c "{train}" && dvc repro')
    return min(seconds_of("dvc repro") for _ in range(2))


def _ray_seconds() -> tuple[float, float]:
    """How much longer the train stage takes than `jdsr train`, which has no Ray; and how long that takes."""
    shorten_training(2)
    run = "python -m stages " if Path("stages/__main__.py").is_file() else "python -m stages."  # as 0.2.0 has them
    for stage in DATA_STAGES:
        seconds_of(f"{run}{stage} quick_mosaics")
    shutil.copytree(".", "../twin", dirs_exist_ok=True)
    staged = seconds_of(f"{run}train quick_joint")
    with chdir("../twin"):
        plain = seconds_of("python -m jdsr train quick_joint")
    shutil.rmtree("../twin")
    return staged - plain, plain


def _gain(experiment: str) -> float:
    """Over the best classical method, on the test pictures."""
    metrics = json.loads(Path("results", experiment, "evaluate/metrics.json").read_text())
    scores = {method: each["psnr"] for method, each in metrics["samples"].items()}
    return scores.pop("model") - max(scores.values())
