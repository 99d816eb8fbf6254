"""Scoring a model and its baselines on a dataset's validation and test pictures, one picture at a time."""

import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from tqdm import tqdm

from jdsr.base.process import torch_owns_the_cores
from jdsr.datasets.store import Dataset, StoredPicture, fingerprint
from jdsr.errors import JdsrError
from jdsr.evaluation.contender import Contender, baselines, solves
from jdsr.evaluation.examples import Candidate, ExampleChooser, hardest_crop
from jdsr.evaluation.protocol import EvaluateSettings, recognise, signature
from jdsr.evaluation.scores import MODEL, VALID, MethodScores, Scores, SetScores, paired_gain, write_scores
from jdsr.inference.restorer import best_device
from jdsr.models.network import Network


def evaluate(
    network: Network,
    weights_sha256: str,
    baselines: dict[str, Contender],
    dataset: Dataset,
    settings: EvaluateSettings,
    folder: Path,
    demonstration: bool,
) -> Scores:
    """Fill `folder` as `jdsr.evaluation.scores` describes."""
    contenders = {**baselines, MODEL: Contender(network, ensemble=settings.self_ensemble)}
    device = best_device()
    with torch_owns_the_cores():
        for contender in contenders.values():  # so that no picture's time includes loading or compiling
            contender(np.zeros((64, 64, 1 if dataset.task.cfa else 3), np.float32))
        sets = {
            name: _score_set(name, pictures, contenders, dataset, settings, folder)
            for name, pictures in _held_out_sets(dataset).items()
        }
    scores = Scores(
        demonstration=demonstration,
        weights_sha256=weights_sha256,
        task=dataset.task,
        settings=settings,
        device=f"{torch.get_num_threads()}-thread CPU" if device.type == "cpu" else device.type,
        costs={name: contender.cost(is_model=name == MODEL) for name, contender in contenders.items()},
        sets=sets,
    )
    write_scores(folder, scores)
    return scores


def _held_out_sets(dataset: Dataset) -> dict[str, list[StoredPicture]]:
    sets = defaultdict(list)
    for picture in dataset.split("valid") + dataset.split("test"):
        sets[VALID if picture.split == "valid" else picture.source].append(picture)
    return sets


def _score_set(
    set_name: str,
    pictures: list[StoredPicture],
    contenders: dict[str, Contender],
    dataset: Dataset,
    settings: EvaluateSettings,
    folder: Path,
) -> SetScores:
    methods = {name: MethodScores(metrics={}, seconds=[]) for name in contenders}
    chooser, signatures = ExampleChooser(), []
    for picture in tqdm(pictures, desc=set_name, unit="picture", disable=None, leave=False):
        observed, truth = dataset.example(picture, settings.crop)
        settings.check_size(f"{picture.source}/{picture.id}", truth)
        outputs = {}
        for name, contender in contenders.items():
            start = time.perf_counter()
            outputs[name] = contender(observed)
            methods[name].seconds.append(time.perf_counter() - start)
            for metric, value in settings.measure(truth, outputs[name], picture.grey).items():
                methods[name].metrics.setdefault(metric, []).append(value)
        psnr = {name: method.psnr[-1] for name, method in methods.items()}
        rival = max((name for name in psnr if name != MODEL), key=psnr.__getitem__)
        strip = hardest_crop(*map(settings.shaved, (outputs[rival], outputs[MODEL], truth)))
        chooser.offer(Candidate(picture.id, rival, psnr[MODEL], psnr[MODEL] - psnr[rival], strip))
        signatures.append(signature(dataset.truth(picture), picture.grey))
    return SetScores(
        fingerprint=fingerprint(pictures),
        benchmark=recognise(signatures),
        pictures=[picture.id for picture in pictures],
        methods=methods,
        gains={name: paired_gain(methods[MODEL].psnr, other.psnr) for name, other in methods.items() if name != MODEL},
        examples=chooser.save(folder, set_name),
    )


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
