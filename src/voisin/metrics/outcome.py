"""The truth beside what one or more candidates predicted: the input of every Score."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.metrics.rates import Floats, Margins


@dataclass(frozen=True, eq=False)
class Outcome:
    # (rows,): class numbers, or numbers.
    truth: NDArray[Any]
    # (candidates, rows), and (candidates, rows, classes).
    predicted: NDArray[Any]
    shares: Floats | None = None
    n_classes: int = 0
    positive: int | None = None

    @cached_property
    def margins(self) -> Margins:
        from voisin.metrics.tally import tally

        hits, predicted = np.zeros((2, len(self.predicted), self.n_classes))
        truth = np.require(self.truth, np.intp, ["C", "W"])
        tally(truth, np.require(self.predicted, np.intp, ["C", "W"]), hits, predicted)
        return Margins(hits, predicted, np.bincount(truth, minlength=self.n_classes).astype(np.float64))

    def take(self, rows: NDArray[Any]) -> Outcome:
        shares = None if self.shares is None else self.shares[:, rows]
        return replace(self, truth=self.truth[rows], predicted=self.predicted[:, rows], shares=shares)


def choose_classes(shares: Floats, positive: int | None, threshold: float | None) -> NDArray[np.intp]:
    """The likeliest class or, given a threshold and two classes, the positive one from there up."""
    if threshold is None or positive is None:
        return shares.argmax(axis=-1)
    return np.where(shares[..., positive] >= threshold, positive, 1 - positive)
