"""The marks by which `check` has DVC run another stage. Each is an output in dvc.yaml, which its stage sets."""

from jdsr.base.atomic import write_bytes
from jdsr.base.layout import MARKS

DONE = b"done\n"  # the same everywhere, so that dvc.lock is too


def set_mark(stage: str) -> None:
    write_bytes(MARKS / stage, DONE)


def spoil_mark(stage: str) -> None:
    """Changed and not deleted, since `dvc repro --allow-missing` passes over a missing output."""
    write_bytes(MARKS / stage, b"to be run again\n")


def is_marked(stage: str) -> bool:
    return (MARKS / stage).is_file() and (MARKS / stage).read_bytes() == DONE
