"""Labels of any type as class numbers. Sorting a million labels would cost far more than scoring them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.table.cells import ListCells, plain
from voisin.table.frames import cells_of
from voisin.table.numerals import read_numeral

# Each row's class, from 0. A row with a negative code is in no class.
Codes = NDArray[np.integer[Any]]

# Small whole numbers serve as codes as they are, and the classes that have no row are dropped later.
_SMALL = 128
_ROWS_PER_CODE = 256
# Python numbers so few labels before a kernel is loaded.
_FEW = 1_000


def number_labels(labels: Any) -> tuple[list[Any], Codes]:
    """The classes, some perhaps empty, and each label's position among them, or -1 if it is missing.

    The positions have the shape of the labels.
    """
    kind = getattr(labels, "dtype", None)
    if getattr(kind, "name", None) == "category" and hasattr(labels, "cat"):
        return _merged(labels.cat.categories.tolist(), labels.array.codes)
    if hasattr(labels, "to_frame") and not isinstance(kind, np.dtype):
        arrow_text = getattr(kind, "storage", None) == "pyarrow" and kind.type is str  # type: ignore[union-attr]
        if arrow_text and len(labels) > _FEW:
            return _merged(*_distinct_texts(labels.array.__arrow_array__()))
        return _merged(*cells_of(labels).distinct())
    if isinstance(labels, np.ma.MaskedArray):
        labels = labels.tolist()
    # NumPy would turn a NaN in a list of strings into the class "nan".
    array = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if array.dtype.kind in "iub" and array.size and array.min() >= 0:
        highest = int(array.max())
        if highest < max(_SMALL, array.size // _ROWS_PER_CODE):
            return np.arange(highest + 1).astype(array.dtype).tolist(), array
    found, codes = _distinct(
        np.ascontiguousarray(array.reshape(-1), object if array.dtype.kind == "T" else None)
    )
    codes = codes.reshape(array.shape)
    return (found, codes) if array.dtype.kind in "iu" else _merged(found, codes)


def sorted_order(classes: list[Any]) -> NDArray[np.intp]:
    """Numbers come before text. Texts that all spell numbers, such as "-1" and "+1", go by their values."""
    keys = classes
    if all(isinstance(label, str) and not math.isnan(_value(label)) for label in classes):
        keys = [(_value(label), label) for label in classes]
    elif len(set(map(type, classes))) > 1:
        keys = [(0, label) if isinstance(label, int | float) else (1, str(label)) for label in classes]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


def _value(text: str) -> float:
    numeral = read_numeral(text)
    if numeral is None or numeral.unit not in ("", "%"):
        return math.nan
    return numeral.comma if math.isnan(numeral.point) else numeral.point


def _distinct(flat: NDArray[Any]) -> tuple[list[Any], Codes]:
    def listed(array: NDArray[Any]) -> list[Any]:
        return list(array) if array.dtype.kind in "mM" else array.tolist()

    # The bytes of an object are its address, which tells nothing if each label is an object of its own.
    if len(flat) <= _FEW or (flat.dtype.hasobject and len(set(map(id, flat[:_FEW]))) > _FEW // 2):
        return ListCells(listed(flat)).distinct()
    from voisin.metrics.hashing import distinct_strings

    data = np.frombuffer(flat.tobytes(), np.uint8) if flat.dtype.hasobject else flat.view(np.uint8)
    firsts, codes = distinct_strings(data, np.arange(0, len(data) + 1, flat.itemsize, dtype=np.int64))
    return listed(flat[firsts]), codes


def _distinct_texts(chunks: Any) -> tuple[list[Any], Codes]:
    """From the buffers of Arrow's strings, which its own hashing reads several times more slowly."""
    from voisin.metrics.hashing import distinct_strings

    texts = chunks.cast("large_string")
    texts = texts.fill_null("") if texts.null_count else texts
    texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    _, ends, data = texts.buffers()
    ends = np.frombuffer(ends, np.int64, len(texts) + 1, 8 * texts.offset)
    firsts, codes = distinct_strings(np.frombuffer(data or b"", np.uint8), ends)
    return texts.take(firsts).to_pylist(), codes


def _merged(found: list[Any], codes: Codes) -> tuple[list[Any], Codes]:
    """Equal labels, such as 0.0 and -0.0, become one class, and every library's missing value becomes -1."""
    number: dict[Any, int] = {}
    positions = [
        -1 if label in (None, "") else number.setdefault(label, len(number)) for label in map(plain, found)
    ]
    return list(number), codes if len(number) == len(found) else np.array([*positions, -1])[codes]
