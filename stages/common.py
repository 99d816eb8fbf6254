"""What every stage shares."""

import sys
from collections.abc import Callable

from jdsr.errors import short_errors
from jdsr.memory import collect_rarely
from jdsr.settings import Params


def run_stage(main: Callable[..., None]) -> None:
    """Call `main` with params.yaml and the dataset's or experiment's name, if dvc.yaml passes one."""
    collect_rarely()
    with short_errors():
        main(Params(), *sys.argv[1:])
