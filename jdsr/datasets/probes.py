"""Knowing the data stages by what they do, so that an edit redoes only what it changes.

Each *part*, such as reading a PNG or one task's shrink, is run on small fixed pictures. A *generation* is one behaviour
of a part. The cache names its arrays by generation, and `select` writes the probes into stamps that DVC watches.
The probed code is imported on use: until the source changes, the last probes are simply remembered.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from jdsr.base.atomic import write_json
from jdsr.base.code import hash_code
from jdsr.base.hashing import hash_value
from jdsr.base.probe import Probe, Sketch, differing_parts, sketch
from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import PatchSettings
from jdsr.datasets.file_hashes import recall
from jdsr.datasets.selection import Entry
from jdsr.datasets.survey import BITS, COLOURS, PAGES, parts_of
from jdsr.imaging.chain import Chain
from jdsr.settings import Settings
from jdsr.task import Task

PACKAGE = Path(__file__).resolve().parents[1]
PICTURES = Path(__file__).with_name("probe_pictures")  # each is named PART_WHAT
ROUNDING = 2e-3  # about one value in a hundred off by one level

# Raise a part's number for a change of results that its probe cannot see, such as one for a single camera.
REVISIONS = {
    **{"png": 1, "jpeg": 1, "tiff": 1, "webp": 1, "bmp": 1, "raw": 1, "other": 1},
    **{"heif": 1, "avif": 1, "jxl": 1, "jp2": 1, "gif": 1, "pnm": 1, "tga": 1},
    **dict.fromkeys([PAGES, *COLOURS.values(), *BITS.values()], 1),
    **{"depth": 1, "halve": 1, "fraction": 1, "thumbnail": 1, "rules": 1, "shrink": 1, "patches": 1},
}


def truth_parts(entry: Entry) -> tuple[str, ...]:
    """The parts that make this picture's ground truth."""
    if entry.role:
        return *parts_of(entry), "depth"
    return (*parts_of(entry), *["halve"] * (entry.halvings >= 1), *["fraction"] * (entry.halvings % 1 > 0))


def probe_parts(parts: Iterable[str], runtime: DataRuntime) -> Probe:
    """Of any parts that have no settings."""
    probe: Probe = {}
    for part in sorted(set(parts)):
        probe |= _remembered(part, None, runtime, PROBES.get(part, partial(_probe_reader, part)))
    return probe


def probe_shrink(task: Task, scale: int, runtime: DataRuntime) -> Probe:
    def take() -> Probe:
        if task.is_captured:
            from jdsr.datasets.captured import fit_input

            return {"captured": _of_pixels(fit_input(_scene(71, 53)[..., :1], task))}
        return {f"x{scale}": _of_pixels(task.make_small(_scene(64 * scale + 7, 48 * scale + 5), scale))}

    return _remembered("shrink", [task.model_dump(mode="json"), scale], runtime, take)


def probe_patches(task: Task, settings: PatchSettings, runtime: DataRuntime) -> Probe:
    def take() -> Probe:
        from jdsr.datasets.patches import patch_index

        side, tile = settings.size + 2 * settings.stride, max(task.scales) * task.period
        shapes = [(side + extra, side + settings.stride + 2 * extra) for extra in (-1, 0, 1, tile - 1, tile)]
        probe = {"index": sketch(patch_index(shapes, task, settings, [1, 2, 1, 1, 3]), tolerance=0)}
        if task.degradations:  # the contact sheet shows them
            chain, scene = Chain(task.degradations, task.scale, "degradations"), _scene(*[32 * task.scale] * 2)
            drawn = [chain(scene, scene, np.random.default_rng(seed))[0] for seed in range(16)]
            probe["degradations"] = sketch(*drawn, tolerance=ROUNDING)
            probe["own code"] = Sketch(sums=[int(hash_value(own)[:12], 16)], tolerance=0)
        return probe

    own = [code.fingerprint() for code in task.own_code()]
    return _remembered("patches", [task.model_dump(mode="json"), settings.model_dump(), *own], runtime, take)


def generations(name: str, probe: Probe, runtime: DataRuntime) -> list[str]:
    """The cache's names for code that behaves like this. Machines that round otherwise may have added one each."""
    folder, agreeing = runtime.folder("generations") / name, []
    for file in sorted(folder.glob("[!.]*.json")):
        known = load_probe(recall(file))
        if known and not differing_parts(known, probe):
            agreeing.append(file.stem)
            if probe.keys() - known.keys():  # a new built-in picture, to be watched from now on
                write_json(file, dump_probe(probe | known))
    if not agreeing:
        agreeing.append(hash_value([name, dump_probe(probe)]))
        write_json(folder / f"{agreeing[0]}.json", dump_probe(probe))
    return agreeing


def is_as_released(probe: Probe) -> bool:
    """Whether jdsr 0.2.0, which stored no probes, behaved like this."""
    released = load_probe(recall(PICTURES / "0.2.0.json"))
    return probe.keys() <= released.keys() and not differing_parts(released, probe)


