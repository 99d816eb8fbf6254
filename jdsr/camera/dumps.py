"""A sensor's codes as camera engineers store them: without a header, as .npy, or as .pgm."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jdsr.errors import JdsrError
from jdsr.files.picture import check_size

ARRAY_SUFFIXES = frozenset({".npy", ".pgm"})
HEADERLESS_SUFFIXES = frozenset({".raw", ".bin", ".dat", ".bayer", ".raw8", ".raw10", ".raw12", ".raw16"})  # in folders
# The bits of a sample, and how many samples fill a whole number of bytes.
PACKINGS = {"u16le": (16, 1), "u16be": (16, 1), "u8": (8, 1), "raw10": (10, 4), "raw12": (12, 2)}
PGM_HEADER = re.compile(rb"P([25])" + rb"(?:\s|#.*\n)+(\d+)" * 3 + rb"\s")


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    packing: str
    stride: int | None  # bytes from one row's start to the next, if rows are padded

    @property
    def row_bytes(self) -> int:
        bits, group = PACKINGS[self.packing]
        return -(-self.width // group) * group * bits // 8


def parse_layout(size: str | tuple[int, int] | None, packing: str | None, stride: int | None) -> Layout | None:
    if size is None:
        if packing or stride is not None:
            raise JdsrError("--packing and --stride describe a headerless dump; add --size WIDTHxHEIGHT")
        return None
    sides = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", size if isinstance(size, str) else "x".join(map(str, size)))
    if not sides:
        raise JdsrError(f"--size: '{size}' is not a size; give WIDTHxHEIGHT, such as 1920x1080")
    if packing not in (None, *PACKINGS):
        raise JdsrError(f"--packing: '{packing}' is unknown; use one of {', '.join(PACKINGS)}")
    layout = Layout(int(sides[1]), int(sides[2]), packing or "u16le", stride)
    check_size("--size", layout.height, layout.width)
    if stride is not None and stride < layout.row_bytes:
        raise JdsrError(f"--stride: a row takes {layout.row_bytes} bytes; give at least that, in bytes")
    return layout


def read_headerless(path: Path, layout: Layout) -> tuple[np.ndarray, int]:
    """HW codes, and the largest that the packing can hold."""
    size, stride = path.stat().st_size, layout.stride or layout.row_bytes
    if size != stride * layout.height:
        is_padded = size % layout.height == 0 and size // layout.height > layout.row_bytes
        raise JdsrError(
            f"{path}: has {size} bytes, but {layout.width}x{layout.height} as {layout.packing} takes "
            f"{stride * layout.height}; check --size and --packing"
            + (f", or if its rows are padded give --stride {size // layout.height}" if is_padded else "")
        )
    rows = np.ascontiguousarray(np.fromfile(path, np.uint8).reshape(-1, stride)[:, : layout.row_bytes])
    bits, group = PACKINGS[layout.packing]
    if group > 1:
        # MIPI CSI-2: each sample's high byte, then one byte with the low bits of all, the first sample's lowest.
        groups, low = rows.reshape(layout.height, -1, group + 1).astype(np.uint16), bits - 8
        shifts = np.arange(group, dtype=np.uint16) * low
        rows = groups[..., :group] << low | (groups[..., group:] >> shifts) & (2**low - 1)
    elif bits == 16:
        rows = rows.view("<u2" if layout.packing == "u16le" else ">u2").astype(np.uint16, copy=False)
    return rows.reshape(layout.height, -1)[:, : layout.width], 2**bits - 1


def read_pgm(path: Path) -> tuple[np.ndarray, int, bool]:
    """HW codes as they are stored, which picture libraries would stretch; the largest possible; whether more follow."""
    content = path.read_bytes()
    header = PGM_HEADER.match(content)
    if not header:
        raise JdsrError(f"{path}: not a grey PGM; check the file, or if it has no header give --size")
    kind, width, height, top = map(int, header.groups())
    check_size(path, height, width)
    stored = np.dtype("u1" if top < 256 else ">u2")
    if kind == 2:
        codes = np.array(content[header.end() :].split(), stored)
    else:
        codes = np.frombuffer(content, stored, width * height, header.end())
    return codes.reshape(height, width).astype(stored.type), top, content.startswith(b"P5", header.end() + codes.nbytes)


def read_npy(path: Path) -> np.ndarray:
    codes = np.load(path, allow_pickle=False)
    if codes.ndim not in (2, 3) or not codes.size or codes.dtype.kind not in "uif":
        raise JdsrError(f"{path}: holds {codes.dtype} of shape {codes.shape}; save numbers of shape (height, width)")
    check_size(path, *codes.shape[:2])
    if codes.dtype.kind == "f":
        if not np.isfinite(codes).all():
            raise JdsrError(f"{path}: holds NaN or infinity; replace those values")
        return codes.astype(np.float32)
    if codes.min() < 0 or codes.max() >= 2**16:
        raise JdsrError(f"{path}: its integers run from {codes.min()} to {codes.max()}; save them as floats")
    return codes if codes.dtype == np.uint8 else codes.astype(np.uint16)
