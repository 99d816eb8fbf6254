"""A folder that outlives a run and that all nodes see: a mounted path, or a bucket in an S3-compatible store."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from jdsr.base.atomic import write_bytes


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


@dataclass(frozen=True)
class Bucket:
    root: str

    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector

        found = _s3().get_file_info(FileSelector(self.root, allow_not_found=True, recursive=True))
        return sorted(info.path.removeprefix(f"{self.root}/") for info in found if info.is_file)

    def read(self, name: str) -> bytes:
        with _s3().open_input_file(f"{self.root}/{name}") as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        with _s3().open_output_stream(f"{self.root}/{name}", compression=None) as stream:
            stream.write(content)

    def delete(self, name: str) -> None:
        _s3().delete_file(f"{self.root}/{name}")


@cache
def _s3() -> Any:
    """The address and the keys come from the usual AWS variables and files, so that none lies in params.yaml."""
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL"), connect_timeout=3, request_timeout=60)
