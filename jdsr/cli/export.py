"""`jdsr export`: a model as ONNX."""

import argparse
from pathlib import Path

from jdsr.cli.model_option import add_model_arguments
from jdsr.errors import JdsrError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output.suffix != ".onnx" or output.is_dir():
        raise JdsrError(f"{output}: not an ONNX file's name; give one that ends in .onnx")
    if output.exists() and not arguments.overwrite:
        raise JdsrError(f"{output}: exists; add --overwrite to replace it")

    from jdsr.inference.export import export_onnx
    from jdsr.resolve import resolve_model

    network = resolve_model(arguments.model, arguments.network_file)
    difference = export_onnx(network, output)
    print(f"{output}: {network.task.describe()}; it differs from torch by at most {difference:.1e} at other sizes")
