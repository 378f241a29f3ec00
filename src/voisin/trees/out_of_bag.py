"""Each training row predicted by the trees that did not draw it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.decision import decide
from voisin.legend import Legend
from voisin.locale import Message, plural
from voisin.targets import root_mean_square
from voisin.trees.walker import MEANS, Grove


class OutOfBag(NamedTuple):
    # Each row's class shares or prediction. NaN for a row that every tree drew.
    averages: NDArray[np.float64]
    # With the first 1, 2, 3... trees: the share of errors, or the RMSE, over the rows
    # that have a prediction by then.
    errors: NDArray[np.float64]

    @property
    def predicted(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.averages[:, 0])


def out_of_bag(
    grove: Grove,
    taken: int,
    X: NDArray[np.float64],
    y: NDArray[Any],
    unseen: Iterable[NDArray[np.bool_]],
    legend: Legend,
) -> OutOfBag:
    """``unseen`` marks, for each tree in turn, the rows that it did not draw."""
    totals, voters = np.zeros((len(X), grove.width)), np.zeros(len(X))
    X = np.ascontiguousarray(X, np.float64)
    errors = np.full(len(grove), np.nan)
    for tree, counted in enumerate(unseen):
        grove.add(X, taken, totals, slice(tree, tree + 1), counted)
        voters += counted
        known = voters > 0
        averages = totals / np.maximum(voters, 1)[:, np.newaxis]
        if known.any():
            errors[tree] = (
                root_mean_square((averages[:, 0] - y)[known])
                if taken == MEANS
                else np.mean((decide(averages, legend) != y)[known])
            )
    return OutOfBag(totals / np.where(voters > 0, voters, np.nan)[:, None], errors)


def never_out_of_bag(count: int) -> Message:
    return plural(
        "{n} row was drawn by every tree, and has no out-of-bag prediction. Grow more trees.",
        "{n} rows were drawn by every tree, and have no out-of-bag prediction. Grow more trees.",
        count,
    )
