"""Check params.yaml before any work. The output never changes, so this stage reruns no other."""

from jdsr.atomic import write_bytes
from jdsr.check import check_params
from jdsr.layout import CHECKED
from jdsr.settings import Params
from stages.common import run_stage


def main(params: Params) -> None:
    check_params(params, ["active"])
    write_bytes(CHECKED, b"params.yaml is sound\n")


if __name__ == "__main__":
    run_stage(main)
