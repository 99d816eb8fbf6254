"""`jdsr score`: one way of scoring for our models and for any other tool's output."""

import argparse
import json
import shlex
from pathlib import Path
from typing import Any

from jdsr.base.device import announce_device
from jdsr.base.process import reuse_freed_memory, torch_owns_the_cores
from jdsr.cli.apply import add_model_arguments
from jdsr.errors import JdsrError
from jdsr.evaluation.folder import Answer, Noted, find_truth, model_answers, score_folder, stored_answers
from jdsr.evaluation.protocol import Protocol, solves
from jdsr.settings import load_yaml, parse
from jdsr.task import Task

MODEL_OPTIONS = ("network_file", "shrink", "degradations", "self_ensemble", "demosaic", "cfa")
OUTPUTS_OPTIONS = ("suffix", "multiple")
MULTIPLE = 4


def score_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--truth", type=Path, required=True, metavar="DIR", help="the ground-truth pictures")
    add_model_arguments(parser)
    parser.add_argument("--outputs", type=Path, metavar="DIR", help="in place of --model: results, named as the truth")
    parser.add_argument(
        "--protocol", choices=["luma", "rgb"], default="rgb", help="default: rgb; the x4 benchmarks use luma"
    )
    parser.add_argument("--shave", type=int, default=4, metavar="N", help="pixels left out at each edge; default: 4")
    parser.add_argument(
        "--metric",
        action="append",
        metavar="M",
        help="also measure this, as in params.yaml: lpips, or '{file: mine.py, name: ringing}'; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")

    model = parser.add_argument_group("with --model")
    model.add_argument("--shrink", choices=["bicubic", "progressive"], help="default: as the model was trained")
    model.add_argument(
        "--degradations",
        metavar="LIST",
        help="in place of the model's own and its noise, as in params.yaml: '[{name: jpeg, quality: 30}]', or '[]'",
    )
    model.add_argument("--self-ensemble", action="store_true", help="average over flips and transposes")
    model.add_argument(
        "--demosaic",
        metavar="D",
        help="start from mosaics, and put this before the model: bilinear, malvar, demosaicnet or a weights file",
    )
    model.add_argument("--cfa", help="the pattern for --demosaic; default: RGGB")

    outputs = parser.add_argument_group("with --outputs")
    outputs.add_argument("--suffix", metavar="TEXT", help="what the tool added to each name, such as _x4")
    outputs.add_argument(
        "--multiple", type=int, metavar="N", help=f"accept results cropped to a multiple of this; default: {MULTIPLE}"
    )


def run_score(arguments: argparse.Namespace) -> None:
    _check_options(arguments)
    metrics = [load_yaml(text, Path("--metric")) for text in arguments.metric or []]
    protocol = parse(
        Protocol, {"protocol": arguments.protocol, "shave": arguments.shave, "metrics": metrics}, "options"
    )
    reuse_freed_memory()
    names = find_truth(arguments.truth)
    noted: Noted = {}
    if arguments.model:
        answer, source = _model(arguments)
        announce_device()
    else:
        answer = stored_answers(arguments.outputs, names, arguments.multiple or MULTIPLE, arguments.suffix or "", noted)
        source = {"outputs": str(arguments.outputs)}
    with torch_owns_the_cores():
        result = score_folder(arguments.truth, answer, protocol, noted) | source
    print(json.dumps(result, indent=1) if arguments.json else _table(result, protocol))


def _check_options(arguments: argparse.Namespace) -> None:
    if bool(arguments.model) == bool(arguments.outputs):
        raise JdsrError("give either --model or --outputs")
    chosen, unused = ("--model", OUTPUTS_OPTIONS) if arguments.model else ("--outputs", MODEL_OPTIONS)
    for option in unused:
        if getattr(arguments, option):
            raise JdsrError(f"--{option.replace('_', '-')} has no meaning with {chosen}; leave it out")
    if arguments.cfa and not arguments.demosaic:
        raise JdsrError("--cfa is for --demosaic, since a joint model knows its own pattern; leave it out")
    if arguments.shave < 0:
        raise JdsrError(f"--shave must be 0 or more, not {arguments.shave}")
    if arguments.multiple is not None and arguments.multiple < 1:
        raise JdsrError(f"--multiple must be 1 or more, not {arguments.multiple}")


