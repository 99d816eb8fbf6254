"""A folder that outlives a run and that all nodes see, mounted or on S3, and the checkpoints kept in one."""

import hashlib
import io
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path
from typing import Any, Protocol

import torch

from jdsr.base.atomic import write_bytes
from jdsr.errors import DISK_FULL, JdsrError, describe

FORMAT = 1  # of a checkpoint
STAGED = "_staged"  # beside the experiments' folders: data on its way to a cluster's nodes
NAME = re.compile(r"step-(\d{10})-([0-9a-f]{16})\.pt")
OUTAGE_SECONDS = 20 * 60  # less than the other ranks wait for the first
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15  # seconds
# Arrow's names for faults that pass. It gives them in the message alone.
OUTAGE = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|SLOW_DOWN|THROTTLING|INTERNAL_FAILURE|SERVICE_UNAVAILABLE"
    r"|UNKNOWN \(HTTP status (408|429|5\d\d)\))"
)

_has_answered = threading.Event()


class Storage(Protocol):
    """Files by name under one root. A file appears whole or not at all. Failures raise OSError."""

    def names(self) -> list[str]: ...
    def read(self, name: str) -> bytes: ...
    def write(self, name: str, content: bytes) -> None: ...
    def delete(self, name: str) -> None: ...


def open_storage(root: str) -> Storage:
    return Bucket(root.removeprefix("s3://").rstrip("/")) if root.startswith("s3://") else Folder(Path(root))


@dataclass(frozen=True)
class Folder:
    root: Path

    def names(self) -> list[str]:
        files = (file for file in self.root.rglob("[!.]*") if file.is_file())  # hidden ones are still being written
        return sorted(file.relative_to(self.root).as_posix() for file in files)

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        write_bytes(self.root / name, content)

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)


def expect_answers() -> None:
    """From now on, silence from S3 is an outage to wait for, and not a wrong address. Its first answer says so too."""
    _has_answered.set()


def _outlasting[**P, T](request: Callable[P, T]) -> Callable[P, T]:
    """Arrow tries three times within a second, which no outage is over by."""

    @wraps(request)
    def patiently(*arguments: P.args, **keywords: P.kwargs) -> T:
        began, pause = time.monotonic(), FIRST_PAUSE
        while True:
            try:
                answer = request(*arguments, **keywords)
            except OSError as error:
                if not (_has_answered.is_set() and OUTAGE.search(str(error))):
                    raise
                if time.monotonic() - began > OUTAGE_SECONDS:
                    raise OSError(f"S3 has been out of reach for {OUTAGE_SECONDS // 60} minutes ({error})") from None
                if pause == FIRST_PAUSE:
                    print(f"warning: S3 is out of reach ({error}); waiting for it", file=sys.stderr, flush=True)
                time.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
            else:
                expect_answers()
                return answer

    return patiently


@dataclass(frozen=True)
class Bucket:
    root: str

    @_outlasting
    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector

        found = _s3().get_file_info(FileSelector(self.root, allow_not_found=True, recursive=True))
        return sorted(info.path.removeprefix(f"{self.root}/") for info in found if info.is_file)

    @_outlasting
    def read(self, name: str) -> bytes:
        with _s3().open_input_file(f"{self.root}/{name}") as file:
            return file.read()

    @_outlasting
    def write(self, name: str, content: bytes) -> None:
        with _s3().open_output_stream(f"{self.root}/{name}", compression=None) as stream:
            stream.write(content)

    @_outlasting
    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):  # an earlier try may have arrived, and only its answer been lost
            _s3().delete_file(f"{self.root}/{name}")


@cache
def _s3() -> Any:
    """The address and the keys come from the usual AWS variables and files, so that none lies in params.yaml."""
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL"), connect_timeout=3, request_timeout=60)


class Checkpoints:
    """Keeps the newest state and the whole one before it. Each file's name holds its step and its checksum."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._last_whole: str | None = None

    def load_newest(self, only: str | None = None) -> dict[str, Any] | None:
        for name in reversed(self.storage.names()):
            if only in (None, name) and (match := NAME.fullmatch(name)):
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

    def save(self, step: int, state: dict[str, Any]) -> str:
        buffer = io.BytesIO()
        torch.save({**state, "format": FORMAT}, buffer)
        content = buffer.getvalue()
        name = f"step-{step:010d}-{_checksum(content)}.pt"
        try:
            self.storage.write(name, content)
        except OSError as error:
            if error.errno in DISK_FULL:  # which no restart of the workers would mend
                raise JdsrError(describe(error)) from None
            raise
        # Later steps stay: they are damaged, and go when overtaken, or belong to another process of this run.
        for old in self.storage.names():
            match = NAME.fullmatch(old)
            if match and int(match[1]) <= step and old not in (name, self._last_whole):
                self.storage.delete(old)
        self._last_whole = name
        return name


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
