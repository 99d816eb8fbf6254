"""Score one experiment's weights beside their baselines."""

from jdsr.evaluation.experiment import evaluate_experiment
from jdsr.evaluation.scores import MODEL
from jdsr.memory import reuse_freed_memory
from jdsr.settings import Params
from stages.common import run_stage


def main(params: Params, experiment: str) -> None:
    reuse_freed_memory()
    scores = evaluate_experiment(params, experiment)
    print(f"{experiment}{' (a demonstration)' if scores.demonstration else ''}: {scores.settings.describe()}")
    for name, scored in scores.sets.items():
        baseline = scores.best_classical(name)
        psnr = scored.methods[MODEL].means["psnr"]
        print(f"  {name}: {psnr:.2f} dB, {scored.gains[baseline].describe()} over {baseline}")


if __name__ == "__main__":
    run_stage(main)
