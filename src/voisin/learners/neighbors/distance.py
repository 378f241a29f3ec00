"""A distance between prepared rows, as a learner lends it to list the rows that are alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from voisin.learners.neighbors.index import Index
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.recipe.inputs import Floats, Rows


@dataclass(frozen=True, eq=False)
class RowDistance:
    """The metric, between the ``places`` of two rows."""

    metric: Metric

    def places(self, X: Floats) -> Floats:
        return X

    def index(self, X: Floats) -> Index:
        return Index(self.places(X), self.metric)

    def gaps(self, X: Floats, others: Floats) -> Floats:
        """How much each row differs from its line of ``others``, in each column. It explains a distance."""
        metric, levels = self.metric, list(self.metric.categorical)
        gaps = np.nan_to_num(np.abs(X - others)) / (metric.spans or 1.0)
        gaps[:, levels] = gaps[:, levels] > 0
        if metric.name == "hamming":
            gaps = np.sign(gaps)
        return gaps if metric.weights is None else gaps * np.power(metric.weights, 1 / metric.p)


def without_self(distances: Floats, rows: Rows, own: Rows) -> tuple[Floats, Rows]:
    """Drop each query's ``own`` row from its neighbours; or the last one, if its copies crowded it out."""
    others = rows != own[:, np.newaxis]
    others[others.all(axis=1), -1] = False
    shape = len(rows), rows.shape[1] - 1
    return distances[others].reshape(shape), rows[others].reshape(shape)
