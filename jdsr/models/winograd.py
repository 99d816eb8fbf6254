"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a quarter of the multiplications.

Each 6x6 tile of the input is transformed, multiplied across channels, and transformed back into 4x4 outputs.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from jdsr.models.winograd_tiles import convolve


class Winograd(torch.autograd.Function):
    """`conv2d(pictures, weight, bias, padding=1)` for float32 on the CPU, from 16 channels on each side."""

    @staticmethod
    def forward(ctx: Any, pictures: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        pictures = pictures.permute(0, 2, 3, 1).contiguous()
        ctx.save_for_backward(pictures, weight)
        # Detached, it is no longer a view, and may be changed in place.
        return convolve(pictures, weight, bias)[0].permute(0, 3, 1, 2).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pictures, weight = ctx.saved_tensors
        gradient, mirrored = gradient.permute(0, 2, 3, 1).contiguous(), weight.flip(2, 3).transpose(0, 1)
        # The input's gradient is a convolution with the mirrored kernel, and its transform serves the kernel's too.
        by_pictures, by_mirrored = convolve(gradient, mirrored, weight.new_zeros(len(mirrored)), pictures)
        return by_pictures.permute(0, 3, 1, 2), by_mirrored.flip(2, 3).transpose(0, 1), gradient.sum((0, 1, 2))
