"""Labels of any type as class numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, suggest
from voisin.locale import msg
from voisin.table.cells import ListCells, plain
from voisin.table.column import Label, level_key
from voisin.table.read.frames import cells_of
from voisin.table.types.numerals import read_numeral

if TYPE_CHECKING:
    pass


_DENSE_SPAN = 1 << 16

# Each row's class, from 0. A row with a negative code is in no class.
Codes = NDArray[np.integer[Any]]

# Small whole numbers serve as codes as they are, and the classes that have no row are dropped later.
_SMALL = 128
_ROWS_PER_CODE = 256
# Python numbers so few labels before a kernel is loaded.
_FEW = 1_000


MOST_CLASSES = 2_000


def factorise(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """As ``np.unique(values, return_inverse=True)``, without sorting every row where it can."""
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if low >= 0 and high < _DENSE_SPAN:
            positions = values.astype(np.intp, copy=False)
            seen = np.bincount(positions) > 0
            return np.flatnonzero(seen).astype(values.dtype), (np.cumsum(seen) - 1)[positions]
    if values.dtype.kind == "O":
        cells = values.tolist()
        distinct = sorted(set(cells))
        number = {label: position for position, label in enumerate(distinct)}
        codes = np.fromiter(map(number.__getitem__, cells), np.intp, len(cells))
        return np.array(distinct, dtype=object), codes
    distinct_values = np.unique(values)
    return distinct_values, np.searchsorted(distinct_values, values)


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
    from voisin.table.hashing import distinct_strings

    data = np.frombuffer(flat.tobytes(), np.uint8) if flat.dtype.hasobject else flat.view(np.uint8)
    firsts, codes = distinct_strings(data, np.arange(0, len(data) + 1, flat.itemsize, dtype=np.int64))
    return listed(flat[firsts]), codes


def _distinct_texts(chunks: Any) -> tuple[list[Any], Codes]:
    """From the buffers of Arrow's strings, which its own hashing reads several times more slowly."""
    from voisin.table.hashing import distinct_strings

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


def read_classes(values: Any) -> tuple[list[Label], Codes]:
    """The classes that have a row, and each row's position among them."""
    classes, codes = number_labels(values)
    if codes.ndim != 1 and codes.shape[1:] != (1,):
        raise VoisinError(
            msg("Expected one value for each row, but got shape {shape}.", shape=str(codes.shape))
        )
    if codes.size and codes.min() < 0:
        raise VoisinError(msg("Some labels are missing. Leave those rows out before scoring."))
    present, positions = factorise(codes.reshape(-1).astype(np.intp, copy=False))
    classes = [classes[code] for code in present.tolist()]
    # Among text, a number is text too.
    numeric = all(isinstance(label, int | float) for label in classes)
    return classes if numeric else [*map(str, classes)], positions


def common_classes(
    lists: Sequence[Sequence[Label]], labels: Sequence[Label] | None = None
) -> tuple[tuple[Label, ...], list[Codes]]:
    """One list of classes for several, and each of those as positions in it."""
    if labels is None:
        # 1, 1.0 and "1" are one class, under its first spelling.
        known = list(dict.fromkeys(lists[0]))
        for distinct in lists[1:]:
            keys, exact = {level_key(label) for label in known}, set(known)
            known += [
                label
                for label in dict.fromkeys(distinct)
                if label not in exact and level_key(label) not in keys
            ]
        labels = [known[position] for position in sorted_order(known)]
    by_label = {label: position for position, label in enumerate(labels)}
    by_key = {level_key(label): position for label, position in by_label.items()}

    def position(label: Label) -> int:
        number = by_label.get(label, by_key.get(level_key(label)))
        if number is None:
            raise VoisinError(msg('The class "{label}" is not among the labels given.', label=str(label)))
        return number

    return tuple(labels), [np.array([*map(position, distinct)], np.intp) for distinct in lists]


def class_number(classes: Sequence[Label], label: Label) -> int:
    """The position of a class, however its label was typed: "1" finds 1, and "Yes" finds "yes"."""
    if label in classes:
        return list(classes).index(label)
    keys = [level_key(known) for known in classes]
    if level_key(label) not in keys:
        hint = suggest(str(label), map(str, classes))
        raise VoisinError(msg('There is no class "{label}". {hint}', label=str(label), hint=hint))
    return keys.index(level_key(label))


def check_class_count(count: int) -> None:
    if count > MOST_CLASSES:
        raise VoisinError(
            msg(
                "There are {count} classes, and the limit is {limit}. "
                "Is this a numeric target or an identifier?",
                count=count,
                limit=MOST_CLASSES,
            )
        )


def check_length(name: str, values: NDArray[Any], rows: int, several: bool = False) -> None:
    """One value for each row, or ``several``."""
    if (values.shape[:1] if several else values.shape) != (rows,):
        raise VoisinError(
            msg(
                "X has {rows} rows, but {name} has shape {shape}. Give one value for each row.",
                rows=rows,
                name=name,
                shape=str(values.shape),
            )
        )
