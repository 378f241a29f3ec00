"""Splits one prediction into parts that add up to it: by column, and by neighbour."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.learners.adjusted.mix import blend
from voisin.learners.adjusted.predictor import AdjustedPredictor
from voisin.learners.boosting.ensemble import in_probabilities
from voisin.recipe.inputs import Floats, Rows


class ByColumn(NamedTuple):
    """Answers, each of the target's width. ``start``, the columns and the neighbours' part add up."""

    start: Floats
    # (matrix columns, width).
    columns: Floats
    neighbours: Floats


class ByNeighbour(NamedTuple):
    """The answer is the sum of weight * (answer + adjustment), and of the other sources' weight * answer."""

    # By point, nearest first: its training rows.
    rows: list[Rows]
    distances: Floats
    weights: Floats
    # (points, width).
    answers: Floats
    adjustments: Floats
    # The same for the mean and then each trend. With the points', their weights add up to 1.
    other_weights: Floats
    other_answers: Floats
    total: Floats


def by_neighbour(model: AdjustedPredictor, x: Floats) -> ByNeighbour:
    near, trends, mix = model.neighbours(x[np.newaxis]), model.trend_values(x[np.newaxis]), model.mix
    found, kriging = near.points[0] >= 0, model.kriging
    rows = [
        kriging.rows[kriging.starts[point] : kriging.starts[point + 1]] for point in near.points[0, found]
    ]
    shape, left = (len(rows), len(model.target.mean)), 1 - near.weights.sum()
    shares = [weights / weights.sum() for weights in map(model.target.weights_of, rows)]
    answers = np.reshape(
        [share @ model.target.answers(own) for share, own in zip(shares, rows, strict=True)], shape
    )
    adjustments = np.zeros(shape)
    if model.expected is not None and mix.neighbours:
        theirs = np.reshape(
            [share @ model.expected[own] for share, own in zip(shares, rows, strict=True)], shape
        )
        adjustments = (blend(mix.adjusted, trends) - theirs) / mix.neighbours
    return ByNeighbour(
        rows,
        near.distances[0, found],
        mix.neighbours * near.weights[0, found],
        answers,
        adjustments,
        np.append(left * mix.plain, mix.alone + left * mix.adjusted),
        np.vstack([model.target.mean, *trends]),
        model.answers(near, trends)[0],
    )


def by_column(model: AdjustedPredictor, training: NDArray[Any], x: Floats, total: Floats) -> ByColumn:
    """The trends' Shapley values. What they leave of the answer ``total`` is the neighbours' part.

    The trees also stand in for the plain neighbours, whose share would otherwise have no reason at all.
    """
    target, knots = model.target, model.knots
    start, columns = target.mean, np.zeros((len(x), len(target.mean)))
    if model.trends is not None:
        base, parts = model.trends.trees.contributions(x[np.newaxis])
        trees = _in_answers(base, parts[0], bool(target.n_classes))
        means = knots.by_column(knots.frequencies(training), model.trends.curves)
        parts = np.zeros(columns.shape)
        parts[knots.columns] = knots.by_column(knots.frequencies(x[np.newaxis]), model.trends.curves) - means
        curves = _in_answers(means.sum(axis=0), parts, target.n_classes == 2)
        starts, each = zip(trees, curves, strict=True)
        shares = model.mix.trends + np.array([model.mix.plain, 0])
        start, columns = blend(shares, starts), blend(shares, each)
    return ByColumn(start, columns, total - start - columns.sum(axis=0))


def distance_shares(model: AdjustedPredictor, training: NDArray[Any]) -> Floats:
    """For each matrix column, its share of the squared distance between two rows drawn at random."""
    knots, table = model.knots, model.distance.table
    frequencies, shares = knots.frequencies(training), np.zeros(training.shape[1])
    variances = knots.by_column(frequencies, table**2) - knots.by_column(frequencies, table) ** 2
    shares[knots.columns] = np.maximum(variances.sum(axis=1), 0)
    return shares / (shares.sum() or 1)


def _in_answers(base: Floats, parts: Floats, log_odds: bool) -> tuple[Floats, Floats]:
    if not log_odds:
        return base, parts
    # Of two classes, only the second has an answer.
    start, shares = in_probabilities(base, parts)
    return start[-len(base) :], shares[:, -len(base) :]
