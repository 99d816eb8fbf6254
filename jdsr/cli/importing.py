"""`jdsr import`: another project's checkpoint or ONNX file as a model."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jdsr.errors import JdsrError
from jdsr.settings import load_yaml, parse
from jdsr.task import Level, Task

if TYPE_CHECKING:
    from jdsr.models.network import Network


def import_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="FILE", help="a .pth, .pt, .ckpt, .safetensors or .onnx file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .safetensors or .onnx file")
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    parser.add_argument("--range", type=float, metavar="WHITE", help="default: 1 or 255, whichever works better")
    parser.add_argument("--cfa", metavar="PATTERN", help="for a network that takes a mosaic as one channel")
    checkpoint = parser.add_argument_group("for a checkpoint")
    checkpoint.add_argument("--network-file", metavar="FILE", help="the network's Python file; it will be run")
    checkpoint.add_argument("--name", metavar="CLASS", help="the network's class in that file; default: NETWORK")
    checkpoint.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a keyword of its constructor; may be repeated"
    )
    checkpoint.add_argument("--key", help="which weights, if the file has several; default: averaged ones (ema)")


def run_import(arguments: argparse.Namespace) -> None:
    source, output = arguments.source, arguments.output
    suffix = ".onnx" if source.suffix.lower() == ".onnx" else ".safetensors"
    if not source.is_file():
        raise JdsrError(f"{source}: no such file; check the path")
    if output.suffix != suffix or output.is_dir():
        raise JdsrError(f"{output}: not a name for this model; give one that ends in {suffix}")
    if output.exists() and output.samefile(source):
        raise JdsrError(f"{output}: is the file to import; give another name")
    if output.exists() and not arguments.overwrite:
        raise JdsrError(f"{output}: exists; add --overwrite to replace it")
    parse(Task, {"scale": 1, "cfa": arguments.cfa}, "options")
    if arguments.range is not None:
        parse(Level, arguments.range, "--range")

    network, notes = _import_onnx(arguments) if suffix == ".onnx" else _import_checkpoint(arguments)
    use = ["--model", str(output), *(["--network-file", arguments.network_file] if arguments.network_file else [])]
    print(f"{output}: {network.task.describe()}; values from 0 to {network.value_range:g}")
    print(network.geometry.describe(), *notes, f"use it with {shlex.join(use)}", sep="\n")


def _import_onnx(arguments: argparse.Namespace) -> tuple["Network", list[str]]:
    from jdsr.inference.onnx_file import OnnxNetwork

    if arguments.network_file or arguments.name or arguments.set or arguments.key:
        raise JdsrError(f"{arguments.source}: an ONNX file holds its own network; give only --range and --cfa")
    network = OnnxNetwork(arguments.source, arguments.cfa, arguments.range)
    network.save_described(arguments.output)
    return network, []


def _import_checkpoint(arguments: argparse.Namespace) -> tuple["Network", list[str]]:
    if not arguments.network_file:
        raise JdsrError(f"{arguments.source}: holds only weights; name their network's source with --network-file")
    values: dict[str, Any] = {}
    for setting in arguments.set:
        key, equals, value = setting.partition("=")
        if not equals:
            raise JdsrError(f"--set {setting}: has no value; write KEY=VALUE")
        values[key] = load_yaml(value, Path(f"--set {key}"))
    options = {"file": arguments.network_file, "name": arguments.name, "value_range": arguments.range}
    values |= {key: value for key, value in options.items() if value}

    from jdsr.inference.checkpoint import import_checkpoint
    from jdsr.models.build import NetworkSettings

    settings = NetworkSettings(**values)
    return import_checkpoint(arguments.source, settings, arguments.output, arguments.cfa, arguments.key)
