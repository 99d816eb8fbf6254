"""`jdsr develop`: camera raws and mosaics to colour pictures, or to linear DNGs."""

import argparse
from typing import TYPE_CHECKING

from jdsr.cli.apply import Restore, add_file_arguments, run_stages

if TYPE_CHECKING:
    from jdsr.camera.prepared import Prepared
    from jdsr.inference.outputs import Job


def develop_options(parser: argparse.ArgumentParser) -> None:
    inputs = "camera raws, or with --cfa grey pictures and dumps; or folders of them"
    add_file_arguments(parser, inputs, "tif (png with --cfa)", ("png", "tif", "jpg", "dng"))
    parser.add_argument("--scale", type=int, metavar="N", help="1 for the sensor's own size; default: 2")
    parser.add_argument(
        "--look", choices=["plain", "camera"], help="camera matches the raw's own JPEG; default for jpg, else plain"
    )
    parser.add_argument("--denoise", type=float, default=1, metavar="SHARE", help="0 keeps the grain; default: 1")
    parser.add_argument("--exposure", type=float, default=0, metavar="STOPS", help="brighten, or darken if negative")
    mosaics = parser.add_argument_group("a mosaic in a grey picture, a .npy or .pgm file, or a headerless dump")
    mosaics.add_argument("--cfa", metavar="PATTERN", help="at its top left: RGGB, GRBG, GBRG, BGGR, XTRANS, ...")
    mosaics.add_argument("--encoding", choices=["srgb", "linear"], help="needed for dumps, and with more than 8 bits")
    mosaics.add_argument("--size", metavar="WIDTHxHEIGHT", help="of a headerless dump")
    mosaics.add_argument("--packing", metavar="P", help="u16le (default), u16be, u8, or MIPI's raw10 or raw12")
    mosaics.add_argument("--stride", type=int, metavar="BYTES", help="from row to row, if rows are padded")
    levels = parser.add_argument_group("sensor levels", "--encoding linear needs the first three; a raw has its own")
    levels.add_argument("--black", type=float, nargs="+", metavar="CODE", help="one level, or one for each site")
    levels.add_argument("--white", type=float, metavar="CODE", help="the level at which the sensor clips")
    levels.add_argument("--white-balance", type=float, nargs=3, metavar=("R", "G", "B"), help="gains, such as 2 1 1.5")
    levels.add_argument("--matrix", type=float, nargs=9, metavar="M", help="from balanced colours to sRGB, by rows")


def run_develop(arguments: argparse.Namespace) -> int:
    from jdsr.camera.dumps import parse_layout
    from jdsr.camera.load import is_wanted, load_mosaic
    from jdsr.camera.prepared import Options, prepare
    from jdsr.camera.stated import Stated
    from jdsr.files.write import DEVELOP
    from jdsr.inference.outputs import output_kind, plan_jobs

    layout = parse_layout(arguments.size, arguments.packing, arguments.stride)
    levels = arguments.black, arguments.white, arguments.white_balance, arguments.matrix
    stated = Stated(arguments.cfa, arguments.encoding, *levels, layout)
    options = Options(arguments.exposure, arguments.look, arguments.scale, arguments.denoise)
    jobs = plan_jobs(
        arguments.inputs,
        arguments.output,
        command=DEVELOP,
        wanted=lambda path: is_wanted(path, stated),
        kind=arguments.format,
        default_kind="png" if stated.cfa else "tif",
        overwrite=arguments.overwrite,
    )

    def read(job: "Job") -> "Prepared":
        return prepare(job.source, load_mosaic(job.source, stated), output_kind(job.output), options)

    def start() -> "Restore[Prepared]":
        # Last, so that a mistyped option is reported without waiting for torch.
        from jdsr.inference.develop import Developer
        from jdsr.project.resolve import resolve_model

        return Developer(lambda name: resolve_model(name, arguments.network_file), arguments.model, options).develop

    return run_stages(jobs, read, start)
