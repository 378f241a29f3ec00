"""The target as columns of numbers, which neighbours and trends can average: the answers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from voisin.learners.adjusted.knots import unit_codes
from voisin.learners.arguments import root_mean_square
from voisin.learners.boosting.ensemble import probabilities
from voisin.recipe.inputs import Floats, Rows

# Beyond so many classes, the distance is learned on as many random coordinates of the class.
_SUMMARY_WIDTH = 32
# A row's least weight, beside a mean of 1. Its noise is divided by it.
LEAST_WEIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class CodedTarget:
    """A number is standardised. Of two classes the second is 1, and more classes have an indicator each."""

    # Numbers, or classes counted from 0, of which each has a row.
    y: NDArray[Any]
    n_classes: int
    centre: float
    unit: float
    # The mean answer.
    mean: Floats
    # The lowest and the highest that a prediction can be.
    ends: tuple[float, float]
    # By row, positive and with a mean of 1. None if the rows count equally.
    weights: Floats | None

    @classmethod
    def of(cls, y: NDArray[Any], n_classes: int, weights: Floats | None = None) -> Self:
        ends = float(y.min()), float(y.max())
        if n_classes:
            shares = np.bincount(y, weights, n_classes) / len(y)
            return cls(y, n_classes, 0.0, 1.0, shares[1:] if n_classes == 2 else shares, ends, weights)
        centre = float(np.clip((y / len(y) * (1 if weights is None else weights)).sum(), *ends))
        return cls(y, 0, centre, root_mean_square(y - centre) or 1.0, np.zeros(1), ends, weights)

    def widened(self) -> Self:
        """With room for a number to follow a trend in time: its range again each way, but not across 0."""
        low, high = self.ends
        below, above = low - (high - low), high + (high - low)
        return replace(
            self, ends=(max(below, 0) if low >= 0 else below, min(above, 0) if high <= 0 else above)
        )

    def weights_of(self, rows: Rows) -> Floats:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def answers(self, rows: Any = slice(None)) -> Any:
        """(rows, width). It is sparse for more than two classes."""
        y = self.y[rows]
        if self.n_classes in (0, 2):
            return ((y - self.centre) / self.unit)[:, np.newaxis]
        return sparse.csr_array((np.ones(len(y)), y, np.arange(len(y) + 1)), (len(y), self.n_classes))

    def dense_answers(self, rows: Any = slice(None)) -> Floats:
        answers = self.answers(rows)
        return np.asarray(answers.toarray() if sparse.issparse(answers) else answers)

    def summarised(self, answers: Any) -> Floats:
        """Answers in a few columns, however many the classes."""
        return np.asarray(answers @ unit_codes(len(self.mean), _SUMMARY_WIDTH))

    def from_log_odds(self, scores: Floats) -> Floats:
        """The answers that a trend's scores stand for. For a number, the scores are the answers."""
        if not self.n_classes:
            return scores
        return probabilities(scores)[:, -scores.shape[1] :]

    def numbers(self, answers: Floats) -> Floats:
        """In the target's own units, and within its ends."""
        return np.clip(self.centre + self.unit * answers[:, 0], *self.ends)

    def shares(self, answers: Floats) -> Floats:
        """A column for each class, from 0 to 1. Weights below 0 can take an answer slightly outside."""
        return np.clip(np.hstack([1 - answers, answers]) if self.n_classes == 2 else answers, 0, 1)