def _model(arguments: argparse.Namespace) -> tuple[Answer, dict[str, Any]]:
    # Scoring files needs no torch, which takes seconds to import.
    from jdsr.evaluation.contender import DEMOSAICERS, Contender, demosaicer
    from jdsr.project.resolve import resolve_model

    networks = [resolve_model(arguments.model, arguments.network_file)]
    values = networks[0].task.model_dump()
    values["shrink"] = arguments.shrink or values["shrink"]
    if networks[0].task.is_captured and not arguments.shrink:
        raise JdsrError(f"{arguments.model}: its inputs were captured; choose a way to make some with --shrink")
    if arguments.degradations:
        values |= {"degradations": load_yaml(arguments.degradations, Path("--degradations")), "noise": None}
    elif files := [step.file for step in networks[0].task.degradations if step.file]:
        # Weights never choose code to run.
        steps = json.dumps([step.model_dump(exclude_defaults=True) for step in networks[0].task.degradations])
        raise JdsrError(
            f"{arguments.model}: was trained on a degradation in {files[0]}; "
            f"if you trust that file, add --degradations {shlex.quote(steps)}, or else name others, or '[]'"
        )
    if arguments.demosaic:
        if values["cfa"]:
            raise JdsrError(f"{arguments.model} demosaics by itself; leave out --demosaic")
        mosaic = parse(Task, {"scale": 1, "cfa": arguments.cfa or "RGGB"}, "options")
        name = arguments.demosaic
        networks.insert(0, demosaicer(name, mosaic) if name in DEMOSAICERS else resolve_model(name))
        if not solves(networks[0].task, mosaic):
            raise JdsrError(
                f"{name} does {networks[0].task.describe()}; give a x1 model for {mosaic.cfa}, or set --cfa"
            )
        values |= {"cfa": mosaic.cfa, "channels": "rgb"}
    task, contender = parse(Task, values, "options"), Contender(*networks, ensemble=arguments.self_ensemble)
    return model_answers(contender, task), {
        "model": arguments.model,
        "demosaic": arguments.demosaic,
        "self_ensemble": arguments.self_ensemble,
        "degradation": task.describe(),
        "task": task.model_dump(),
    }


def _table(result: dict[str, Any], protocol: Protocol) -> str:
    rows = [*result["pictures"].items(), (f"mean of {len(result['pictures'])}", result)]
    width = max(len(name) for name, _ in rows)
    conditions = [
        protocol.describe(),
        result.get("degradation"),
        result.get("demosaic") and f"{result['demosaic']} first",
        result.get("self_ensemble") and "self-ensemble",
        *(
            f"lower {metric.column} is better"
            for metric in protocol.metrics
            if result["lower_is_better"][metric.column]
        ),
        result["benchmark"] and f"recognised as {result['benchmark']}",
        f"fingerprint {result['fingerprint']}",
    ]
    further = {metric.column: max(len(metric.column), 9) for metric in protocol.metrics}  # with their widths
    lines = [
        f"{name:{width}}  {row['psnr']:6.2f}  {row['ssim']:6.4f}  {row['ciede2000']:9.2f}"
        + "".join(f"  {row[column]:{room}.4g}" for column, room in further.items())
        for name, row in rows
    ]
    lines += ["; ".join(filter(None, conditions)), *(f"note: {note}" for note in result["notes"])]
    headings = "".join(f"  {column:>{room}}" for column, room in further.items())
    return "\n".join([f"{'':{width}}    PSNR    SSIM  CIEDE2000{headings}", *lines])
