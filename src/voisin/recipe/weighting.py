"""The last step of a recipe: a weight for each column, and more columns that hold a linear trend.

Together they make a learned metric, diagonal plus low rank, that any distance can then use.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from voisin.jit.compiling import kernel
from voisin.recipe.guide import main_axes
from voisin.recipe.inputs import Floats, Rows

# A column's weight is its importance to this power.
POWERS = {"equal": 0.0, "learned": 0.5, "strong": 1.0}

_MOST_TRENDS = 12
_RIDGE = 0.02
# The trend's cost grows with the cube of the columns, so on a wider table only the most important enter.
_MOST_REGRESSORS = 300


@dataclass(frozen=True, eq=False)
class Weighting:
    """A scaled row x becomes ``x * weights``, followed by ``directions @ (x - centre)``."""

    weights: Floats
    centre: Floats
    directions: Floats

    def write(self, matrix: Floats) -> None:
        """In place. The matrix has room for the trend after the scaled columns."""
        _weigh(matrix, self.weights, self.centre, self.directions)


def column_weights(variances: Floats, starts: Rows, importance: Floats) -> Floats:
    """Each source comes to spread in proportion to its importance, however many columns it has."""
    spreads = np.sqrt(np.add.reduceat(variances, starts[:-1]))
    return np.repeat(importance / np.where(spreads > 0, spreads, np.inf), np.diff(starts))


def trend(X: Floats, responses: Floats, importance: Floats) -> Floats:
    """The directions of a ridge regression's predictions, scaled so that their variances add up to 1."""
    spread = X.std(axis=0)
    used = np.sort(np.argsort(-importance * (spread > 0), kind="stable")[:_MOST_REGRESSORS])
    spread = np.where(spread > 0, spread, np.inf)[used]
    Z = (X[:, used] - X[:, used].mean(axis=0)) / spread
    penalty = (_RIDGE * len(Z) + len(used)) * np.eye(len(used))
    slopes = np.linalg.solve(Z.T @ Z + penalty, Z.T @ responses)
    if slopes.shape[1] > min(_MOST_TRENDS, len(used)):
        slopes = slopes @ main_axes(Z @ slopes, min(_MOST_TRENDS, len(used)))
    directions = np.zeros((slopes.shape[1], X.shape[1]))
    directions[:, used] = slopes.T / spread / (np.sqrt((Z @ slopes).var(axis=0).sum()) or 1.0)
    return directions


@kernel
def _weigh(matrix: Floats, weights: Floats, centre: Floats, directions: Floats) -> None:
    # Not a matrix product, whose rounding depends on the size of the batch.
    width = len(weights)
    for row in range(len(matrix)):
        for direction in range(len(directions)):
            total = 0.0
            for column in range(width):
                total += (matrix[row, column] - centre[column]) * directions[direction, column]
            matrix[row, width + direction] = total
        for column in range(width):
            matrix[row, column] = matrix[row, column] * weights[column] + 0.0
