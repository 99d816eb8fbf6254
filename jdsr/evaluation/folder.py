"""Scoring against a plain folder of ground truth: a model's results, or the files that another tool wrote."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from tqdm import tqdm

from jdsr.base.hashing import hash_value
from jdsr.datasets.store import pixel_digest
from jdsr.datasets.survey import some
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import LOWER_IS_BETTER, Protocol, at_depth, flattered_notes, recognise, signature
from jdsr.files.profiles import in_srgb
from jdsr.files.read import find_pictures, printable, read_picture
from jdsr.imaging.chain import Chain
from jdsr.task import Task

# From a picture's name and ground truth to a result and its target, which may lack a few of the last rows and columns.
Answer = Callable[[Path, np.ndarray], tuple[np.ndarray, np.ndarray]]
Noted = dict[str, list[str]]  # each note of the reader, with the files that it is about


def find_truth(folder: Path) -> list[Path]:
    names = [path.relative_to(folder) for path in find_pictures(folder)]
    if not names:
        raise JdsrError(f"{folder}: no pictures here; give the folder that holds the ground truth")
    return names


def score_folder(folder: Path, answer: Answer, protocol: Protocol, noted: Noted | None = None) -> dict[str, Any]:
    """The means and each picture's scores. If any picture cannot be scored, all such are named and no mean is given."""
    pictures, digests, signatures, flattered, problems = {}, [], [], [], []
    noted = {} if noted is None else noted
    scorers = protocol.scorers("--metric")
    for scorer in scorers:
        scorer.probed()  # so that a faulty one is named once, not for each picture
    for name in tqdm(find_truth(folder), unit="picture", disable=None, leave=False):
        try:
            truth, grey = _read(folder / name, noted)
            protocol.check_size(str(folder / name), truth)
            output, covered = answer(name, truth)
            protocol.check_size(str(folder / name), output)
            further = {scorer.label: protocol.measure_by(scorer, covered, output) for scorer in scorers}
            pictures[printable(name.as_posix())] = protocol.measure(covered, output, grey) | further
        except (JdsrError, MemoryError) as error:
            no_memory = f"{folder / name}: out of memory; close other programs, or crop the picture"
            problems.append(no_memory if isinstance(error, MemoryError) else str(error))
            continue
        if protocol.is_flattered(truth, grey):
            flattered.append(printable(name.as_posix()))
        digests.append(pixel_digest(truth))
        signatures.append(signature(truth, grey))
    if problems:
        raise JdsrError("\n  ".join([f"{len(problems)} of the pictures cannot be scored:", *problems]))
    rows = list(pictures.values())
    return {
        **{metric: fmean(row[metric] for row in rows) for metric in rows[0]},
        "lower_is_better": LOWER_IS_BETTER | {scorer.label: scorer.lower_is_better for scorer in scorers},
        **protocol.model_dump(exclude={"metrics"}),
        "fingerprint": hash_value(sorted(digests)),
        "benchmark": recognise(signatures),
        "notes": [*flattered_notes(flattered), *(f"{some(names)}: {note}" for note, names in noted.items())],
        "pictures": pictures,
    }


def model_answers(restore: Callable[[np.ndarray], np.ndarray], task: Task) -> Answer:
    """Degrade each picture as the pipeline does, noise and all, and restore it. This runs the degradations' files."""
    chain = Chain(task.degradations, task.scale, "degradations")

    def answer(name: Path, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if min(truth.shape[:2]) < task.scale * task.period:
            raise JdsrError(f"{name}: too small for {task.describe()}; remove the picture")
        random = np.random.default_rng(int(pixel_digest(truth), 16))
        small = task.make_small(truth, task.scale)
        target = truth[: small.shape[0] * task.scale, : small.shape[1] * task.scale]
        if chain.steps:
            small, target = chain(small, target, random)
        return restore(task.observe(small, random)), at_depth(target)

    return answer


def stored_answers(folder: Path, truth_names: list[Path], multiple: int, suffix: str, noted: Noted) -> Answer:
    """Read each result from the file of the same name, in any format."""
    by_stem = defaultdict(list)
    for path in find_pictures(folder):
        by_stem[path.relative_to(folder).with_suffix("")].append(path)
    stems = Counter(name.with_suffix("") for name in truth_names)

    def answer(name: Path, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Where a.jpg and a.png are both ground truth, their results are a.jpg.png and a.png.png, as jdsr names them.
        stem = Path(f"{name if stems[name.with_suffix('')] > 1 else name.with_suffix('')}{suffix}")
        files = by_stem[stem]
        if not files:
            raise JdsrError(f"{name}: missing; add {folder / stem}.png, or see --suffix")
        if len(files) > 1:
            raise JdsrError(f"{name}: has {len(files)} results ({', '.join(file.name for file in files)}); keep one")
        output, _ = _read(files[0], noted)
        height, width = truth.shape[:2]
        if output.shape[:2] not in ((height, width), (height - height % multiple, width - width % multiple)):
            raise JdsrError(
                f"{files[0]}: {output.shape[1]}x{output.shape[0]}, but its ground truth is {width}x{height}; "
                f"give that size, or that size cropped to a multiple of {multiple} (see --multiple)"
            )
        return output, truth[: output.shape[0], : output.shape[1]]

    return answer


def _read(path: Path, noted: Noted) -> tuple[np.ndarray, bool]:
    stored = read_picture(path)
    picture = in_srgb(stored)
    for note in (*picture.notes, *["converted to sRGB, in which all pictures are compared"] * (picture is not stored)):
        noted.setdefault(note, []).append(printable(str(path)))
    return at_depth(picture.rgb()), picture.grey
