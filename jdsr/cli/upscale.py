"""`jdsr upscale`: ordinary photographs, larger."""

import argparse
from functools import partial

from jdsr.cli.apply import add_file_arguments, run_jobs


def upscale_options(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, "JPEG, PNG, HEIC, TIFF, raw and other picture files, or folders of them", "png")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--scale", type=int, choices=[2, 3, 4], help="default: 4, or the scale of --model")
    size.add_argument("--width", type=int, metavar="PIXELS", help="of each upright result, in place of a scale")
    parser.add_argument("--keep-position", action="store_true", help="also copy where each picture was taken")


def run_upscale(arguments: argparse.Namespace) -> int:
    from jdsr.files.write import UPSCALE
    from jdsr.inference.outputs import plan_jobs

    jobs = plan_jobs(
        arguments.inputs,
        arguments.output,
        command=UPSCALE,
        wanted=lambda path: True,
        kind=arguments.format,
        default_kind="png",
        overwrite=arguments.overwrite,
    )

    # Last, so that a mistyped option is reported without waiting for torch.
    from jdsr.inference.sizes import Size
    from jdsr.inference.upscale import Upscaler
    from jdsr.project.resolve import resolve_model

    load, size = partial(resolve_model, network_file=arguments.network_file), Size(arguments.scale, arguments.width)
    return run_jobs(jobs, Upscaler(load, arguments.model, size, arguments.keep_position).upscale_file)
