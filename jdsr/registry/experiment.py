"""What the registry needs to know of an experiment in params.yaml."""

from dataclasses import dataclass
from typing import Any

from jdsr.base.code import SOURCE_ROOT, hash_code
from jdsr.base.hashing import hash_value
from jdsr.base.layout import dataset_folder
from jdsr.datasets.store import Dataset, fingerprint
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.settings import Params, Settings, parse
from jdsr.task import Task


class RegisterSettings(Settings):
    promote: bool = False  # try `jdsr promote` once on each new version; a refusal does not fail the pipeline


@dataclass(frozen=True)
class Experiment:
    name: str
    profile: str
    demonstration: bool
    dataset: Dataset
    network_file: str
    evaluate: EvaluateSettings
    register: RegisterSettings

    def validation(self) -> str:
        """Today's validation data and scoring."""
        return validation_key(fingerprint(self.dataset.split("valid")), self.dataset.task, self.evaluate)


def validation_key(pictures: str, task: Task, settings: EvaluateSettings) -> str:
    """Validation scores can be compared when this is equal: the pictures, their degradation and the scoring."""
    scoring = settings.model_dump(mode="json", exclude={"demosaicers", "compare_with"})  # which only add rows
    code = hash_code(SOURCE_ROOT / "jdsr/evaluation/evaluate.py")
    return hash_value([pictures, task.model_dump(mode="json"), scoring, code])


def read_experiment(params: Params, name: str) -> Experiment:
    where = f"active.experiments.{name}"
    return Experiment(
        name=name,
        profile=params.get(str, "active.name"),
        demonstration=params.get(bool, "active.demonstration"),
        dataset=Dataset(dataset_folder(params.get(str, f"{where}.dataset"))),
        network_file=params.get(str, f"{where}.network.file"),
        evaluate=params.get(EvaluateSettings, f"{where}.evaluate"),
        register=parse(RegisterSettings, params.get(dict[str, Any], where).get("register", {}), f"{where}.register"),
    )
