"""A tiny network whose workers sign each pass in a folder, and wait there for leave to go on."""

import os
import socket
import time
from pathlib import Path

from torch import distributed, nn

import jdsr


class Gated(nn.Module):
    def __init__(self, gate: str):
        super().__init__()
        self.gate = Path(gate, socket.gethostname())
        self.layers = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 12, 1), nn.PixelShuffle(2))

    def forward(self, mosaic):
        if self.training and distributed.is_initialized():
            passes, limit = self.gate.with_suffix(".passes"), self.gate.with_suffix(".limit")
            with passes.open("a") as file:
                file.write(f"{os.getpid()} {distributed.get_world_size()} {jdsr.__file__}\n")
            while limit.exists() and passes.read_text().count("\n") > int(limit.read_text()):
                time.sleep(0.05)
        return self.layers(mosaic)


NETWORK = Gated
