"""`python -m stages STAGE [NAME]`, as dvc.yaml runs it. Each stage imports only what it needs, when it runs."""

import sys

from jdsr.base.process import collect_rarely
from jdsr.errors import short_errors
from jdsr.settings import Params
from stages import data, results, training

if __name__ == "__main__":
    collect_rarely()
    stage = (vars(data) | vars(training) | vars(results))[f"run_{sys.argv[1]}"]
    with short_errors():
        stage(Params(), *sys.argv[2:])
