"""Splits predictions into parts: by column, and by neighbour."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.learners.adjusted.mix import blend
from voisin.learners.adjusted.predictor import AdjustedPredictor
from voisin.learners.contributions import by_source, calibrated, probability_slopes
from voisin.learners.learner import Parts
from voisin.recipe.inputs import Floats, Rows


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


def by_column(
    model: AdjustedPredictor, training: NDArray[Any], X: Floats, sources: Rows, chosen: Rows | None
) -> Parts:
    """The trends' Shapley values, in the target's units or calibrated. The rest is the neighbours' part.

    The trees also stand in for the plain neighbours, whose share would otherwise have no reason at all.
    """
    target, answers = model.target, np.tile(model.target.mean, (len(X), 1))
    base = answers[:, 0] if chosen is None else target.shares(answers)[np.arange(len(X)), chosen]
    values = np.zeros((len(X), sources[-1] + 1))
    if model.trends is not None:
        trees = model.trends.trees.contributions(X, sources, chosen)
        curves = _curve_parts(model, model.trends.curves, training, X, sources, chosen)
        shares = model.mix.trends + np.array([model.mix.plain, 0])
        base, values = (blend(shares, both) for both in zip(trees, curves, strict=True))
        if target.n_classes > 2:
            answers = blend(shares, model.trend_values(X))
    if model.calibration is None or chosen is None:
        return Parts(target.centre + target.unit * base, target.unit * values)
    return calibrated(Parts(base, values), model.calibration, target.shares(answers), chosen)


def _curve_parts(
    model: AdjustedPredictor,
    table: Floats,
    training: NDArray[Any],
    X: Floats,
    sources: Rows,
    chosen: Rows | None,
) -> Parts:
    """A curve's Shapley value is its height at the cell, less its mean height."""
    knots, parts = model.knots, np.zeros(X.shape)
    # With more than two classes, each has its own curves, which give shares and not log-odds.
    own = chosen if chosen is not None and table.shape[1] > 1 else np.zeros(len(X), np.intp)
    means, (places, shares) = knots.by_column(knots.frequencies(training), table), knots.locate(X)
    parts[:, knots.columns] = (shares * table[places, own[:, np.newaxis, np.newaxis]]).sum(axis=2) - means.T[
        own
    ]
    base = means.sum(axis=0)[own]
    if chosen is not None and table.shape[1] == 1:
        base, factors = probability_slopes(base[:1], knots.sums(X, table), chosen)
        parts *= factors
    return Parts(base, by_source(parts, sources))


def distance_shares(model: AdjustedPredictor, training: NDArray[Any]) -> Floats:
    """For each matrix column, its share of the squared distance between two rows drawn at random."""
    knots, table = model.knots, model.distance.table
    frequencies, shares = knots.frequencies(training), np.zeros(training.shape[1])
    variances = knots.by_column(frequencies, table**2) - knots.by_column(frequencies, table) ** 2
    shares[knots.columns] = np.maximum(variances.sum(axis=1), 0)
    return shares / (shares.sum() or 1)
