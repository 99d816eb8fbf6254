"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a quarter of the multiplications.

Each 6x6 tile of the input is transformed, multiplied across channels, and transformed back into 4x4 outputs.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from jdsr.models.winograd.loops import PLACES, TILES, convolve_tiles, leak_gradients
from jdsr.models.winograd.steps import KERNEL, LANES, ROWS

KERNEL_SPECTRUM = torch.tensor(np.kron(KERNEL, KERNEL), dtype=torch.float32, device="cpu")


class Winograd(torch.autograd.Function):
    """`conv2d(pictures, weight, bias, padding=1)` for float32 on the CPU, from 16 channels on each side."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)  # which turns autocast off, backward too
    def forward(ctx: Any, pictures: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        pictures = pictures.permute(0, 2, 3, 1).contiguous()
        ctx.save_for_backward(pictures, weight)
        # Detached, it is no longer a view, and may be changed in place.
        return _convolve(pictures, weight, bias)[0].permute(0, 3, 1, 2).detach()

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pictures, weight = ctx.saved_tensors
        gradient, mirrored = gradient.permute(0, 2, 3, 1).contiguous(), weight.flip(2, 3).transpose(0, 1)
        # The input's gradient is a convolution with the mirrored kernel, and its transform serves the kernel's too.
        by_pictures, by_mirrored = _convolve(gradient, mirrored, weight.new_zeros(len(mirrored)), pictures)
        return by_pictures.permute(0, 3, 1, 2), by_mirrored.flip(2, 3).transpose(0, 1), gradient.sum((0, 1, 2))


class Leak(torch.autograd.Function):
    """`prelu(features, slopes)` for float32 NCHW on the CPU, with a slope for each channel."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(features, slopes)
        return functional.prelu(features, slopes)  # which also checks the shapes, as the compiled loop does not

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        features, slopes = ctx.saved_tensors
        count, channels, height, width = features.shape
        by_features, by_slopes = (
            _on_huge_pages(count, height, width, channels),
            slopes.new_zeros(count * height, channels),
        )
        rows = [each.permute(0, 2, 3, 1).flatten(0, 1) for each in (features, gradient)]
        tensors = (*rows, slopes, by_features.flatten(0, 1), by_slopes)
        leak_gradients(*(tensor.detach().contiguous().numpy() for tensor in tensors))
        return by_features.permute(0, 3, 1, 2), by_slopes.sum(0)


def _convolve(pictures: Tensor, weight: Tensor, bias: Tensor, partner: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """NHWC: the convolution and, given a `partner` of its shape, the gradient of their dot product by `weight`."""
    (count, height, width, inputs), outputs = pictures.shape, len(weight)
    # The compiled loops check no bounds.
    if weight.shape[1:] != (inputs, 3, 3) or bias.shape != (outputs,) or min(inputs, outputs) < LANES:
        raise ValueError(f"cannot convolve {inputs} channels with weights of shape {tuple(weight.shape)}")
    tiles = count * math.ceil(height / 4) * math.ceil(width / 4)
    parts, groups = min(torch.get_num_threads(), math.ceil(tiles / TILES)), math.ceil(outputs / LANES)

    packed = functional.pad(weight, (0, 0, 0, 0, 0, 0, 0, -outputs % LANES)).unflatten(0, (groups, LANES))
    kernels = (KERNEL_SPECTRUM @ packed.permute(3, 4, 0, 2, 1).reshape(9, -1)).view(PLACES, groups, inputs, LANES)
    result = _on_huge_pages(count, height, width, outputs)
    gradients = pictures.new_zeros(parts, PLACES, groups, 0 if partner is None else inputs + -inputs % ROWS, LANES)
    # One more vector in each row, and one more row, so that no stride is a power of two and all cache sets are used.
    scratch = pictures.new_zeros(parts, 2, PLACES, TILES + 1, (math.ceil(max(inputs, outputs) / LANES) + 1) * LANES)
    tensors = (pictures, kernels, bias, result, result[:0] if partner is None else partner, gradients, scratch)
    assert all(tensor.dtype == torch.float32 for tensor in tensors)
    convolve_tiles(tiles, parts, [tensor.detach().contiguous().numpy() for tensor in tensors])

    gradient = KERNEL_SPECTRUM.T.repeat(1, parts) @ gradients.view(parts * PLACES, -1)
    return result, gradient.view(3, 3, *gradients.shape[2:]).permute(2, 4, 3, 0, 1).flatten(0, 1)[:outputs, :inputs]


def _on_huge_pages(*shape: int) -> Tensor:
    """Empty, and aligned to a vector. NumPy asks for huge pages; faulting torch's in takes half as long as the work."""
    memory = np.empty(math.prod(shape) + LANES, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANES
    return torch.from_numpy(memory[start : start - LANES].reshape(shape))
