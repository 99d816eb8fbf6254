import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from jdsr.models.layers import Conv3x3
from jdsr.models.winograd import Winograd


@given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.integers(1, 90), st.integers(1, 90), st.booleans())
def test_values_and_gradients_equal_torchs(count, inputs, outputs, height, width, channels_last):
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    pictures = torch.randn(count, inputs, height, width).contiguous(memory_format=layout)
    given = [tensor.requires_grad_() for tensor in (pictures, torch.randn(outputs, inputs, 3, 3), torch.randn(outputs))]
    ours, theirs = Winograd.apply(*given), functional.conv2d(*given, padding=1)
    upstream = torch.randn_like(theirs)
    results = [(result, *torch.autograd.grad(result, given, upstream)) for result in (ours, theirs)]
    for got, expected in zip(*results, strict=True):
        assert (got - expected).abs().max() <= 2e-5 * max(expected.abs().max(), 1)


def test_only_wide_float32_layers_take_the_fast_path():
    def takes(layer, features):
        return "Winograd" in layer(features).grad_fn.name()

    assert takes(Conv3x3(64, 64), torch.rand(1, 64, 32, 32))
    assert not takes(Conv3x3(3, 64), torch.rand(1, 3, 32, 32))
    assert not takes(Conv3x3(64, 64).double(), torch.rand(1, 64, 32, 32).double())
