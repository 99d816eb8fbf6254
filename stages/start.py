"""Pin the weights that each experiment starts from."""

from jdsr.settings import Params
from jdsr.starts import pin_start
from stages.common import run_stage


def main(params: Params) -> None:
    for experiment in params.get(dict, "active.experiments"):
        pin_start(params, experiment)


if __name__ == "__main__":
    run_stage(main)
