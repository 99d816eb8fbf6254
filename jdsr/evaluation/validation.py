"""The scores on which a promotion is decided. They never see a test picture."""

from statistics import fmean

from jdsr.datasets.store import Dataset
from jdsr.errors import JdsrError
from jdsr.evaluation.baselines import baselines, solves
from jdsr.evaluation.contender import Contender
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.models.network import Network


def score_validation(networks: dict[str, Network], dataset: Dataset, settings: EvaluateSettings) -> dict[str, float]:
    """Each network's mean PSNR on the validation split, and the best classical baseline's as "classical"."""
    pictures = dataset.split("valid")
    if not pictures:
        raise JdsrError(f"{dataset.folder}: no validation pictures; add some to its sources")
    for name, network in networks.items():
        if not solves(network, dataset.task):
            raise JdsrError(
                f"{name} does {network.task.describe()}, but {dataset.folder} holds {dataset.task.describe()}; "
                "give a model for another task another name"
            )

    def mean_psnr(contender: Contender) -> float:
        values = []
        for picture in pictures:
            observed, truth = dataset.example(picture, settings.crop)
            settings.check_size(f"{picture.source}/{picture.id}", truth)
            values.append(settings.psnr(truth, contender(observed), picture.grey))
        return fmean(values)

    scores = {name: mean_psnr(Contender(one, ensemble=settings.self_ensemble)) for name, one in networks.items()}
    return scores | {"classical": max(map(mean_psnr, baselines(dataset.task).values()))}
