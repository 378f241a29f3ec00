"""Matches columns of probabilities, from any tool, to the classes that they speak of."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, abridge
from voisin.locale import msg
from voisin.metrics.outcome import Outcome
from voisin.metrics.rates import Floats
from voisin.notices import Notice
from voisin.table.columns import Column, Label, level_key

# The columns that voisin predict writes.
PREDICTION = "prediction"
PROBABILITY = "probability_"

# How tools name the column of a class: probability_yes, .pred_yes, P(yes), yes_prob, H2O's p0, R's X0.
_NAMINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(.+)",
        r"\.?(?:probability|probabilité|proba|prob|pred|p)_(.+)",
        r"\.?(?:probability|probabilité|proba|prob|pred|p)[ _.(]+(.+?)\)?",
        r"(.+?)[ _.]+(?:probability|probabilité|proba|prob)",
        r"(?:proba|prob|p|x)(\d+)",
    )
]
# Probabilities are often rounded to two places.
_ROUNDING = 0.005


@dataclass(frozen=True, eq=False)
class Probabilities:
    # (rows, classes). With one column among several classes: the rest together, then that class.
    table: Floats
    positive: int | None
    # False for scores that only rank the rows.
    bounded: bool
    against_rest: bool = False
    # Whether the one column given is that of the negative class.
    opposite: bool = False

    def outcome(self, truth: NDArray[Any]) -> Outcome:
        positive = self.positive
        if self.against_rest:
            truth, positive = (truth == positive).astype(np.intp), 1
        # No score of probabilities looks at the predicted classes.
        guesses = np.zeros((1, len(truth)), np.intp)
        return Outcome(truth, guesses, self.table[np.newaxis], self.table.shape[1], positive)


def read_probabilities(
    columns: Sequence[Column], classes: Sequence[Label], positive: int | None, notices: list[Notice]
) -> Probabilities:
    if len(classes) < 2:
        raise VoisinError(msg("Every row has the same true class, so probabilities cannot be scored."))
    owners = [_owner(column.name, classes) for column in columns]
    if len(columns) == 1:
        return _of_one(columns[0], owners[0], classes, positive, notices)
    if len(columns) != len(classes) or set(owners) != set(range(len(classes))):
        raise VoisinError(
            msg(
                "The columns {names} do not match the classes {classes}. Name each after its class, as in "
                "probability_{example}, or give one column and --positive.",
                names=abridge(column.name for column in columns),
                classes=abridge(map(str, classes)),
                example=str(classes[0]),
            )
        )
    table = np.column_stack([columns[owners.index(number)].values for number in range(len(classes))])
    bounded = table.min() >= 0 and np.allclose(table.sum(axis=1), 1, rtol=0, atol=_ROUNDING * len(classes))
    if not bounded:
        notices.append(_only_ranks())
    return Probabilities(table, positive, bool(bounded))


def _of_one(
    column: Column, owner: int | None, classes: Sequence[Label], positive: int | None, notices: list[Notice]
) -> Probabilities:
    if owner is None:
        owner = 1 if positive is None and len(classes) == 2 else positive
    if owner is None or (len(classes) > 2 and positive not in (None, owner)):
        raise VoisinError(
            msg(
                'Say with --positive which class "{name}" is the probability of: {classes}.',
                name=column.name,
                classes=abridge(map(str, classes)),
            )
        )
    message = msg(
        '"{name}" is read as the probability of "{label}".', name=column.name, label=str(classes[owner])
    )
    notices.append(Notice("probability-of", message))
    values = column.values
    bounded = bool(values.min() >= 0 and values.max() <= 1)
    if not bounded:
        notices.append(_only_ranks())
    pair = [1 - values if bounded else -values, values]
    table = np.column_stack(pair[::-1] if owner == 0 and len(classes) == 2 else pair)
    positive = owner if positive is None else positive
    return Probabilities(table, positive, bounded, len(classes) > 2, positive != owner)


def _owner(name: str, classes: Sequence[Label]) -> int | None:
    """The class that a column is named after."""
    keys = [level_key(label) for label in classes]
    for label in (found[1] for naming in _NAMINGS if (found := naming.fullmatch(name))):
        if label in classes:
            return classes.index(label)
        if level_key(label) in keys:
            return keys.index(level_key(label))
    return None


def _only_ranks() -> Notice:
    message = msg("The values are not probabilities from 0 to 1, so only the order that they give is scored.")
    return Notice("not-probabilities", message)
