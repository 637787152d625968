"""The bytes of a model file: a preamble, a JSON description, raw arrays, and a checksum of all three."""

import hashlib
import json
import math
import os
import re
import secrets
import shutil
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tml._numerics.runtime.memory import require_memory

FORMAT_VERSION = 3
# As in PNG, the first and last bytes show up a transfer in text mode.
MAGIC = b"\x89TML\r\n\x1a\n"
PREAMBLE = struct.Struct("<8sIQQ")  # Magic, format version, bytes of JSON, bytes of arrays.
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_STORABLE = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[Mm]8(\[\w{1,8}\])?")


def is_storable(dtype: np.dtype) -> bool:
    return bool(_STORABLE.fullmatch(dtype.str.replace(">", "<")))


def write_file(path: Path, description: dict[str, Any], arrays: list[np.ndarray]) -> None:
    """Write beside `path`, then rename, so that a reader or a crash never meets half a file."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {path}: it is a folder or a device, not a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
    # A rename asks only for the folder's permission. The mode is read too, since root may write anything.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"Cannot save to {path}: the file is write-protected.")
    temporary = target.with_name(f".{secrets.token_hex(8)}.tml.part")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            checksum = hashlib.sha256()
            for piece in _pieces(description, arrays):
                checksum.update(piece)
                file.write(piece)
            file.write(checksum.digest())
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _pieces(description: dict[str, Any], arrays: list[np.ndarray]) -> Iterator[Any]:
    entries = [
        # The order is kept because BLAS rounds a transposed product differently.
        {"dtype": a.dtype.str.replace(">", "<"), "shape": a.shape, "order": "F" if np.isfortran(a) else "C"}
        for a in arrays
    ]
    text = json.dumps(description | {"arrays": entries}, allow_nan=False).encode()
    yield PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(text), sum(array.nbytes for array in arrays))
    yield text
    for array, entry in zip(arrays, entries, strict=True):
        flat = np.ravel(array, "F" if np.isfortran(array) else "C")
        yield flat.astype(str(entry["dtype"]), copy=False).view(np.uint8)


def read_file(path: Path) -> tuple[dict[str, Any], list[np.ndarray], int]:
    """The description, its arrays and the format version. Sizes are checked before anything is allocated."""
    if path.exists() and not path.is_file():
        raise ValueError("it is a folder or a device, not a file.")
    with open(path, "rb") as file:
        version, text_size, array_size = _read_preamble(file)
        # Parsed JSON can take some tens of times the room of its text.
        require_memory((32 * text_size + array_size) / 8, f"Loading {path}", "Load it on a larger machine.")
        _verify_checksum(file, PREAMBLE.size + text_size + array_size)
        file.seek(PREAMBLE.size)
        description = json.loads(file.read(text_size))
        declared = sum(map(_declared_bytes, description["arrays"]))
        if declared != array_size:
            raise ValueError(
                f"it is corrupt: it declares {declared:,} bytes of arrays, but has {array_size:,}."
            )
        return description, [_read_array(file, entry) for entry in description["arrays"]], version


def _read_preamble(file: BinaryIO) -> tuple[int, int, int]:
    start, size = file.read(PREAMBLE.size), os.fstat(file.fileno()).st_size
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise ValueError("it is not a tml model file. Only files written by tml.save can be loaded.")
    if len(start) < PREAMBLE.size:
        raise ValueError(f"it is truncated, or not a tml model file: it has only {size} bytes.")
    _, version, text_size, array_size = PREAMBLE.unpack(start)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, newer than the version {FORMAT_VERSION} that this release "
            "reads. Upgrade transfer-metric-learning."
        )
    declared = PREAMBLE.size + text_size + array_size + _CHECKSUM_SIZE
    if declared != size:
        fault = "truncated or corrupt" if size < declared else "corrupt"
        raise ValueError(f"it is {fault}: it declares a size of {declared:,} bytes, but has {size:,}.")
    return version, text_size, array_size


def _verify_checksum(file: BinaryIO, n_bytes: int) -> None:
    file.seek(0)
    checksum = hashlib.sha256()
    for start in range(0, n_bytes, 2**20):
        checksum.update(file.read(min(2**20, n_bytes - start)))
    if file.read() != checksum.digest():
        raise ValueError("it is corrupt: its checksum does not match.")


def _declared_bytes(entry: dict[str, Any]) -> int:
    shape = entry["shape"]
    if not _STORABLE.fullmatch(entry["dtype"]):
        raise ValueError(f"it is corrupt: it declares the array type {entry['dtype']!r}.")
    if len(shape) > 32 or not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError(f"it is corrupt: it declares the array shape {shape}.")
    return math.prod(shape) * np.dtype(entry["dtype"]).itemsize


def _read_array(file: Any, entry: dict[str, Any]) -> np.ndarray:
    raw = np.empty(_declared_bytes(entry), np.uint8)
    if file.readinto(raw) != len(raw):
        raise ValueError("it was truncated while it was being read.")
    dtype = np.dtype(entry["dtype"])
    if dtype.kind == "U" and raw.view("<u4").max(initial=0) > sys.maxunicode:
        raise ValueError("it is corrupt: a string holds a value that is no character.")
    array = raw.view(dtype).reshape(entry["shape"], order=entry["order"])
    return array.astype(dtype.newbyteorder("="), copy=False)
