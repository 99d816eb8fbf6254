"""What the commands that take a model to files share, and `jdsr export`."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from jdsr.errors import JdsrError

if TYPE_CHECKING:
    from jdsr.files.picture import Picture
    from jdsr.inference.outputs import Job
    from jdsr.inference.restorer import Progress


def add_model_arguments(parser: argparse.ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--model",
        required=required,
        metavar="M",
        help="a shipped model (x4, joint, camera, lpcn), a .safetensors or .onnx file, or models:/NAME@champion",
    )
    parser.add_argument(
        "--network-file", metavar="FILE", help="the Python file of a network that is not built in; it will be run"
    )


def export_options(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run_export(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output.suffix != ".onnx" or output.is_dir():
        raise JdsrError(f"{output}: not an ONNX file's name; give one that ends in .onnx")
    if output.exists() and not arguments.overwrite:
        raise JdsrError(f"{output}: exists; add --overwrite to replace it")

    if arguments.model.lower().endswith(".onnx"):
        raise JdsrError(f"{arguments.model}: is ONNX already; copy it, or give --model the weights")

    from jdsr.inference.export import export_onnx
    from jdsr.project.resolve import resolve_model

    network = resolve_model(arguments.model, arguments.network_file)
    difference = export_onnx(network, output)
    print(f"{output}: {network.task.describe()}; it differs from torch by at most {difference:.1e} at other sizes")


def add_file_arguments(parser: argparse.ArgumentParser, inputs: str, default_format: str) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=inputs)
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a file for one input file, otherwise a folder"
    )
    parser.add_argument("--format", choices=["png", "tif", "jpg"], help=f"default: OUT's suffix, or {default_format}")
    parser.add_argument("--overwrite", action="store_true", help="replace outputs, but no original among inputs")
    add_model_arguments(parser)


def run_jobs(jobs: "list[Job]", convert: "Callable[[Path, Path, Progress], Picture]") -> int:
    """Do every job that can be done, and return the exit status."""
    from tqdm import tqdm

    from jdsr.base.process import reuse_freed_memory

    reuse_freed_memory()
    failed = 0
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
    with tqdm(total=len(jobs), bar_format=layout, disable=None, leave=False) as bar:
        for done, job in enumerate(jobs, 1):
            bar.set_description_str(job.source.name)
            try:
                if job.refusal:
                    raise JdsrError(job.refusal)
                # Only the shape is kept, so that one result is freed before the next is made.
                height, width, _ = convert(job.source, job.output, lambda share: bar.update(0.99 * share)).pixels.shape
                bar.write(f"[{done}/{len(jobs)}] {job.source} -> {job.output} ({width}x{height})", sys.stderr)
            except (JdsrError, OSError, MemoryError) as error:
                failed += 1
                bar.write(f"error: {_describe(error, job)}", sys.stderr)
            bar.n = done
    if failed and len(jobs) > 1:
        print(f"{failed} of {len(jobs)} files failed", file=sys.stderr)
    return 1 if failed else 0


def _describe(error: Exception, job: "Job") -> str:
    if isinstance(error, MemoryError):
        return f"{job.source}: out of memory; crop the picture, or use a larger machine"
    if isinstance(error, OSError):
        return f"{job.output}: cannot be written ({error.strerror or error}); check the folder and the free space"
    return str(error)
