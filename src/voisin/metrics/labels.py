"""The true and the predicted labels that a user passes, as positions in one list of classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from voisin.errors import VoisinError
from voisin.factors import factorise
from voisin.locale import msg
from voisin.metrics.numbering import Codes, number_labels, sorted_order
from voisin.table.columns import Label, level_key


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
