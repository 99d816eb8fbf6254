"""What an evaluation is to score, and whether that was done already. Asking needs no torch unless our code changed."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jdsr.base.code import SOURCE_ROOT, hash_code
from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.own_code import OwnCode
from jdsr.datasets.store import Dataset, StoredPicture, pixel_digest
from jdsr.errors import JdsrError
from jdsr.evaluation.examples import crops_are_whole
from jdsr.evaluation.protocol import PSNR, EvaluateSettings
from jdsr.evaluation.scores import START, VALID, Scores, read_scores


@dataclass(frozen=True)
class Trained:
    """A weights file, and the user's file that holds its network, unless that is built in."""

    path: Path
    own_file: str | None = None

    @cached_property
    def sha256(self) -> str:
        return hash_file(self.path)

    @cached_property
    def fingerprint(self) -> str:
        return hash_value([self.sha256, self.own_file and OwnCode(Path(self.own_file)).fingerprint()])


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    settings: EvaluateSettings
    trained: dict[str, Trained]  # the model, its start, and what it is compared with, each by its row's name
    demonstration: bool
    notes: list[str]
    chosen_by: str = PSNR

    @cached_property
    def sets(self) -> dict[str, list[StoredPicture]]:
        sets = defaultdict(list)
        for picture in self.dataset.split("valid") + self.dataset.split("test"):
            sets[VALID if picture.split == "valid" else picture.source].append(picture)
        return dict(sets)

    @cached_property
    def inputs(self) -> dict[str, str]:
        """Fingerprints of all that decides the scores, but for our own code."""
        pictures = {
            name: [(p.id, p.digest, p.grey, pixel_digest(self.dataset.pair(p)[0])) for p in some]
            for name, some in self.sets.items()
        }
        return {
            "pictures": hash_value([pictures, self.dataset.task.model_dump(mode="json", exclude_defaults=True)]),
            "settings": hash_value(
                self.settings.model_dump(exclude={"compare_with", "metrics"}, exclude_defaults=True)
            ),
            **{f"metric {metric.column}": metric.fingerprint() for metric in self.settings.metrics},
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
