"""Small plain modules, each with one habit of published networks. Their residual branches start at zero."""

import torch
from torch import nn
from torch.nn import functional


class Local(nn.Module):
    def __init__(self, width: int = 4, blocks: int = 1, scale=2, channels=3, dilation=(1, 1)):
        super().__init__()
        self.scale = scale
        self.head = nn.Conv2d(channels, width, 3, padding=1)
        self.body = nn.ModuleList(nn.Conv2d(width, width, 3, 1, dilation, dilation) for _ in range(blocks))
        self.tail = nn.Conv2d(width, 3 * scale**2, 3, padding=1)
        for layer in [*self.body, self.tail]:
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def mix(self, features):
        for layer in self.body:
            features = features + layer(features).relu()
        return features

    def forward(self, pictures):
        detail = functional.pixel_shuffle(self.tail(self.mix(self.head(pictures))), self.scale)
        return functional.interpolate(pictures, scale_factor=self.scale, mode="bilinear") + detail


class Strided(Local):
    def __init__(self, pads=False):
        super().__init__()
        self.pads = pads

    def mix(self, features):
        height, width = features.shape[2:]
        coarse = functional.interpolate(functional.max_pool2d(features, 4, ceil_mode=self.pads), scale_factor=4)
        return features + coarse[..., :height, :width]


class Attentive(Local):
    """Channel attention, with a `view` that needs the usual memory layout."""

    def mix(self, features):
        means = features.view(len(features) * features.shape[1], -1).mean(1)
        return features * self.body[0](means.view(len(features), -1, 1, 1)).sigmoid()


class Resizing(Local):
    """Its reach is short, but where a pixel looks depends on the picture's size."""

    def mix(self, features):
        coarse = functional.max_pool2d(features, 7, 3)
        return features * functional.interpolate(coarse, features.shape[2:], mode="bilinear").sigmoid()


class Circular(Local):
    def mix(self, features):
        return features.roll(1, 3)


class TwoFaced(Local):
    def forward(self, pictures):
        output = super().forward(pictures)
        return (output, pictures) if self.training else output


class Ranged(nn.Module):
    """Gives bilinear interpolation, but only of values from 0 to its `white`."""

    def __init__(self, scale=2):
        super().__init__()
        self.scale, self.white, self.mixer = scale, nn.Buffer(torch.ones(())), nn.Conv2d(3, 3, 1)
        nn.init.dirac_(self.mixer.weight)
        nn.init.zeros_(self.mixer.bias)

    def forward(self, pictures):
        bounded = torch.minimum(torch.maximum(self.mixer(pictures), self.white / 10), self.white)
        return functional.interpolate(bounded, scale_factor=self.scale, mode="bilinear")


def pointwise():
    return nn.Sequential(nn.Conv2d(1, 4, 1), nn.PixelShuffle(2))


def declaring(kind, halo):
    from jdsr.models.network import Geometry

    module = globals()[kind]()
    module.geometry = Geometry(multiple=1, halo=halo)
    return module


def too_bright(channels=3):
    """Which a few steps of training are sure to better."""
    module = Attentive(channels=channels)
    nn.init.constant_(module.tail.bias, 0.2)
    return module
