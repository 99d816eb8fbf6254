"""What an evaluation is to score, and whether that was done already. Asking needs no torch unless our code changed."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from jdsr.base.code import SOURCE_ROOT, hash_code
from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import in_workspace
from jdsr.base.own_code import OwnCode
from jdsr.datasets.store import Dataset, StoredPicture, fingerprint, pixel_digest
from jdsr.errors import JdsrError
from jdsr.evaluation.examples import crops_are_whole
from jdsr.evaluation.protocol import PSNR, EvaluateSettings
from jdsr.evaluation.scores import START, VALID, Scores, read_scores
from jdsr.imaging.chain import Degradations
from jdsr.training.outside import Outside, hash_weights

if TYPE_CHECKING:
    from jdsr.models.network import Network


@dataclass(frozen=True)
class Trained:
    """A weights or ONNX file, and the user's file that holds its network, if it needs one."""

    path: Path
    own_file: str | None = None

    @property
    def is_onnx(self) -> bool:
        return self.path.suffix.lower() == ".onnx"

    @cached_property
    def sha256(self) -> str:
        return hash_file(self.path)

    @cached_property
    def fingerprint(self) -> str:
        return hash_value([self.sha256, self.own_file and OwnCode(Path(self.own_file)).fingerprint()])

    def load(self) -> "Network":
        from jdsr.inference.loading import load_model  # on use: it imports torch

        return load_model(self.path, self.own_file)


@dataclass(frozen=True)
class PictureSet:
    pictures: list[StoredPicture]
    degradation: str | None = None  # a name in `evaluate.degradations`
    steps: Degradations | None = None  # which it stands for, in place of the task's own

    def fingerprint(self) -> str:
        plain = fingerprint(self.pictures)
        return plain if self.steps is None else hash_value([plain, _fingerprint_steps(self.steps)])


def weights_of_metrics(settings: EvaluateSettings) -> dict[str, str]:
    """Fingerprints of the files and folders that metrics name as `weights`. A missing one is its metric's to report."""
    paths = {name: in_workspace(name) for name in Outside.of(None, settings).weights}
    return {f"weights in {name}": hash_weights(path) for name, path in paths.items() if path.exists()}


def _fingerprint_steps(steps: Degradations) -> str:
    """Of their settings and the user's code. Ours are known by a probe."""
    settings = [step.model_dump(mode="json", exclude={"file"}) for step in steps]
    return hash_value([settings, [own.fingerprint() for step in steps if (own := step.own_code())]])


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    settings: EvaluateSettings
    trained: dict[str, Trained]  # the model, its start, and what it is compared with, each by its row's name
    demonstration: bool
    notes: list[str]
    chosen_by: str = PSNR

    @cached_property
    def pictures(self) -> dict[str, list[StoredPicture]]:
        """The validation pictures, and each test source's."""
        sets = defaultdict(list)
        for picture in self.dataset.split("valid") + self.dataset.split("test"):
            sets[VALID if picture.split == "valid" else picture.source].append(picture)
        return dict(sets)

    @cached_property
    def sets(self) -> dict[str, PictureSet]:
        """Each as the dataset has it, and then under each further degradation."""
        return {name: PictureSet(pictures) for name, pictures in self.pictures.items()} | {
            f"{name}+{degradation}": PictureSet(pictures, degradation, steps)
            for degradation, steps in self.settings.degradations.items()
            for name, pictures in self.pictures.items()
        }

    @cached_property
    def chains(self) -> dict[str, Degradations]:
        """Each list of degradations that is used, by its key in params.yaml."""
        further = {f"evaluate.degradations.{name}": steps for name, steps in self.settings.degradations.items()}
        return ({"task.degradations": own} if (own := self.dataset.task.degradations) else {}) | further

    @cached_property
    def inputs(self) -> dict[str, str]:
        """Fingerprints of all that decides the scores, but for our own code."""
        pictures = {
            name: [(p.id, p.digest, p.grey, pixel_digest(self.dataset.pair(p)[0])) for p in some]
            for name, some in self.pictures.items()
        }
        return {
            "pictures": hash_value([pictures, self.dataset.task.model_dump(mode="json", exclude_defaults=True)]),
            "settings": hash_value(
                self.settings.model_dump(exclude={"compare_with", "metrics", "degradations"}, exclude_defaults=True)
            ),
            **{key: _fingerprint_steps(steps) for key, steps in self.chains.items()},
            **{f"metric {metric.column}": metric.fingerprint() for metric in self.settings.metrics},
            **weights_of_metrics(self.settings),
            **{f"weights of {name}": trained.fingerprint for name, trained in self.trained.items()},
        }

    @cached_property
    def code(self) -> dict[str, str]:
        # Networks and metrics are loaded by name, so no import leads to them.
        named = [*(SOURCE_ROOT / "jdsr/models").glob("*.py"), SOURCE_ROOT / "jdsr/imaging/measures.py"]
        return hash_code(SOURCE_ROOT / "jdsr/evaluation/evaluate.py", *named)

    def earlier_scores(self, folder: Path) -> Scores | None:
        """The scores in this folder, if they are whole and of these very inputs. Their proof is yet to be checked."""
        try:
            scores = read_scores(folder)
        except JdsrError:
            return None
        then = dict(scores.inputs)
        if START not in self.trained:  # a start that can no longer be had takes nothing from its scores
            then.pop(f"weights of {START}", None)
        return scores if then == self.inputs and crops_are_whole(folder, scores) else None
