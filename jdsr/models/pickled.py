"""PyTorch's own checkpoint files, read without running anything that they name."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

OLD_MAGIC = 0x1950A86A20F9469CFC6C
TYPES = {"Half": "float16", "Float": "float32", "Double": "float64", "BFloat16": "bfloat16", "Bool": "bool"}
TYPES |= {"Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64"}


def load_pickled(path: Path) -> Any:
    """Raises, in any way, for a file that is damaged or holds more than tensors and plain values."""
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            return torch.load(path, "cpu", weights_only=True)
        file.seek(0)
        # Many released networks are older than PyTorch 1.6, and torch reads such files only by running them.
        magic, _version, _system = (_Old(file).load() for _ in range(3))
        if magic != OLD_MAGIC:
            raise ValueError("not a PyTorch file")
        reader = _Old(file, path.stat().st_size)
        stored = reader.load()
        for key in _Old(file).load():
            values = reader.storages.pop(key)
            count = int.from_bytes(file.read(8), "little")
            if count != len(values) or file.readinto(values.view(torch.uint8).numpy().data) != values.nbytes:
                raise ValueError("cut short")
        if reader.storages:
            raise ValueError("some tensors have no values")
        return stored


class _Old(pickle.Unpickler):
    """Its tensors are views of `storages`, whose values follow in the file and take at most `room` bytes."""

    def __init__(self, file: Any, room: int = 0) -> None:
        super().__init__(file, encoding="utf-8")
        self.room, self.storages = room, dict[str, Tensor]()

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda values, offset, shape, strides, *_: values.as_strided(shape, strides, offset)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case (("torch" | "torch.cuda"), _) if name.removesuffix("Storage") in TYPES:
                return getattr(torch, TYPES[name.removesuffix("Storage")])
        raise ValueError(f"it names {module}.{name}")

    def persistent_load(self, reference: Any) -> Tensor:
        _, kind, key, _, count, view = reference
        if key not in self.storages:
            self.room -= count * kind.itemsize
            if self.room < 0 or view:
                raise ValueError("its tensors are not in it")
            self.storages[key] = torch.empty(count, dtype=kind)
        return self.storages[key]
