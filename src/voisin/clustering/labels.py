"""Labels of any type as class numbers. Sorting a million labels would cost far more than their inertia."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.clustering.ledger import Codes
from voisin.kernels import lean_kernel
from voisin.table.cells import plain
from voisin.table.frames import frame_cells

# Small whole numbers serve as codes as they are, and the classes that have no row are dropped later.
_SMALL = 128
_ROWS_PER_CODE = 256
_GLANCE = 1_000
# 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


def number_labels(labels: Any) -> tuple[list[Any], Codes]:
    """The classes, some perhaps empty, and each label's position among them, or -1 if it is missing.

    The positions have the shape of the labels.
    """
    if str(getattr(labels, "dtype", "")) == "category" and hasattr(labels, "cat"):
        return [plain(label) for label in labels.cat.categories], labels.array.codes
    if hasattr(labels, "to_frame") and not isinstance(labels.dtype, np.dtype):
        return _merged(*frame_cells({"labels": labels})[1][0].distinct())
    if isinstance(labels, np.ma.MaskedArray):
        labels = labels.tolist()
    # NumPy would turn a NaN in a list of strings into the class "nan".
    array = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if array.dtype.kind in "iub" and array.size and array.min() >= 0:
        highest = int(array.max())
        if highest < max(_SMALL, array.size // _ROWS_PER_CODE):
            return np.arange(highest + 1).astype(array.dtype).tolist(), array
    flat = np.ascontiguousarray(array.reshape(-1), object if array.dtype.kind == "T" else None)
    if flat.dtype.hasobject and len(set(map(id, flat[:_GLANCE]))) > _GLANCE // 2:
        # Each label is an object of its own, so addresses would tell nothing.
        return _merged(flat.tolist(), np.arange(len(flat)).reshape(array.shape))
    firsts, codes = _distinct_bytes(flat)
    found = list(flat[firsts]) if flat.dtype.kind in "mM" else flat[firsts].tolist()
    codes = codes.reshape(array.shape)
    return (found, codes) if flat.dtype.kind in "iu" else _merged(found, codes)


def sorted_order(classes: list[Any]) -> NDArray[np.intp]:
    """Numbers come before text."""
    mixed = len(set(map(type, classes))) > 1
    keys = [(not isinstance(label, int | float), label) for label in classes] if mixed else classes
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


def _merged(found: list[Any], codes: Codes) -> tuple[list[Any], Codes]:
    """Equal labels, such as 0.0 and -0.0, become one class, and every library's missing value becomes -1."""
    number: dict[Any, int] = {}
    positions = {}
    for spelling in dict.fromkeys(found):
        label = plain(spelling)
        positions[spelling] = -1 if label in (None, "") else number.setdefault(label, len(number))
    if len(number) < len(found):
        codes = np.fromiter(map(positions.__getitem__, found), np.intp, len(found))[codes]
    return list(number), codes


def _distinct_bytes(array: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first position of each pattern of bytes, and each item's number. An object's are its address."""
    raw = (
        np.frombuffer(bytearray(array.tobytes()), np.uint8) if array.dtype.hasobject else array.view(np.uint8)
    )
    words = raw.astype(np.uint32) if array.itemsize % 4 else raw.view(np.uint32)
    words = np.require(words.reshape(len(array), len(words) // max(len(array), 1)), requirements="W")
    bits = (2 * len(array) + 1).bit_length()
    # Pages of zeros that no label touches cost nothing.
    slots, firsts, codes = np.zeros(1 << bits, np.uint32), *np.empty((2, len(array)), np.intp)
    count = _number_rows(words, np.uint64(64 - bits), slots, firsts, codes)
    return firsts[:count], codes


@lean_kernel
def _number_rows(
    words: NDArray[np.uint32],
    shift: np.uint64,
    slots: NDArray[np.uint32],
    firsts: NDArray[np.intp],
    codes: NDArray[np.intp],
) -> int:
    """Open addressing. A slot holds a row's number plus 1, or 0 while it is free."""
    count = 0
    for row in range(len(words)):
        key = np.uint64(0)
        for word in range(words.shape[1]):
            key = (key + words[row, word]) * _SCATTER
        slot = key >> shift
        while True:
            if slots[slot] == 0:
                firsts[count] = row
                count += 1
                slots[slot] = count
            first, differences = np.uintp(firsts[slots[slot] - 1]), 0
            for word in range(words.shape[1]):
                differences += words[row, word] != words[first, word]
            if not differences:
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        codes[row] = slots[slot] - 1
    return count
