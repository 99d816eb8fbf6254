"""`jdsr upscale`: ordinary photographs, larger."""

import argparse

from jdsr.cli.apply import add_file_arguments, run_jobs


def upscale_options(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, "PNG, JPEG, WebP, BMP, TIFF or raw files, or folders of them", "png")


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
    from jdsr.inference.upscale import DEFAULT_MODEL, Upscaler
    from jdsr.project.resolve import resolve_model

    model = arguments.model or DEFAULT_MODEL
    return run_jobs(jobs, Upscaler(resolve_model(model, arguments.network_file), model).upscale_file)
