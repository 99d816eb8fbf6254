"""VGG16's features (Simonyan and Zisserman, 2015), and LPIPS, the distance between them (Zhang et al., 2018)."""

import importlib.metadata
import itertools
import pickle
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from jdsr.base.device import current_device
from jdsr.base.layout import in_workspace
from jdsr.errors import JdsrError

HUB_MODEL, WEIGHTS, HEADS = "timm/vgg16.tv_in1k", "model.safetensors", "vgg.pth"
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # each convolution's number in the weights file
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's

LEAST_SIDE = 2 ** (len(STAGES) - 1)
TILE, HALO = 512, 96  # multiples of LEAST_SIDE; no feature sees more than 90 pixels beyond its own


class VggFeatures(nn.Module):
    """Frozen. `weights` is a folder that holds the hub's model.safetensors; without it, that file is downloaded."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, weights: str | None = None) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(DEVIATION).view(3, 1, 1))
        path = in_workspace(weights) / WEIGHTS if weights else _from_hub()
        try:
            with safe_open(path, "pt") as file:
                for number, part in itertools.product(itertools.chain(*STAGES), ("weight", "bias")):
                    self.register_buffer(f"{part}{number}", file.get_tensor(f"features.{number}.{part}").float())
        except (OSError, SafetensorError):
            raise JdsrError(f"{path}: missing, or not VGG16's weights; put the {WEIGHTS} of {HUB_MODEL} here") from None

    def forward(self, pictures: Tensor) -> Iterator[Tensor]:
        """relu1_2, relu2_2, relu3_3, relu4_3 and relu5_3 of NCHW RGB in [0, 1]. Each is computed when asked for."""
        features = (pictures - self.mean) / self.deviation
        for depth, numbers in enumerate(STAGES):
            if depth:
                features = functional.max_pool2d(features, 2)
            for number in numbers:
                weight, bias = self.get_buffer(f"weight{number}"), self.get_buffer(f"bias{number}")
                features = functional.conv2d(features, weight, bias, padding=1).relu_()
            yield features


class Lpips:
    """Version 0.1, on VGG16. It goes tile by tile, which bounds the memory and does not change the result."""

    def __init__(self, weights: str | None = None) -> None:
        self.heads = _read_heads(weights)  # first, since lacking them would waste the download
        self.device = current_device()
        self.features = VggFeatures(weights).to(self.device)

    @torch.no_grad()
    def __call__(self, output: Tensor, truth: Tensor, tile: int = TILE) -> float:
        """Of two CHW pictures."""
        height, width = truth.shape[1:]
        if min(height, width) < LEAST_SIDE:
            raise JdsrError(f"LPIPS takes sides of {LEAST_SIDE} pixels, not {width}x{height}; use larger pictures")
        total = 0.0
        for top, left in itertools.product(range(0, height, tile), range(0, width, tile)):
            above, before = min(top, HALO), min(left, HALO)
            seen = (..., slice(top - above, top + tile + HALO), slice(left - before, left + tile + HALO))
            stages = [self.features(each[seen][None].to(self.device)) for each in (output, truth)]
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # a GPU would round to three digits
                for depth, (head, *pair) in enumerate(zip(self.heads, *stages, strict=True)):
                    rows, columns = (slice(start >> depth, (start + tile) >> depth) for start in (above, before))
                    one, other = (_unit(each[0, :, rows, columns]) for each in pair)
                    errors = one.sub_(other).square_().sum((1, 2)).cpu()
                    total += float(head @ errors) / ((height >> depth) * (width >> depth))
        return total


def _unit(features: Tensor) -> Tensor:
    return features / (features.square().sum(0).sqrt() + 1e-10)


def _read_heads(weights: str | None) -> list[Tensor]:
    """How much each channel counts. Only the file is read: the package's code needs torchvision."""
    if not (weights and (path := in_workspace(weights) / HEADS).is_file()):
        try:
            path = Path(str(importlib.metadata.distribution("lpips").locate_file(f"lpips/weights/v0.1/{HEADS}")))
        except importlib.metadata.PackageNotFoundError:
            raise JdsrError("LPIPS needs a file of its authors' package; run `pip install --no-deps lpips`") from None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return [state[f"lin{depth}.model.1.weight"].flatten() for depth in range(len(STAGES))]
    except (pickle.UnpicklingError, EOFError, KeyError, RuntimeError):
        raise JdsrError(f"{path}: not LPIPS's weights; replace it by weights/v0.1/{HEADS} of `lpips`") from None


def _from_hub() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # on use: a folder needs no such package

    try:
        return Path(try_to_load_from_cache(HUB_MODEL, WEIGHTS) or hf_hub_download(HUB_MODEL, WEIGHTS))
    except Exception as error:  # the hub's client passes on its HTTP library's errors, of several families
        raise JdsrError(
            f"{HUB_MODEL}: cannot be downloaded from Hugging Face ({type(error).__name__}); "
            f"try again, or put its {WEIGHTS} in a folder and name that folder as `weights`"
        ) from None
