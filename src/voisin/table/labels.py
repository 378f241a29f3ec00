"""Labels of any type as class numbers. ``factorise`` does the numbering, for cells and targets too."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, suggest
from voisin.locale import msg, plural
from voisin.table.column import Label, all_plain, level_key, plain
from voisin.table.types.parsing import first_reading, read_numeral

# Each row's class, from 0. A row with a negative code is in no class.
Codes = NDArray[np.integer[Any]]

MOST_CLASSES = 2_000

# Whole numbers below this are counted and not sorted. The counts then take half a megabyte at most.
_DENSE_SPAN = 1 << 16
# Up to this length, Python is done before polars has planned its work.
_FEW_CELLS = 300
# So many first rows of a long column usually show every level, which spares a pass over the rest.
_ROWS_SHOWING_LEVELS = 50_000


def factorise(values: Any) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The different values of one column, and each row's position among them.

    For a NumPy array this is ``np.unique(values, return_inverse=True)``. A list, or a column of pandas or
    polars, may mix types and missing cells, so its values come as plain cells and in no set order.
    """
    if isinstance(values, np.ndarray):
        return _factorise_array(values)
    if hasattr(values, "factorize"):
        codes, found = values.factorize(use_na_sentinel=False)
        distinct = all_plain(np.asarray(found.astype(object)).tolist())
    elif hasattr(values, "has_nulls"):
        distinct, codes = _factorise_polars(values)
    else:
        distinct, codes = _factorise_list(all_plain(values))
    return np.array(distinct, object), codes


def number_labels(labels: Any) -> tuple[list[Any], Codes]:
    """The classes, some perhaps empty, and each label's position among them, or -1 if it is missing.

    The positions have the shape of the labels.
    """
    kind = getattr(labels, "dtype", None)
    if getattr(kind, "name", None) == "category" and hasattr(labels, "cat"):
        return _merged(labels.cat.categories, labels.array.codes)
    if hasattr(labels, "to_frame") and not isinstance(kind, np.dtype):
        return _merged(*factorise(labels))
    if isinstance(labels, np.ma.MaskedArray):
        labels = labels.tolist()
    # NumPy would turn a NaN in a list of strings into the class "nan".
    array = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    flat = array.reshape(-1)
    found, codes = factorise(flat.tolist() if array.dtype.kind in "OT" else flat)
    return _merged(found, codes.reshape(array.shape))


def sorted_order(classes: list[Any]) -> NDArray[np.intp]:
    """Numbers come before text. Texts that all spell numbers, such as "-1" and "+1", go by their values."""
    keys = classes
    if all(isinstance(label, str) and not math.isnan(_value(label)) for label in classes):
        keys = [(_value(label), label) for label in classes]
    elif len(set(map(type, classes))) > 1:
        keys = [(0, label) if isinstance(label, int | float) else (1, str(label)) for label in classes]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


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
            plural(
                "X has {n} row, but {name} has shape {shape}. Give one value for each row.",
                "X has {n} rows, but {name} has shape {shape}. Give one value for each row.",
                rows,
                name=name,
                shape=str(values.shape),
            )
        )


def _factorise_array(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Only the different values are sorted, and not every row."""
    if values.dtype.kind in "iub" and len(values) and values.min() >= 0 and int(values.max()) < _DENSE_SPAN:
        positions = values.astype(np.intp, copy=False)
        seen = np.bincount(positions) > 0
        return np.flatnonzero(seen).astype(values.dtype), (np.cumsum(seen) - 1)[positions]
    if values.dtype.kind == "O":
        found, codes = _factorise_list(values.tolist())
        distinct, ranks = np.unique(np.array(found, object), return_inverse=True)
        return distinct, ranks[codes]
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)


def _factorise_list(cells: list[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    position: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
    return list(position), codes


def _factorise_polars(series: Any) -> tuple[list[Any], NDArray[np.intp]]:
    import polars as pl

    if not series.has_nulls() and (series.dtype.is_integer() or series.dtype == pl.Boolean):
        numbers, positions = _factorise_array(series.to_numpy())
        return numbers.tolist(), positions
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum) or len(series) <= _FEW_CELLS:
        return _factorise_list(all_plain(series.to_list()))
    series = series.cast(pl.String)
    for searched in (series.head(_ROWS_SHOWING_LEVELS), series):
        texts = searched.unique().drop_nulls()
        # Only this engine shares one column among the threads.
        query = series.to_frame("text").lazy().select(pl.all().cast(pl.Enum(texts), strict=False))
        codes = query.collect(engine="streaming").to_series().to_physical()
        if codes.null_count() == series.null_count():
            break
    if series.has_nulls():
        return [*texts.to_list(), None], codes.fill_null(len(texts)).to_numpy()
    return texts.to_list(), codes.to_numpy()


def _merged(found: Any, codes: Codes) -> tuple[list[Any], Codes]:
    """Equal labels, such as 0.0 and -0.0, become one class, and every library's missing value becomes -1."""
    number: dict[Any, int] = {}
    positions = [
        -1 if label in (None, "") else number.setdefault(label, len(number)) for label in map(plain, found)
    ]
    return list(number), codes if len(number) == len(found) else np.array([*positions, -1])[codes]


def _value(text: str) -> float:
    numeral = read_numeral(text)
    return first_reading(numeral) if numeral and numeral.unit in ("", "%") else math.nan
