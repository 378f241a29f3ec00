"""Nested JSON values and arrays, as a zip of one JSON file and a .npy file for each array."""

from __future__ import annotations

import json
import math
import os
import threading
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from voisin.table.options import most_unpacked

INDEX = "model.json"

# JSON takes many times its size in memory, so it may not swell as the arrays may.
_FREE_INDEX_SIZE = 16_000_000
_NUMBER_TYPES = frozenset(["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
_LONGEST_EMPTY_AXIS = 1 << 22
# Bytes that stay in the processor's cache between their checksum and their copy.
_PIECE = 1 << 18
# NumPy reads a header with Python's own parser, which in some releases fails if two threads use it at once.
_parsing = threading.Lock()


class NotAnArchiveError(Exception):
    pass


def write_archive(file: IO[bytes], content: Mapping[str, Any]) -> None:
    """Entries are undated, so one model always gives the same bytes, and stored, so none swells."""
    arrays: dict[str, NDArray[Any]] = {}
    index = json.dumps(_encode(content, arrays), allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(INDEX), index)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 1 << 30) as entry:
                npy.write_array(entry, np.asarray(array, order="C"), (1, 0))


def read_archive(file: IO[bytes], check: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    """``check`` sees the bare JSON before any array is read."""
    size = file.seek(0, os.SEEK_END)
    if not zipfile.is_zipfile(file):
        raise NotAnArchiveError
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename: entry for entry in archive.infolist()}
        if INDEX not in entries:
            raise NotAnArchiveError
        _check_sizes(entries, size)
        with archive.open(INDEX) as entry:
            index = json.loads(entry.read(entries[INDEX].file_size), parse_constant=_refuse_constant)
        check(index)
        # Each entry serves once, so the arrays together are no larger than was checked.
        return dict(_decode(index, lambda name: _read_array(archive, entries.pop(name))))


def _check_sizes(entries: Mapping[str, zipfile.ZipInfo], size: int) -> None:
    # zipfile unpacks its other methods without a bound.
    if any(
        entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries.values()
    ):
        raise ValueError("unknown compression")
    unpacked = sum(entry.file_size for entry in entries.values())
    if unpacked > most_unpacked(size) or entries[INDEX].file_size > max(_FREE_INDEX_SIZE, size):
        raise ValueError(f"it unpacks to {unpacked // 1_000_000} MB, past the limit for its size")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _encode(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.str[1:] not in _NUMBER_TYPES:
            raise TypeError(f"A model file cannot hold an array of {value.dtype}.")
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        # A key may be a user's column name, which must not pass for a marker.
        return {"$" * key.startswith("$") + key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    return {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _decode(value: Any, read: Callable[[str], NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [_decode(item, read) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return read(value["$array"])
    if "$float" in value:
        return float(value["$float"])
    return {key.removeprefix("$"): _decode(item, read) for key, item in value.items()}


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NDArray[Any]:
    """np.load would allocate whatever shape the header claims."""
    with archive.open(entry) as file:
        if npy.read_magic(file) != (1, 0):
            raise ValueError(f"{entry.filename} is not in .npy format 1.0")
        with _parsing:
            shape, by_columns, dtype = npy.read_array_header_1_0(file)
        size = math.prod(shape) * dtype.itemsize
        # An empty array may claim any length along its other axes, at no cost in the file.
        endless = min(shape, default=0) < 0 or max(shape, default=0) > max(size, _LONGEST_EMPTY_AXIS)
        if dtype.str[1:] not in _NUMBER_TYPES or size != entry.file_size - file.tell() or endless:
            raise ValueError(f"the type or shape of {entry.filename} is wrong")
        data = np.empty(size, np.uint8)
        for start in range(0, size, _PIECE):
            piece = data[start : start + _PIECE]
            piece.data[:] = file.read(len(piece))
    values = data != 0 if dtype.kind == "b" else data.view(dtype).astype(dtype.newbyteorder("="), copy=False)
    return values.reshape(shape, order="F" if by_columns else "C")
