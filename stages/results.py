"""The stages that score, register and show what was trained."""

from jdsr.settings import Params


def run_evaluate(params: Params, experiment: str) -> None:
    from jdsr.base.layout import train_folder
    from jdsr.base.process import reuse_freed_memory
    from jdsr.evaluation.scores import describe_scores
    from jdsr.project.evaluations import evaluate_experiment
    from jdsr.training.record import read_record

    reuse_freed_memory()
    scores = evaluate_experiment(params, experiment)
    print(f"{experiment}{' (a demonstration)' if scores.demonstration else ''}: {describe_scores(scores)}")
    if failure := read_record(train_folder(experiment)).failure:
        print(f"  the training FAILED: {failure}")


def run_register(params: Params, name: str) -> None:
    from jdsr.base.marks import set_mark
    from jdsr.project.evaluations import rival_weights
    from jdsr.project.lookout import note_registered
    from jdsr.registry.experiment import read_experiment
    from jdsr.registry.register import register, write_receipt
    from jdsr.registry.standing import standing
    from jdsr.tracking.store import TrackingRuntime, open_store

    experiment, runtime = read_experiment(params, name, rival_weights), params.get(TrackingRuntime, "runtime.tracking")
    runtime.announce("The run, its scores and the model")
    with open_store(runtime) as store:
        write_receipt(register(store, experiment))
        note_registered(params, name, standing(store, name))
    set_mark(f"register@{name}")


def run_report(params: Params) -> None:
    from jdsr.base.layout import REPORT
    from jdsr.report.page import write_report
    from jdsr.report.results import read_result

    results = []
    for experiment in params.get(dict, "active.experiments"):
        dataset = params.get(str, f"active.experiments.{experiment}.dataset")
        results.append(read_result(experiment, dataset, params.get(dict, f"active.datasets.{dataset}.sources")))
    write_report(REPORT, params.get(str, "active.name"), results)
    print(f"open {REPORT} in a browser")


def run_publish(params: Params) -> None:
    from typing import Any

    from jdsr.base.layout import REPORT
    from jdsr.base.marks import set_mark
    from jdsr.project.lookout import registered_standings
    from jdsr.registry.register import publish_report, registered_run
    from jdsr.tracking.store import TrackingRuntime, open_store

    names = list(params.get(dict[str, Any], "active.experiments"))
    run_ids = [registered_run(name) for name in names]
    runtime = params.get(TrackingRuntime, "runtime.tracking")
    runtime.announce("The report, and the crops of your pictures in it,")
    with open_store(runtime, create=False) as store:
        added = publish_report(store, REPORT, run_ids)
    print(f"{REPORT} is in {len(run_ids)} MLflow runs, {added} of them newly")
    registered_standings(params, names)  # now that MLflow is loaded, so that the next `check` need not ask it
    set_mark("publish")
