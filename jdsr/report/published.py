"""The two papers' own figures, as (PSNR, SSIM), and when they may stand beside ours."""

from jdsr.evaluation.scores import Scores
from jdsr.imaging.cfa import is_bayer
from jdsr.task import Task

Figures = dict[str, tuple[float, float]]

X4_SOURCE = "Toutounchi and Izquierdo 2019, Table 1"
X4_SETS = ("Set5", "Set14", "BSD100")
X4_TABLE = {
    "Bicubic": ((28.44, 0.8110), (26.00, 0.7009), (25.89, 0.6651)),
    "SRCNN": ((30.09, 0.8520), (27.18, 0.7385), (26.64, 0.6994)),
    "ESPCN": ((30.41, 0.8590), (27.37, 0.7457), (26.77, 0.7073)),
    "FSRCNN": ((30.58, 0.8658), (27.52, 0.7506), (26.85, 0.7100)),
    "REDNet": ((31.38, 0.8820), (27.98, 0.7636), (27.16, 0.7207)),
    "LPCN-SR": ((31.44, 0.8833), (27.98, 0.7643), (27.14, 0.7215)),
    "LPCN-SR+": ((31.71, 0.8872), (28.12, 0.7686), (27.26, 0.7253)),
}

RAISE_SOURCE = "Zhou, Achanta and Süsstrunk 2018, Table 2"
RAISE_TABLE: Figures = {
    "FlexISP + SRCNN": (29.6092, 0.9182),
    "FlexISP + MDSR": (29.1237, 0.9192),
    "SEM + SRCNN": (29.4978, 0.9348),
    "SEM + MDSR": (29.3729, 0.9382),
    "DemosaicNet + SRCNN": (30.1313, 0.9374),
    "DemosaicNet + MDSR": (30.1177, 0.9291),
    "The paper's joint network": (31.4093, 0.9476),
}


def published_rows(scores: Scores, set_name: str) -> Figures:
    """The x4 paper's figures, if the pictures, the degradation and the protocol are all the paper's."""
    task, settings, benchmark = scores.task, scores.settings, scores.sets[set_name].benchmark
    same_task = (task.scale, task.cfa, task.shrink, task.blur, task.noise) == (4, None, "bicubic", 0, None)
    same_protocol = (settings.protocol, settings.shave, settings.crop) == ("luma", 4, None)
    if not (same_task and same_protocol and benchmark in X4_SETS):
        return {}
    return {method: figures[X4_SETS.index(benchmark)] for method, figures in X4_TABLE.items()}


def context_rows(task: Task) -> Figures:
    """The joint paper's figures, for its task. Its 50 test pictures are unnamed, so they never join our table."""
    return RAISE_TABLE if task.scale == 2 and task.cfa and is_bayer(task.tile) else {}
