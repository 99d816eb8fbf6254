"""What a training run tells while it runs, and what it leaves in its folder."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jdsr.base.atomic import write_bytes, write_json
from jdsr.errors import JdsrError
from jdsr.settings import Settings

FORMAT = 1
WEIGHTS, HISTORY, RECORD = "weights.safetensors", "history.csv", "run.json"

# step, seconds, loss, learning_rate, validation_psnr, samples_per_second, data_wait_share and skipped_steps.
# A row lacks what was not measured at its step.
Row = dict[str, float]


@dataclass(frozen=True)
class Progress:
    """News from a run. After a resume, steps that were already told may be told again."""

    row: Row
    sample: np.ndarray | None = None  # 8-bit RGB: a validation crop as interpolated, as restored and as it is


Listener = Callable[[Progress], None]


class RunRecord(Settings):
    format: int = FORMAT
    key: str  # a hash of the settings, data and code: equal keys mean the same training
    settings: dict[str, Any]  # network, task, recipe and patch size
    data: dict[str, str]  # fingerprints of the train and valid splits
    precision: str
    best_step: int
    best_validation_psnr: float
    seconds: float


def write_record(folder: Path, record: RunRecord, history: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in history for name in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(history)
    write_bytes(folder / HISTORY, text.getvalue().encode())
    write_json(folder / RECORD, record.model_dump())


def read_record(folder: Path) -> RunRecord:
    if not (folder / RECORD).is_file():
        raise JdsrError(f"{folder / RECORD}: not found; train this experiment first, with `dvc repro` or `jdsr train`")
    return RunRecord(**json.loads((folder / RECORD).read_bytes()))


def read_history(folder: Path) -> list[Row]:
    with (folder / HISTORY).open(newline="") as file:
        return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]