def write_stamp(path: Path, probe: Probe, *settings: Settings) -> None:
    """Keep each number that still agrees, so that the file changes only when the behaviour or these settings do."""
    stored, values = recall(path), [block.model_dump(mode="json") for block in settings]
    earlier = load_probe(stored["probe"]) if stored.get("settings") == values else {}
    changed = differing_parts(earlier, probe)
    kept = {part: earlier[part] if part in earlier and part not in changed else probe[part] for part in sorted(probe)}
    write_json(path, {"format": 1, "settings": values, "probe": dump_probe(kept)})
    if changed:
        print(f"The code behind {path.stem} now gives other results: {', '.join(changed)}")


def of_parts(probe: Probe, parts: Iterable[str]) -> Probe:
    return {name: value for name, value in probe.items() if name.split("/")[0] in parts}


def dump_probe(probe: Probe) -> dict[str, Any]:
    return {part: value.model_dump() for part, value in probe.items()}


def load_probe(stored: dict[str, Any]) -> Probe:
    return {part: Sketch(**value) for part, value in stored.items()}


def _remembered(part: str, settings: object, runtime: DataRuntime, take: Callable[[], Probe]) -> Probe:
    path = runtime.folder("probes") / f"{part}-{hash_value(settings)}.json"
    stored = recall(path)
    if stored.get("source") != _source():
        probe = take() | {"revision": Sketch(sums=[REVISIONS[part]], tolerance=0)}
        stored = {"source": _source(), "probe": dump_probe({f"{part}/{name}": probe[name] for name in probe})}
        write_json(path, stored)
    return load_probe(stored["probe"])


@cache
def _source() -> str:
    files = sorted([*PACKAGE.rglob("*.py"), *PICTURES.iterdir()])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _probe_reader(part: str) -> Probe:
    from jdsr.datasets.truth import ground_truth

    files = sorted(PICTURES.glob("bits_*" if part in BITS.values() else f"{part}_*"))
    read = {file.stem.split("_", 1)[1]: ground_truth(file, 0, 1.25, [part]) for file in files}
    return {name: _of_pixels(pixels, 100 * grey) for name, (pixels, grey) in read.items()}


def _probe_other_files() -> Probe:
    """There is no built-in picture of these kinds, so every edit to the reader's code counts."""
    return {"code": Sketch(sums=[int(hash_value(hash_code(PACKAGE / "files/read.py"))[:12], 16)], tolerance=0)}


def _probe_depth() -> Probe:
    from jdsr.datasets.truth import as_captured

    files = ("png_16_bits.png", "png_grey.png", "tiff_12_bits.tiff", "tiff_16_bits.tiff")
    read = {f"{file} as {role}": as_captured(PICTURES / file, role) for file in files for role in ("input", "target")}
    return {name: sketch(pixels, pixels.shape, tolerance=0) for name, (pixels, _) in read.items()}


def _probe_halving(*counts: float) -> Probe:
    from jdsr.datasets.truth import halve

    colour = _scene(141, 163)
    deep = colour[..., :1].astype(np.uint16) * 256 + colour[..., 1:2]
    return {
        f"{count:g} at {step:g}, {pixels.dtype}": _of_pixels(halve(pixels, count, step))
        for count, step in zip(counts, (1.25, 1.6), strict=True)
        for pixels in (colour, deep)
    }


def _probe_thumbnail() -> Probe:
    from jdsr.datasets.leaks import make_thumbnail, read_thumbnails

    return {"levels": _of_pixels(read_thumbnails([make_thumbnail(_scene(141, 163))]))}


def _probe_rules() -> Probe:
    from jdsr.datasets.leaks import find_leaks, make_thumbnail
    from jdsr.datasets.truth import cut_strip

    whole, other = _scene(200, 240), _scene(200, 240, seed=1)
    copies = [np.rot90(whole), whole[:, ::-1], other, *(whole[cut:, : 240 - cut] for cut in range(5, 50, 5))]
    copies += [(whole * share + other * (1 - share)).astype(np.uint8) for share in np.arange(0.2, 0.8, 0.05)]
    train, held_out = [make_thumbnail(copy) for copy in copies], [make_thumbnail(whole)]
    leaks = [find_leaks(train, held_out, similarity) for similarity in (0.3, 0.5, 0.9)]
    strips = [part.shape for side in (100, 150, 401) for part in cut_strip(_scene(side, 120), 64)]
    return {
        "leaks": sketch([[row in found for row in range(len(train))] for found in leaks], tolerance=0),
        "strips": sketch(strips, tolerance=0),
    }


PROBES: dict[str, Callable[[], Probe]] = {
    "other": _probe_other_files,
    "depth": _probe_depth,
    "halve": partial(_probe_halving, 1, 2),
    "fraction": partial(_probe_halving, 0.5, 0.8),
    "thumbnail": _probe_thumbnail,
    "rules": _probe_rules,
}


def _scene(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Random blocks of several sizes, so that detail is left after any shrink, with some black and some white."""
    random = np.random.RandomState(seed)  # NumPy promises that its numbers never change
    total = np.full((height, width, 3), 128)
    for side in (1, 3, 7, 17):
        blocks = random.randint(-50, 51, (height // side + 1, width // side + 1, 3))
        total += blocks.repeat(side, axis=0).repeat(side, axis=1)[:height, :width]
    return total.clip(0, 255).astype(np.uint8)


def _of_pixels(pixels: np.ndarray, *more: float) -> Sketch:
    return sketch(pixels - 128.0, pixels.shape, more, tolerance=ROUNDING)
