"""The small picture behind each network input. The CFA samples it later, because flips move the CFA's phase."""

from functools import partial
from pathlib import Path

import numpy as np

from jdsr.base.atomic import atomic_path, write_json
from jdsr.base.code import hash_code
from jdsr.base.hashing import hash_value
from jdsr.datasets.cache import DataRuntime, link, on_cores, run_all
from jdsr.datasets.store import FORMAT, Dataset, array_digests
from jdsr.errors import JdsrError
from jdsr.task import Task

# These act after the shrink, or enter the key otherwise, so tasks that differ only in them share their arrays.
NOT_IN_KEY = {"cfa", "channels", "noise", "scale", "extra_scales"}


def make_inputs(folder: Path, task: Task, runtime: DataRuntime) -> None:
    recipe = [hash_code(Path(__file__)), task.model_dump(mode="json", exclude=NOT_IN_KEY), task.period]
    cache, least = runtime.folder("inputs"), max(task.scales) * task.period
    arrays, missing = {}, {}
    for picture in Dataset(folder).pictures:
        if min(picture.height, picture.width) < least:
            raise JdsrError(
                f"{picture.source}/{picture.id}: {picture.width}x{picture.height} is too small for this task; "
                f"set prepare.min_side to {least} or more"
            )
        for scale in task.scales:
            array = cache / f"{hash_value([recipe, picture.digest, scale])}.npy"
            arrays[folder / f"inputs/x{scale}" / picture.file] = array
            if not array.is_file():
                missing[array] = (folder / "truth" / picture.file, scale, array)
    print(f"Shrinking {len(missing):,} of {len(arrays):,} pictures ({task.describe()}); the rest are cached")
    run_all(on_cores(runtime.workers), partial(_shrink, task), list(missing.values()), "mosaic")
    for output, array in arrays.items():
        link(array, output)
    names = [output.relative_to(folder / "inputs").as_posix() for output in arrays]
    digests = dict(zip(names, array_digests(list(arrays)), strict=True))
    index = {"format": FORMAT, "task": task.model_dump(mode="json"), "recipe": hash_value(recipe), "digests": digests}
    write_json(folder / "inputs/index.json", index)


def _shrink(task: Task, job: tuple[Path, int, Path]) -> None:
    truth, scale, array = job
    small = task.make_small(np.asarray(np.load(truth, mmap_mode="r")), scale)
    with atomic_path(array) as file:
        np.save(file, small)
