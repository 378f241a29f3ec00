"""Finds a row's neighbours by the learned distance, and weighs them.

Equal rows are one point, whose mean has less noise. Points as far as the first one past the K nearest are
all left out, so no tie is ever cut by the order of the rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from voisin import parallel
from voisin.jit.compiling import plain_floats
from voisin.learners.adjusted.kernels.cholesky import kriging_weights
from voisin.learners.adjusted.knots import weighted_sums
from voisin.learners.neighbors.index import TIE, Index
from voisin.learners.neighbors.kernels.points import merge_rows
from voisin.recipe.inputs import Floats, Rows

# A few milliseconds of solving.
_QUERIES_PER_TASK = 256
# In a spread, the neighbour of this rank counts half as much as the nearest.
_SPREAD_RANK = 4


class Neighbours(NamedTuple):
    """(queries, K), nearest first. An empty place has the point -1 and the weight 0."""

    points: Rows
    distances: Floats
    weights: Floats

    def sums(self, by_point: Any) -> Floats:
        return weighted_sums(self.points, self.weights, by_point)

    def spread(self, moments: Floats) -> Floats:
        """The standard deviation of a value around each query, from its mean and mean square by point."""
        found = self.points >= 0
        shares = found / (_SPREAD_RANK + np.arange(found.shape[1]))
        mean, square = weighted_sums(self.points, shares, moments).T
        total = np.maximum(shares.sum(axis=1), 1e-9)
        return np.sqrt(np.maximum(square / total - (mean / total) ** 2, 0))


class Kriging:
    def __init__(
        self, coordinates: Floats, smoothness: float, noise: float, weights: Floats | None = None
    ) -> None:
        firsts, copies = merge_rows(coordinates)
        everyone = np.arange(len(coordinates) + 1)
        # Point i stands for the training rows ``rows[starts[i]:starts[i + 1]]``.
        self.starts, self.rows = copies[:2] if len(copies.rows) else (everyone, everyone[:-1])
        self.coordinates = coordinates[firsts] if len(copies.rows) else coordinates
        weights = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        totals = np.add.reduceat(weights, self.starts[:-1])
        self._smoothness, self._noise = smoothness, noise / totals
        self._shares = weights / np.repeat(totals, np.diff(self.starts))
        self.index = Index(self.coordinates, "euclidean")

    def means(self, by_row: Any) -> Any:
        """Each point's mean of a table with a line for each training row, which may be sparse."""
        means = sparse.csr_array((self._shares, self.rows, self.starts)) @ by_row
        return means if sparse.issparse(means) else plain_floats(means)

    def neighbours(self, queries: Floats, k: int) -> Neighbours:
        distances, points = self.index.nearest(queries, min(k + 1, len(self.coordinates)))
        if points.shape[1] > k:
            points = np.where(distances * (1 + TIE) < distances[:, k:], points, -1)
        points, distances = np.ascontiguousarray(points[:, :k]), distances[:, :k]

        def solve(block: tuple[int, int]) -> Floats:
            part = slice(*block)
            return kriging_weights(
                self.coordinates, self._noise, self._smoothness, queries[part], points[part]
            )

        weights = parallel.run(solve, parallel.blocks(len(queries), _QUERIES_PER_TASK))
        return Neighbours(points, distances, np.concatenate(weights))
