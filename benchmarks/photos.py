"""`python -m benchmarks.photos KODAK_FOLDER`: the gain over Lanczos on small pictures of many histories.

Pillow and OpenCV make them, so that nothing is shared with the degradations of training. Scores are luma PSNR with four
pixels shaved, averaged over the pictures.
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageFilter
from PIL.Image import Resampling

from jdsr.errors import short_errors
from jdsr.evaluation.folder import find_truth
from jdsr.evaluation.protocol import Protocol
from jdsr.files.picture import Picture
from jdsr.files.read import read_picture
from jdsr.inference.sizes import SCALES, Size
from jdsr.inference.upscale import DEFAULT_MODELS, Upscaler
from jdsr.project.resolve import resolve_model

Sides = tuple[int, int]


def through(image: Image.Image, kind: str, **options: Any) -> Image.Image:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return Image.open(file).convert("RGB")


def by_opencv(image: Image.Image, size: Sides, interpolation: int) -> Image.Image:
    return Image.fromarray(cv2.resize(np.array(image), size, interpolation=interpolation))


def hamming_in_linear_light(image: Image.Image, size: Sides) -> Image.Image:
    light = (np.array(image, np.float32) / 255) ** 2.2
    planes = [Image.fromarray(light[..., channel]).resize(size, Resampling.HAMMING) for channel in range(3)]
    return Image.fromarray(np.rint(255 * np.dstack(planes).clip(0, 1) ** (1 / 2.2)).astype(np.uint8))


HISTORIES: dict[str, Callable[[Image.Image, Sides], Image.Image]] = {
    "Bicubic": lambda image, size: image.resize(size, Resampling.BICUBIC),
    "Area": partial(by_opencv, interpolation=cv2.INTER_AREA),
    "Lanczos, JPEG 75": lambda image, size: through(image.resize(size, Resampling.LANCZOS), "JPEG", quality=75),
    "Lanczos, unsharp mask (radius 1, 60%), JPEG 90": lambda image, size: through(
        image.resize(size, Resampling.LANCZOS).filter(ImageFilter.UnsharpMask(1, 60, 0)), "JPEG", quality=90
    ),
    "OpenCV's default resize, which aliases": partial(by_opencv, interpolation=cv2.INTER_LINEAR),
    "Not trained on: Hamming in linear light, AVIF 60": lambda image, size: through(
        hamming_in_linear_light(image, size), "AVIF", quality=60, max_threads=1
    ),
    "Not trained on: bicubic, GIF of 256 colours": lambda image, size: through(
        image.resize(size, Resampling.BICUBIC), "GIF"
    ),
}


def contenders(models: list[str] | None, scale: int) -> dict[str, Upscaler]:
    """Without `models`, the one that `jdsr upscale` takes; at x2, also the x4 one, whose result is shrunk."""
    models = models or [name for own, name in DEFAULT_MODELS.items() if own >= scale]
    upscalers = {model: Upscaler(resolve_model, model, Size(scale)) for model in models}
    return {name + " shrunk" * (max(each.models) > scale): each for name, each in upscalers.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.photos", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="KODAK_FOLDER")
    parser.add_argument("--model", action="extend", nargs="+", metavar="M", help="default: the shipped ones")
    parser.add_argument("--scale", type=int, choices=SCALES, default=4)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth picture")
    parser.add_argument("--lpips", action="store_true", help="also LPIPS, of which lower is better")
    arguments = parser.parse_args()

    protocol = Protocol(protocol="luma", shave=4, metrics=["lpips"] * arguments.lpips)
    scorers, scale = protocol.scorers("--lpips"), arguments.scale
    upscalers, names = contenders(arguments.model, scale), find_truth(arguments.folder)[:: arguments.every]
    truths = [Image.fromarray(read_picture(arguments.folder / name).rgb()) for name in names]
    truths = [truth.crop((0, 0, *(side - side % scale for side in truth.size))) for truth in truths]

    headings = ["The small picture was made by", "Lanczos, dB", *(f"{name}, gain" for name in upscalers)]
    headings += [f"{name}, LPIPS" for name in ("Lanczos", *upscalers) if scorers]
    print(f"x{scale}, {len(truths)} pictures\n\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for history, shrink in HISTORIES.items():
        psnr, lpips = defaultdict(list), defaultdict(list)
        for truth in truths:
            small, target = shrink(truth, (truth.width // scale, truth.height // scale)), np.array(truth)
            results = [np.array(small.resize(truth.size, Resampling.LANCZOS))]
            results += [upscaler.upscale_array(Picture(np.array(small))).pixels for upscaler in upscalers.values()]
            for column, result in enumerate(results):
                psnr[column].append(protocol.psnr(target, result, grey=False))
                lpips[column] += [protocol.measure_by(scorer, target, result) for scorer in scorers]
        lanczos, *ours = map(fmean, psnr.values())
        cells = [history, f"{lanczos:.2f}", *(f"{score - lanczos:+.2f}" for score in ours)]
        cells += [f"{fmean(values):.3f}" for values in lpips.values() if values]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with short_errors():
        main()
