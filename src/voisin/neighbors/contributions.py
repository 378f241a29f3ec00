"""How much of a distance each column makes."""

from __future__ import annotations

import numpy as np

from voisin.neighbors.electorate import Floats, Ints
from voisin.neighbors.search.directions import directions
from voisin.neighbors.search.metric import Metric


def column_terms(metric: Metric, training: Floats, rows: Ints, query: Floats) -> Floats:
    """(rows, columns). The terms of a row are proportional to what its distance adds up, before any root."""
    neighbours = np.asarray(training[rows], np.float64)
    weights = np.asarray(metric.weights or 1.0)
    if metric.name == "cosine":
        units = directions(np.vstack([query, neighbours]))[:, :-1]
        return (units[1:] - units[0]) ** 2 / 2
    gaps = np.abs(neighbours - query)
    if metric.name == "hamming":
        return (gaps > 0) * weights
    if metric.name == "gower":
        spans = np.fmax.reduce(training) - np.fmin.reduce(training)
        terms = gaps / np.where(spans > 0, spans, np.inf)
        terms[:, list(metric.categorical)] = gaps[:, list(metric.categorical)] > 0
        return np.nan_to_num(terms * weights)
    gaps = gaps * (weights > 0)
    largest = gaps.max(axis=1, keepdims=True)
    if metric.name == "chebyshev":
        return gaps * (gaps == largest)
    # In units of the largest gap, no power overflows.
    return (gaps / (largest.max() or 1)) ** metric.p * weights
