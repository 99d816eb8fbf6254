"""PSNR against measured time: the shipped `x4` and `joint`, classical methods, and other projects' released networks.

    python -m benchmarks.peers SETS PEERS

SETS holds a folder for each test set. PEERS holds their models as `jdsr import`, run in that folder, wrote them.
The network files that they name are run. One for x4 joins the first table; one for x2 follows DemosaicNet.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import onnxruntime
import torch

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_value
from jdsr.base.process import reuse_freed_memory
from jdsr.datasets.store import pixel_digest
from jdsr.evaluation.contender import Contender, baselines
from jdsr.evaluation.folder import model_answers, score_folder
from jdsr.evaluation.protocol import Protocol
from jdsr.inference.restorer import Restorer
from jdsr.models.layers import Conv3x3
from jdsr.models.network import Network
from jdsr.models.weights import load_weights, read_description
from jdsr.project.resolve import resolve_model

CPU = torch.device("cpu")
# For each shipped model: its protocol, the side of the timed input, and its test sets.
TABLES = {
    "x4": ("luma", 256, ["Set5", "Set14", "BSD100", "Urban100", "valid"]),
    "joint": ("rgb", 384, ["Kodak24", "McMaster", "Urban100", "valid"]),
}
TITLES = {"bicubic": "Bicubic", "bilinear": "Bilinear", "malvar": "Malvar", "demosaicnet": "DemosaicNet"}


def contenders(model: str, peers: Path) -> dict[str, Contender]:
    ours = resolve_model(model)
    files = {path.stem: path for path in sorted(peers.glob("*.safetensors"))}
    theirs = {
        name: load_weights(path, str(peers / read_description(path).network.file))
        for name, path in files.items()
        if read_description(path).task.scale == ours.task.scale
    }
    found = {
        ", then ".join(TITLES.get(step, step) for step in each.steps): each
        for each in baselines(ours.task, ["demosaicnet"] if ours.task.cfa else [], theirs).values()
        if each.steps[-1] == "bicubic" or each.steps[0] not in ("bilinear", "malvar")
    }
    return found | {f"jdsr `{model}`": Contender(ours)}


def psnr(contender: Contender, model: str, folder: Path, memory: Path) -> float:
    """Remembered by the weights, as a peer takes minutes on one set."""
    weights = [
        pixel_digest(t.cpu().numpy().reshape(1, -1)) for n in contender.networks for t in n.state_dict().values()
    ]
    pictures = sorted(path.name for path in folder.iterdir())
    path = memory / f"{hash_value([model, contender.steps, weights, pictures])}.json"
    if not path.is_file():
        answers = model_answers(contender, resolve_model(model).task)
        write_json(path, score_folder(folder, answers, Protocol(protocol=TABLES[model][0]))["psnr"])
    return json.loads(path.read_text())


def runners(network: Network, side: int, is_peer: bool) -> list[Callable[[], object]]:
    """A peer may take whichever is fastest: PyTorch in either layout, or ONNX Runtime."""
    observed = torch.rand(1, 1 if network.task.cfa else 3, side, side)
    last = observed.contiguous(memory_format=torch.channels_last)
    if not is_peer:
        return [partial(Restorer(network, CPU), last)]
    for layer in network.to(CPU).modules():
        if isinstance(layer, Conv3x3):
            layer.direct = True  # their own code has no Winograd
    found = [partial(network, observed), partial(network, last)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder, suppress(torch.onnx.OnnxExporterError):
        torch.onnx.export(network, (observed,), file := f"{folder}/peer.onnx", input_names=["x"], verbose=False)
        return [*found, partial(onnxruntime.InferenceSession(file, options).run, None, {"x": observed.numpy()})]
    return found


@torch.no_grad()
def milliseconds(rows: dict[str, Contender], side: int) -> dict[str, float]:
    """CPU time on one thread. All take turns, so that a slow spell of the machine falls on each."""
    torch.set_num_threads(1)
    ways = {
        network: runners(network, side, is_peer=bool(each.steps and network.count_parameters()))
        for each in rows.values()
        for network in each.networks
    }
    best = dict.fromkeys(ways, float("inf"))
    for _ in range(4):
        for network, runs in ways.items():
            for run in runs:
                began = time.process_time()
                run()
                best[network] = min(best[network], 1000 * (time.process_time() - began))
    return {name: sum(best[network] for network in each.networks) for name, each in rows.items()}


def plot(tables: dict[str, dict[str, dict[str, float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((15, 6.4), layout="constrained")
    for (model, rows), axes in zip(tables.items(), figure.subplots(2, 5), strict=True):
        for name, axis in zip(TABLES[model][2], axes, strict=False):
            for (row, figures), marker in zip(rows.items(), "sD^vP<>Xph" * 9, strict=False):
                style = {"marker": "*", "s": 220, "c": "black"} if row.startswith("jdsr") else {"marker": marker}
                axis.scatter(figures["ms"], figures[name], label=row.replace("`", ""), **style)
            axis.set(title=f"{model}: {name}", xscale="log", xlabel="ms on one thread")
            axis.grid(alpha=0.3)
        axes[0].set_ylabel("PSNR (dB)")
        if model == "x4":
            axes[0].legend(loc="lower right")
        else:
            axes[-1].axis("off")
            axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path, metavar="SETS")
    parser.add_argument("peers", type=Path, metavar="PEERS")
    parser.add_argument("--plot", type=Path, default=Path("quality_for_time.png"))
    arguments, tables = parser.parse_args(), {}
    reuse_freed_memory()
    for model, (protocol, side, sets) in TABLES.items():
        rows = contenders(model, arguments.peers)
        table = tables[model] = {
            row: {name: psnr(each, model, arguments.sets / name, arguments.peers / "scores") for name in sets}
            for row, each in rows.items()
        }
        for row, taken in milliseconds(rows, side).items():
            table[row]["ms"] = taken
        print(f"\n| {model}, {protocol} | {' | '.join(sets)} | ms on {side}x{side} |\n{'|---' * (len(sets) + 2)}|")
        for row, figures in table.items():
            print(
                f"| {row} | {' | '.join(f'{figures[name]:.2f}' for name in sets)} | {figures['ms']:.0f} |", flush=True
            )
    plot(tables, arguments.plot)


if __name__ == "__main__":
    main()
