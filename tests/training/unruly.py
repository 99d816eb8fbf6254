"""A user's own network that misbehaves on request: the compact one, with NaNs, dropout, crashes and pauses."""

import os
import time
from pathlib import Path

import torch

import jdsr
from jdsr.models.compact import Compact, CompactArchitecture


class UnrulyArchitecture(CompactArchitecture):
    nan_calls: tuple[int, ...] = ()  # on the last rank alone
    dropout: float = 0
    crash: bool = False
    signs: str | None = None  # a folder: each worker signs in there, and dawdles while it holds a file named slow


class Unruly(Compact):
    Architecture = UnrulyArchitecture
    calls = 0

    def forward(self, observed):
        asked, grouped = self.architecture, torch.distributed.is_initialized()
        output = super().forward(torch.nn.functional.dropout(observed, asked.dropout, self.training))
        if not self.training:
            return output
        self.calls += 1
        if asked.crash:
            raise ZeroDivisionError("a bug in the network")
        if asked.signs:
            Path(asked.signs, f"{os.getpid()}.worker").write_text(jdsr.__file__)
            time.sleep(0.5 * Path(asked.signs, "slow").exists())
        last = not grouped or torch.distributed.get_rank() == torch.distributed.get_world_size() - 1
        return output * float("nan") if last and self.calls in asked.nan_calls else output


NETWORK = Unruly
