from jdsr.settings import Params
from jdsr.tracking.experiment import read_experiment
from jdsr.tracking.receipt import write_receipt
from jdsr.tracking.register import register
from jdsr.tracking.store import TrackingRuntime, open_store
from stages.common import run_stage


def main(params: Params, name: str) -> None:
    experiment = read_experiment(params, name)
    with open_store(params.get(TrackingRuntime, "runtime.tracking")) as store:
        write_receipt(register(store, experiment))


if __name__ == "__main__":
    run_stage(main)
