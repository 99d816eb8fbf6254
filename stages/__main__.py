"""`python -m stages STAGE [NAME]`, as dvc.yaml runs it. Each stage imports only what it needs, when it runs."""

import sys


def run_stage(stage: str, *names: str) -> None:
    from jdsr.base.device import on_device
    from jdsr.base.process import collect_rarely
    from jdsr.errors import short_errors
    from jdsr.project.device import project_device
    from jdsr.settings import Params
    from stages import data, results, training

    collect_rarely()
    run = (vars(data) | vars(training) | vars(results))[f"run_{stage}"]
    with short_errors():
        params = Params()
        with on_device(project_device(params)):
            run(params, *names)


if __name__ == "__main__":
    from stages.warm import run_warm

    if (status := run_warm(sys.argv[1:])) is None:
        run_stage(*sys.argv[1:])
    elif status:
        sys.exit(status)
