"""Turns the labels that a user passes into class numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.factors import factorise
from voisin.locale import msg
from voisin.table.columns import Label, level_key


def paired(truth: Any, other: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two sequences as flat arrays of one length."""
    first, second = _flat(truth), _flat(other)
    if len(first) != len(second) or not len(first):
        raise VoisinError(
            msg(
                "There are {truth} true values and {other} predictions. Give one of each for every row.",
                truth=len(first),
                other=len(second),
            )
        )
    return first, second


def number_classes(
    columns: Sequence[NDArray[Any]], labels: Sequence[Label] | None = None
) -> tuple[tuple[Label, ...], list[NDArray[np.intp]]]:
    """One list of classes for several columns, and each column as positions in it."""
    found = [_classes(column) for column in columns]
    if labels is None:
        # 1, 1.0 and "1" are one class, under its first spelling.
        known: list[Label] = list(found[0][0])
        for distinct, _ in found[1:]:
            keys, exact = {level_key(label) for label in known}, set(known)
            known += [label for label in distinct if label not in exact and level_key(label) not in keys]
        labels = sorted(known, key=lambda label: (isinstance(label, str), label))
    by_label = {label: position for position, label in enumerate(labels)}
    by_key = {level_key(label): position for label, position in by_label.items()}

    def position(label: Label) -> int:
        number = by_label.get(label, by_key.get(level_key(label)))
        if number is None:
            raise VoisinError(msg('The class "{label}" is not among the labels given.', label=str(label)))
        return number

    return tuple(labels), [np.array([position(label) for label in seen])[codes] for seen, codes in found]


def _flat(values: Any) -> NDArray[Any]:
    # NumPy would turn a NaN in a list of strings into the class "nan".
    mixed = isinstance(values, list | tuple) and len(set(map(type, values))) > 1
    array = np.asarray(values, dtype=object if mixed else None)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise VoisinError(
            msg("Expected one value for each row, but got shape {shape}.", shape=str(array.shape))
        )
    return array.reshape(-1)


def _classes(column: NDArray[Any]) -> tuple[list[Label], NDArray[np.intp]]:
    try:
        distinct, codes = factorise(column)
    except TypeError:
        distinct, codes = column, None
    labels = [label.item() if isinstance(label, np.generic) else label for label in distinct.tolist()]
    if not all(isinstance(label, Label) and label == label for label in labels):
        raise VoisinError(msg("Some labels are missing. Leave those rows out before scoring."))
    if codes is None:
        return _classes(column.astype(str))
    return labels, codes
