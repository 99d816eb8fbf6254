"""A run's saved states. Each file's name holds its step and its checksum."""

import hashlib
import io
import re
import sys
from typing import Any

import torch

from jdsr.errors import JdsrError
from jdsr.training.storage import Storage

FORMAT = 1
NAME = re.compile(r"step-(\d{10})-([0-9a-f]{16})\.pt")


class Checkpoints:
    """Keeps the newest state and the whole one before it."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._last_whole: str | None = None

    def load_newest(self) -> dict[str, Any] | None:
        for name in reversed(self.storage.names()):
            if match := NAME.fullmatch(name):
                content = self.storage.read(name)
                if _checksum(content) != match[2]:
                    print(f"warning: checkpoint {name} is damaged; going back to the one before", file=sys.stderr)
                    continue
                state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
                if state["format"] != FORMAT:
                    raise JdsrError(f"{name}: checkpoint format {state['format']}, not {FORMAT}; upgrade jdsr")
                self._last_whole = name
                return state
        return None

    def save(self, step: int, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save({**state, "format": FORMAT}, buffer)
        content = buffer.getvalue()
        name = f"step-{step:010d}-{_checksum(content)}.pt"
        self.storage.write(name, content)
        # Later steps stay: they are damaged, and go when overtaken, or belong to another process of this run.
        for old in self.storage.names():
            match = NAME.fullmatch(old)
            if match and int(match[1]) <= step and old not in (name, self._last_whole):
                self.storage.delete(old)
        self._last_whole = name


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
