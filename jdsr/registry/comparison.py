"""A version's validation score beside the champion's and the classical baseline's, all on the same pictures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from jdsr.errors import JdsrError
from jdsr.registry.experiment import Experiment
from jdsr.registry.versions import CHAMPION, Model, Version, fetch_weights
from jdsr.tracking.store import Store

if TYPE_CHECKING:
    from jdsr.models.network import Network

CLASSICAL = "the classical baseline"


class NotComparable(Exception):
    """No fair comparison can be made. The message says why, and what would allow one."""


@dataclass(frozen=True)
class Comparison:
    psnr: float
    rivals: dict[str, float]
    validation: str
    rescored: bool


def compare(store: Store, model: Model, version: Version, experiment: Experiment | None) -> Comparison:
    """Recorded scores serve while they are all of today's validation data; otherwise everything is scored again."""
    try:
        champions = [model.version(CHAMPION)] if CHAMPION in model.aliases else []
        rivals = {f"champion version {champion.number}": champion for champion in champions}
        validation = experiment.validation() if experiment else version.lineage.validation
    except JdsrError as error:
        raise NotComparable(str(error)) from None
    if all(each.lineage.validation == validation for each in (version, *champions)):
        recorded = {label: rival.lineage.valid_psnr for label, rival in rivals.items()}
        recorded[CLASSICAL] = version.lineage.classical_psnr
        return Comparison(version.lineage.valid_psnr, recorded, validation, rescored=False)
    if experiment is None:
        raise NotComparable(
            "it and the champion were scored on different validation data; "
            f"to score both again, run this in a project whose active profile has the experiment {model.name}"
        )

    from jdsr.evaluation.evaluate import score_validation

    try:
        networks = {str(each): _load(store, each, experiment) for each in (version, *champions)}
        scores = score_validation(networks, experiment.dataset, experiment.evaluate)
    except JdsrError as error:
        raise NotComparable(f"it cannot be compared on today's validation data: {error}") from None
    again = {label: scores[str(rival)] for label, rival in rivals.items()} | {CLASSICAL: scores["classical"]}
    return Comparison(scores[str(version)], again, validation, rescored=True)


def _load(store: Store, version: Version, experiment: Experiment) -> "Network":
    from jdsr.models.weights import load_weights, read_description

    weights = fetch_weights(store, version)
    network = read_description(weights).network
    # Code from the registry is never run here: only a built-in network, or the file that params.yaml names.
    if not network.is_built_in and network.file != experiment.network_file:
        raise JdsrError(f"{version} needs {network.file}, which is not this experiment's network file")
    return load_weights(weights, network.file)
