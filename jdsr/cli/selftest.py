"""`jdsr selftest`: whether this machine trains and applies models rightly, and on a GPU how fast."""

import argparse
import time

CHECKS = ("networks", "bfloat16", "compiled", "soap", "resume", "ranks", "tiling")
TIMINGS = ("steps", "feeding")


def selftest_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=CHECKS + TIMINGS, help="default: all; the last two need a GPU")


def run_selftest(arguments: argparse.Namespace) -> int:
    from dataclasses import replace

    import torch

    from jdsr.base.device import describe_device
    from jdsr.selftest import checks, speed
    from jdsr.training.worker import TrainRuntime, this_process

    began, failed = time.monotonic(), 0
    with this_process(TrainRuntime(compile=False)) as worker:
        print(f"torch {torch.__version__} on {describe_device(worker.device)}", flush=True)
        worker = replace(worker, loaders=worker.loaders or 1)
        for name in arguments.only or CHECKS + TIMINGS:
            if name in TIMINGS and worker.device.type != "cuda":
                continue
            rows = getattr(speed if name in TIMINGS else checks, name)(worker)
            for row in checks.guarded(name, rows):
                verdict = {True: "ok", False: "FAILED", None: ""}[row.passed]
                print(f"{row.check:44}{verdict:8}{row.found}", flush=True)
                failed += row.passed is False
    print(f"{failed or 'none'} failed, in {time.monotonic() - began:.0f} s")
    return 1 if failed else 0
