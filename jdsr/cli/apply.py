"""What the commands that take a model to files share."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jdsr.base.device import announce_device
from jdsr.errors import JdsrError

if TYPE_CHECKING:
    from jdsr.files.picture import Picture
    from jdsr.inference.outputs import Job, Result
    from jdsr.inference.restorer import Progress

type Restore[Read] = Callable[[Read, Path, Progress], Result]

LARGE = 0.1  # a picture is large if a tile is less than this share of it
OVERLAP = 0.5  # the share of a picture that may be restored while the last is still being written, to bound memory


def add_model_arguments(parser: argparse.ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--model",
        required=required,
        metavar="M",
        help="a shipped model's name, a .safetensors or .onnx file, or models:/NAME@champion",
    )
    parser.add_argument(
        "--network-file", metavar="FILE", help="the Python file of a network that is not built in; it will be run"
    )


def add_file_arguments(
    parser: argparse.ArgumentParser, inputs: str, default_format: str, formats: Sequence[str] = ("png", "tif", "jpg")
) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=inputs)
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a file for one input file, otherwise a folder"
    )
    parser.add_argument("--format", choices=formats, help=f"default: OUT's suffix, or {default_format}")
    parser.add_argument("--overwrite", action="store_true", help="replace outputs, but no original among inputs")
    add_model_arguments(parser)


def run_jobs(jobs: "list[Job]", convert: "Callable[[Path, Path, Progress], Picture]") -> int:
    """`run_stages` for a function that reads and writes by itself."""
    from jdsr.inference.outputs import Result

    def restore(source: Path, output: Path, progress: "Progress") -> Result:
        picture = convert(source, output, progress)
        return Result(picture.pixels, lambda path: None, picture.notes)

    return run_stages(jobs, lambda job: job.source, lambda: restore)


def run_stages[Read](jobs: "list[Job]", read: "Callable[[Job], Read]", start: "Callable[[], Restore[Read]]") -> int:
    """Do every job that can be done, and return the exit status.

    While one picture is restored, the next is read and the last is written. The first is read during `start`.
    """
    from concurrent.futures import ThreadPoolExecutor

    from tqdm import tqdm

    from jdsr.base.process import release_freed_memory, reuse_freed_memory

    failed: list[Job] = []
    restored = 0.0  # the share of the picture in hand

    def checked_read(job: "Job") -> Read:
        if job.refusal:
            raise JdsrError(job.refusal)
        return read(job)

    @contextmanager
    def reported(job: "Job") -> Iterator[None]:
        try:
            yield
        except (JdsrError, OSError, MemoryError) as error:
            failed.append(job)
            bar.write(f"error: {_describe(error, job)}", sys.stderr)

    def write(job: "Job", number: int, result: "Result") -> None:
        with reported(job):
            release_freed_memory()
            result.write(job.output)
            for note in result.notes:
                bar.write(f"note: {job.source}: {note}", sys.stderr)
            height, width, _ = result.pixels.shape
            bar.write(f"[{number}/{len(jobs)}] {job.source} -> {job.output} ({width}x{height})", sys.stderr)

    def advance(share: float) -> None:
        nonlocal restored
        bar.update(0.99 * share)
        if share < LARGE and (not restored or (restored + share) // LARGE > restored // LARGE):
            release_freed_memory()  # tiles of several sizes leave gaps, which add up to hundreds of megabytes
        restored += share
        if restored > OVERLAP:
            writing.result()

    reuse_freed_memory()
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        readings, writing = [reader.submit(checked_read, job) for job in jobs[:1]], writer.submit(lambda: None)
        restore = start()
        announce_device()
        with tqdm(total=len(jobs), bar_format=layout, disable=None, leave=False) as bar:
            for number, job in enumerate(jobs, 1):
                bar.set_description_str(job.source.name)
                restored = 0
                readings += [reader.submit(checked_read, following) for following in jobs[number : number + 1]]
                with reported(job):
                    result = restore(readings.pop(0).result(), job.output, advance)
                    writing.result()
                    writing = writer.submit(write, job, number, result)
                    del result  # so that it is freed once it is written
                bar.n = number
            writing.result()
    if failed and len(jobs) > 1:
        print(f"{len(failed)} of {len(jobs)} files failed", file=sys.stderr)
    return 1 if failed else 0


def _describe(error: Exception, job: "Job") -> str:
    if isinstance(error, MemoryError):
        return f"{job.source}: out of memory; crop the picture, or use a larger machine"
    if isinstance(error, OSError):
        return f"{job.output}: cannot be written ({error.strerror or error}); check the folder and the free space"
    return str(error)
