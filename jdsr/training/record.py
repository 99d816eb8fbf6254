"""What a training run is, what it tells while it runs, and the folder that proves it finished."""

import csv
import io
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from jdsr.base.atomic import atomic_path, read_json, write_bytes, write_json
from jdsr.base.dvc_cache import discard_damaged
from jdsr.base.hashing import hash_file
from jdsr.base.layout import FINISHED, finished_folder
from jdsr.base.probe import Proof
from jdsr.errors import JdsrError
from jdsr.settings import Settings, parse

FORMAT = 2
WEIGHTS, HISTORY, RECORD = "weights.safetensors", "history.csv", "run.json"
MEND = (
    "copy the run's folder again, fetch that folder with `dvc pull --force FOLDER`, or delete the folder to train again"
)

# step, seconds, loss, learning_rate, validation_psnr, samples_per_second, data_wait_share and skipped_steps.
# With train.choose_by, also validation_LABEL.
# A row lacks what was not measured at its step.
Row = dict[str, float]


@dataclass(frozen=True)
class Progress:
    """News from a run. After a resume, steps that were already told may be told again."""

    row: Row
    sample: np.ndarray | None = None  # 8-bit RGB: a validation crop as interpolated, as restored and as it is


Listener = Callable[[Progress], None]


@dataclass(frozen=True)
class Start:
    """The weights that a setting, such as `train.start_from`, names today."""

    path: Path | None = None
    sha256: str | None = None
    problem: str | None = None  # why they cannot be had
    shipped: bool = False


class Run(Settings):
    """All that decides a run's weights. Format 1 has only the key and the settings."""

    format: int = FORMAT
    key: str  # the run's name, given when it began
    settings: dict[str, Any]  # network, task, recipe and patch size
    training_data: str = ""  # from `Dataset.training_key`
    start_sha256: str | None = None
    own_code: str | None = None  # of the user's files behind the network and all that is plugged in
    other_weights: dict[str, str] = Field(default_factory=dict)  # the hashes of a teacher's and the like, by name
    partial_start: dict[str, list[str]] | None = None  # the layers that were and were not loaded
    revision: int = 1  # of jdsr's training
    proof: Proof | None = None

    @property
    def steps(self) -> int:
        return self.settings["train"]["steps"]


class Choice(Settings):
    """The scores on the validation crops by which the checkpoint was chosen."""

    label: str
    lower_is_better: bool = False
    best: float
    start: float | None = None
    classical: float | None = None

    def spell(self, score: float) -> str:
        return f"{score:.2f} dB" if self.label == "psnr" else f"{self.label} of {score:.4g}"


class RunRecord(Run):
    data: dict[str, str]  # fingerprints of the train and valid splits
    precision: str
    best_step: int
    best_validation_psnr: float
    start_validation_psnr: float | None = None
    classical_validation_psnr: float | None = None
    chosen_by: Choice | None = None  # with train.choose_by; the PSNRs above are then those of its checkpoint
    seconds: float
    checkpoint: str | None = None  # the name of the last one, which lies beside this if the schedule can go on
    files: dict[str, str] = Field(default_factory=dict)  # the SHA-256 of each beside this one

    @property
    def choice(self) -> Choice:
        start, classical = self.start_validation_psnr, self.classical_validation_psnr
        return self.chosen_by or Choice(label="psnr", best=self.best_validation_psnr, start=start, classical=classical)

    @property
    def failure(self) -> str | None:
        """Why this training was no success, if it was none."""
        choice = self.choice
        best, classical = choice.spell(choice.best), choice.classical
        if self.best_step == 0:
            return f"no checkpoint beat the start's {best} on the validation crops; lower train.learning_rate"
        if classical is not None and (choice.best >= classical if choice.lower_is_better else choice.best <= classical):
            return (
                f"its {best} on the validation crops is no better than classical interpolation's "
                f"{choice.spell(classical)}; train for more steps, or at another train.learning_rate"
            )
        return None


def _write_history(folder: Path, history: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in history for name in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(history)
    write_bytes(folder / HISTORY, text.getvalue().encode())


def read_history(folder: Path) -> list[Row]:
    with (folder / HISTORY).open(newline="") as file:
        return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]


def write_record(folder: Path, record: RunRecord, history: list[Row] | None = None) -> None:
    """Last of a run's files, since it vouches for the others."""
    if history is not None:
        _write_history(folder, history)
    files = {name: hash_file(folder / name) for name in (WEIGHTS, HISTORY)}
    write_json(folder / RECORD, record.model_copy(update={"files": files}).model_dump())


def read_record(folder: Path) -> RunRecord:
    if not (path := folder / RECORD).is_file():
        raise JdsrError(f"{path}: not found; train this experiment first, with `dvc repro` or `jdsr train`")
    return parse(RunRecord, read_json(path, FORMAT, MEND), str(path))


def read_whole(folder: Path) -> RunRecord:
    """The record, once the files beside it have proved to be those that it was written for."""
    record = read_record(folder)
    if damaged := damaged_files(folder):
        raise JdsrError(f"{damaged[0]}: missing or damaged; {MEND}")
    return record


def damaged_files(folder: Path) -> list[Path]:
    try:
        recorded = read_record(folder).files
    except JdsrError:
        return [folder / RECORD]
    files = [folder / WEIGHTS, folder / HISTORY]
    return [file for file in files if not file.is_file() or recorded.get(file.name) not in (None, hash_file(file))]


def copy_run(source: Path, target: Path) -> None:
    """Make `target` hold this finished run and no other."""
    discard_damaged(damaged_files(target))
    checkpoint = read_record(source).checkpoint
    for file in filter(Path.is_file, (source / name for name in (WEIGHTS, HISTORY, checkpoint, RECORD) if name)):
        with atomic_path(target / file.name) as partial:
            shutil.copyfile(file, partial)
    for stale in target.glob("step-*.pt"):
        if stale.name != checkpoint:
            stale.unlink()


def kept_folder(experiment: str, record: RunRecord, weights: Path) -> Path:
    """Named by the weights too, since on a GPU the same run can end otherwise each time."""
    return finished_folder(experiment) / f"{record.key}-{hash_file(weights)[:8]}"


def keep(experiment: str, folder: Path) -> None:
    """Put a copy where no later run replaces it, and where DVC tracks it under every profile."""
    try:
        record = read_whole(folder)
    except JdsrError:
        return
    kept = kept_folder(experiment, record, folder / WEIGHTS)
    with suppress(JdsrError):
        if read_whole(kept) == record:
            return
    copy_run(folder, kept)


def keep_all() -> None:
    """Every experiment's result, whichever profile or machine made it."""
    FINISHED.mkdir(parents=True, exist_ok=True)
    for folder in FINISHED.parent.glob("[!_]*/*"):
        keep(folder.parent.name, folder)
