"""`jdsr develop`: camera raws and mosaics to colour pictures."""

import argparse

from jdsr.cli.apply import add_file_arguments, run_jobs


def develop_options(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, "camera raws, or with --cfa grey pictures; or folders of them", "tif (png with --cfa)")
    parser.add_argument("--exposure", type=float, default=0, metavar="STOPS", help="brighten, or darken if negative")
    mosaics = parser.add_argument_group("a mosaic stored as a grey picture")
    mosaics.add_argument("--cfa", metavar="PATTERN", help="at its top left: RGGB, GRBG, GBRG, BGGR, XTRANS, ...")
    mosaics.add_argument("--encoding", choices=["srgb", "linear"], help="needed with more than 8 bits")
    levels = parser.add_argument_group("sensor levels", "--encoding linear needs all three; a raw has its own")
    levels.add_argument("--black", type=float, nargs="+", metavar="CODE", help="one level, or one for each site")
    levels.add_argument("--white", type=float, metavar="CODE", help="the level at which the sensor clips")
    levels.add_argument("--white-balance", type=float, nargs=3, metavar=("R", "G", "B"), help="gains, such as 2 1 1.5")


def run_develop(arguments: argparse.Namespace) -> int:
    from jdsr.camera.mosaic import Stated
    from jdsr.files.read import is_raw
    from jdsr.files.write import DEVELOP
    from jdsr.inference.outputs import plan_jobs

    stated = Stated(arguments.cfa, arguments.encoding, arguments.black, arguments.white, arguments.white_balance)
    raws = stated.cfa is None
    jobs = plan_jobs(
        arguments.inputs,
        arguments.output,
        command=DEVELOP,
        wanted=lambda path: is_raw(path) == raws,  # cameras put a JPEG beside each raw
        kind=arguments.format,
        default_kind="tif" if raws else "png",
        overwrite=arguments.overwrite,
    )

    # Last, so that a mistyped option is reported without waiting for torch.
    from jdsr.inference.develop import Developer, default_model
    from jdsr.project.resolve import resolve_model

    model = arguments.model or default_model(stated)
    developer = Developer(resolve_model(model, arguments.network_file), model, stated, arguments.exposure)
    return run_jobs(jobs, developer.develop_file)
