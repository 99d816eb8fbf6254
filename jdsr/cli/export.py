"""`jdsr export`: a model as ONNX, or as a weights file of half the size."""

import argparse
from pathlib import Path

from jdsr.cli.apply import add_model_arguments
from jdsr.errors import JdsrError


def export_options(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, required=True)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help=".onnx, or .safetensors in half precision"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run_export(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output.suffix not in (".onnx", ".safetensors") or output.is_dir():
        raise JdsrError(f"{output}: not a model's name; give one that ends in .onnx or .safetensors")
    if output.exists() and not arguments.overwrite:
        raise JdsrError(f"{output}: exists; add --overwrite to replace it")
    if arguments.model.lower().endswith(".onnx"):
        raise JdsrError(f"{arguments.model}: is ONNX already; copy it, or give --model the weights")

    from jdsr.inference.export import export_half, export_onnx
    from jdsr.models.weights import load_weights
    from jdsr.project.resolve import weights_path

    source = weights_path(arguments.model)
    if output.exists() and output.samefile(source):
        raise JdsrError(f"{output}: is the model itself; give another name")
    network = load_weights(source, arguments.network_file)
    if output.suffix == ".onnx":
        found = f"it differs from torch by at most {export_onnx(network, output):.1e} at other sizes"
    else:
        found = f"its results differ by {export_half(network, source, output, arguments.network_file):.1e} on average"
    print(f"{output}: {network.task.describe()}; {found}")
