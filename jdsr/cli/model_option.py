"""The options by which every command names a model."""

import argparse


def add_model_arguments(parser: argparse.ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--model",
        required=required,
        metavar="M",
        help="a shipped model (x4, joint, camera), a .safetensors file, or models:/NAME@champion",
    )
    parser.add_argument(
        "--network-file", metavar="FILE", help="the Python file of a network that is not built in; it will be run"
    )
