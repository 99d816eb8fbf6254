"""The two papers' own figures, and which of our networks, tasks and pictures are the papers'."""

from pathlib import PurePosixPath
from typing import NamedTuple

from jdsr.base.own_code import BUILT_IN
from jdsr.evaluation.scores import Origin, Scores
from jdsr.imaging.cfa import is_bayer
from jdsr.task import Task


class Figures(NamedTuple):
    psnr: float
    ssim: float
    seconds: float | None = None  # for a picture, on a CPU


X4_SOURCE, X4_CPU = "Toutounchi and Izquierdo 2019, Table 1", "Core i7-6700"
X4_SETS = ("Set5", "Set14", "BSD100")
X4_TABLE = {
    "Bicubic": ((28.44, 0.8110), (26.00, 0.7009), (25.89, 0.6651)),
    "SRCNN": ((30.09, 0.8520, 0.11), (27.18, 0.7385, 0.22), (26.64, 0.6994, 0.15)),
    "ESPCN": ((30.41, 0.8590, 0.02), (27.37, 0.7457, 0.03), (26.77, 0.7073, 0.02)),
    "FSRCNN": ((30.58, 0.8658, 0.02), (27.52, 0.7506, 0.03), (26.85, 0.7100, 0.02)),
    "REDNet": ((31.38, 0.8820, 0.27), (27.98, 0.7636, 0.55), (27.16, 0.7207, 0.36)),
    "LPCN-SR": ((31.44, 0.8833, 0.27), (27.98, 0.7643, 0.53), (27.14, 0.7215, 0.36)),
    "LPCN-SR+": ((31.71, 0.8872, 1.17), (28.12, 0.7686, 2.39), (27.26, 0.7253, 1.57)),
}
# Each network's file, and the values that its settings may have. Of `strides`, only the number is known.
X4_NETWORKS: dict[str, tuple[str, dict[str, list]]] = {
    "SRCNN": ("srcnn", {"width": [64], "kernels": [[9, 1, 5], [9, 5, 5]]}),
    "ESPCN": ("espcn", {"width": [64]}),
    "FSRCNN": ("fsrcnn", {"width": [56], "mapping_width": [12], "mapping_layers": [4]}),
    "REDNet": ("rednet", {"width": [64], "layers": [10, 20, 30]}),
    "LPCN-SR": ("lpcn", {"width": [64], "pooling": [2], "strides": [5], "plus": [False]}),
    "LPCN-SR+": ("lpcn", {"width": [64], "pooling": [2], "strides": [5], "plus": [True]}),
}

RAISE_SOURCE = "Zhou, Achanta and Süsstrunk 2018, Table 2"
SEQUENTIAL, JOINT = "DemosaicNet + SRCNN", "Joint network"
RAISE_TABLE = {
    "FlexISP + SRCNN": Figures(29.6092, 0.9182),
    "FlexISP + MDSR": Figures(29.1237, 0.9192),
    "SEM + SRCNN": Figures(29.4978, 0.9348),
    "SEM + MDSR": Figures(29.3729, 0.9382),
    SEQUENTIAL: Figures(30.1313, 0.9374),
    "DemosaicNet + MDSR": Figures(30.1177, 0.9291),
    JOINT: Figures(31.4093, 0.9476),
}
MARGIN = 1.3  # dB of JOINT over SEQUENTIAL, as the paper states it
JOINT_WIDTH, JOINT_BLOCKS = 256, 24


def has_papers_layers(origin: Origin | None, file: str) -> bool:
    """Whether these weights are of that built-in network, with no skip path of ours."""
    return bool(origin and _built_in(origin) == file and not origin.network.get("skip"))


def x4_network(origin: Origin | None) -> str | None:
    """The x4 paper's name for the network of these weights, if it has one at this size."""
    if origin is None or origin.task.channels != "luma":
        return None
    settings = origin.network | {"strides": len(origin.network.get("strides", ()))}
    for name, (file, allowed) in X4_NETWORKS.items():
        if has_papers_layers(origin, file) and all(settings[key] in values for key, values in allowed.items()):
            return name
    return None


def x4_figures(scores: Scores, set_name: str) -> dict[str, Figures]:
    """The x4 paper's figures, if the pictures, the degradation and the protocol are all the paper's."""
    task, settings, benchmark = scores.task, scores.settings, scores.sets[set_name].benchmark
    same_task = (task.scale, task.cfa, task.shrink, task.blur, task.noise) == (4, None, "bicubic", 0, None)
    same_protocol = (settings.protocol, settings.shave, settings.crop) == ("luma", 4, None)
    is_degraded = task.degradations or scores.sets[set_name].degradation
    if is_degraded or not (same_task and same_protocol and benchmark in X4_SETS):
        return {}
    return {method: Figures(*figures[X4_SETS.index(benchmark)]) for method, figures in X4_TABLE.items()}


def is_bayer_x2(task: Task) -> bool:
    return task.scale == 2 and task.cfa is not None and is_bayer(task.tile)


def is_joint_papers_task(task: Task) -> bool:
    made_by = (task.shrink, task.step, task.blur, task.noise, task.degradations)
    return is_bayer_x2(task) and made_by == ("progressive", 1.25, 0, None, ())


def _built_in(origin: Origin) -> str | None:
    file = PurePosixPath(origin.network["file"])
    return file.stem if file.parent == BUILT_IN else None
