"""`jdsr register`: the register stage by hand, for a training that ran outside `dvc repro`."""

import argparse

from jdsr.evaluation.scores import SCORES, read_scores
from jdsr.hashing import hash_file
from jdsr.layout import evaluate_folder, train_folder
from jdsr.settings import Params
from jdsr.tracking.experiment import Experiment, read_experiment
from jdsr.tracking.register import register
from jdsr.tracking.store import open_store, tracking_here
from jdsr.training.record import WEIGHTS, read_record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXPERIMENT", help="of the active profile; it is scored first if need be")


def run(arguments: argparse.Namespace) -> None:
    params = Params()
    experiment = read_experiment(params, arguments.experiment)
    read_record(train_folder(experiment.name))  # says so if nothing was trained
    if not _is_scored(experiment):
        from jdsr.evaluation.experiment import evaluate_experiment

        evaluate_experiment(params, experiment.name)
    with open_store(tracking_here()) as store:
        register(store, experiment)


def _is_scored(experiment: Experiment) -> bool:
    folder = evaluate_folder(experiment.name)
    if not (folder / SCORES).is_file():
        return False
    scores, weights = read_scores(folder), hash_file(train_folder(experiment.name) / WEIGHTS)
    wanted = weights, experiment.evaluate, experiment.demonstration
    return (scores.weights_sha256, scores.settings, scores.demonstration) == wanted
