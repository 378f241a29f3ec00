"""A fitted model of adjusted neighbours, and how it predicts.

    answer = the trends at the row + the sum over its neighbours of weight * (their answer - their trend)

Each part counts for its share in the Mix, and the weight that the plain neighbours leave goes to the mean.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.learners.adjusted.distance import LEAST_NOISE, MOST_AXES, Distance
from voisin.learners.adjusted.knots import Knots, weighted_sums
from voisin.learners.adjusted.kriging import Kriging, Neighbours
from voisin.learners.adjusted.mix import Mix, blend
from voisin.learners.adjusted.target import LEAST_WEIGHT, CodedTarget
from voisin.learners.boosting.ensemble import BoostedTrees
from voisin.learners.calibration import PowerCurve
from voisin.learners.learner import Predictions, State
from voisin.learners.neighbors.index import RowDistance
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.recipe.inputs import Floats
from voisin.recipe.state import expect, floats

# The numbers that one block of rows holds, in each of its arrays: 16 MB. A longer search is planned better.
_CELLS_PER_BLOCK = 1 << 21
# Added to a spread, for a target of variance 1, so that it is never 0.
_LEAST_SPREAD = 1e-3
# Far above any figure that a fit gives, and low enough for sums of squares.
_LARGEST = 1e50


@dataclass(frozen=True, eq=False)
class Trends:
    trees: BoostedTrees
    # A table for ``Knots.sums``.
    curves: Floats


@dataclass(frozen=True, eq=False)
class LearnedDistance(RowDistance):
    knots: Knots
    table: Floats

    def places(self, X: Floats) -> Floats:
        return self.knots.sums(X, self.table)

    def gaps(self, X: Floats, others: Floats) -> Floats:
        """How far each row would move if that cell alone were the other's."""
        (places, shares), (theirs, their_shares) = self.knots.locate(X), self.knots.locate(others)
        places, shares = np.dstack([places, theirs]), np.dstack([shares, -their_shares])
        gaps = np.zeros(X.shape)
        for i, column in enumerate(self.knots.columns):
            moves = weighted_sums(places[:, i].copy(), shares[:, i], self.table)
            gaps[:, column] = np.linalg.norm(moves, axis=1)
        return gaps


@dataclass(frozen=True, eq=False)
class AdjustedPredictor:
    target: CodedTarget
    knots: Knots
    distance: Distance
    # None on a tiny table, or with very many classes.
    trends: Trends | None
    mix: Mix
    n_neighbors: int
    # By training row: its place for the distance.
    coordinates: Floats
    # By training row: its trends, each learned without it, times their shares in ``mix.adjusted``.
    expected: Floats | None
    calibration: PowerCurve | None

    @cached_property
    def kriging(self) -> Kriging:
        return Kriging(self.coordinates, self.distance.smoothness, self.distance.noise, self.target.weights)

    def predict(self, X: NDArray[Any], proba: bool) -> Predictions:
        size = max(1, _CELLS_PER_BLOCK // max(self.n_neighbors, len(self.target.mean)))
        blocks = (X[slice(*block)] for block in parallel.blocks(len(X), size))
        return Predictions.join([self._predict(block, proba) for block in blocks], axis=1)

    def neighbours(self, X: NDArray[Any]) -> Neighbours:
        return self.kriging.neighbours(self.places(X), self.n_neighbors)

    def places(self, X: NDArray[Any]) -> Floats:
        return self.knots.sums(X, self.distance.table)

    def row_distance(self) -> RowDistance:
        return LearnedDistance(Metric(), self.knots, self.distance.table)

    def with_neighbours(self, X: NDArray[Any], y: NDArray[Any]) -> Self:
        """These rows, which the trends never saw, can be neighbours too. Nothing is learned again."""
        expected = self.expected
        if expected is not None:
            expected = np.vstack([expected, blend(self.mix.adjusted, self.trend_values(X))])
        target = replace(self.target, y=np.concatenate([self.target.y, y]))
        coordinates = np.vstack([self.coordinates, self.places(X)])
        return replace(self, target=target, coordinates=coordinates, expected=expected)

    def trend_values(self, X: NDArray[Any]) -> list[Floats]:
        """The answers of the trees and of the curves, or nothing."""
        if self.trends is None:
            return []
        curves = curve_answers(self.target, self.knots.sums(X, self.trends.curves))
        return [self.target.from_log_odds(self.trends.trees.scores(X)), curves]

    def answers(self, near: Neighbours, trends: list[Floats]) -> Floats:
        left = self.mix.plain * (1 - near.weights.sum(axis=1, keepdims=True))
        return near.sums(self._surprises) + blend(self.mix.trends, trends) + left * self.target.mean

    def conclude(self, answers: Floats, spread: Floats | None, proba: bool = True) -> Predictions:
        """Numbers in the target's units, or calibrated probabilities."""
        if self.calibration is None:
            assert spread is not None
            spread = self.target.unit * (spread + _LEAST_SPREAD)
            return Predictions(self.target.numbers(answers)[np.newaxis], None, spread[np.newaxis])
        table = self.calibration(self.target.shares(answers))[np.newaxis]
        return Predictions(table.argmax(axis=2), table if proba else None)

    def state(self) -> State:
        """All but the training rows and their targets. docs/reference.md describes it."""
        return {
            "ends": list(self.target.ends),
            "weights": self.target.weights,
            "knots": self.knots.state(),
            "distance": self.distance._asdict(),
            "trees": None if self.trends is None else self.trends.trees.state(),
            "curves": None if self.trends is None else self.trends.curves,
            "mix": np.concatenate([[self.mix.plain], self.mix.adjusted, self.mix.alone]),
            "expected": self.expected,
            "calibration": None if self.calibration is None else dict(vars(self.calibration)),
        }

    @classmethod
    def restore(cls, state: State, X: NDArray[Any], target: CodedTarget, n_neighbors: int) -> Self:
        """The state is from a file, so all of it is checked."""
        knots, width = Knots.restore(state["knots"], X.shape[1]), len(target.mean)
        low, high = map(float, state["ends"])
        expect(-np.inf < low <= target.ends[0] and target.ends[1] <= high < np.inf, "the ends")
        if state["weights"] is not None:
            weights = _bounded(state["weights"], len(X))
            expect((weights >= LEAST_WEIGHT).all(), "the weights")
            target = CodedTarget.of(target.y, target.n_classes, weights)
        target = replace(target, ends=(low, high))
        table, smoothness, noise = Distance(**state["distance"])
        distance = Distance(_bounded(table, len(knots.values), None), float(smoothness), float(noise))
        expect(
            0 < table.shape[1] <= MOST_AXES and 0 <= smoothness <= 1 and LEAST_NOISE <= noise < np.inf,
            "the distance",
        )
        trends = expected = None
        if state["trees"] is not None:
            trends = Trends(
                BoostedTrees.restore(state["trees"]), _bounded(state["curves"], len(knots.values), width)
            )
            expect((trends.trees.n_columns, len(trends.trees.base)) == (X.shape[1], width), "the trees")
            expected = _bounded(state["expected"], len(X), width)
        shares = floats(state["mix"], (1 if trends is None else 5,))
        expect((shares >= 0).all() and np.isclose(shares.sum(), 1), "the mix")
        calibration = PowerCurve.restore(state["calibration"]) if target.n_classes else None
        coordinates = knots.sums(X, distance.table)
        return cls(
            target, knots, distance, trends, Mix.of(shares), n_neighbors, coordinates, expected, calibration
        )

    @cached_property
    def residuals(self) -> Floats:
        """For a number, by training row: its answer less what adjusts it, and the square of that."""
        gaps = self.target.answers() - (
            0 if self.expected is None else self.expected / (self.mix.neighbours or 1)
        )
        return np.hstack([gaps, gaps**2])

    def _predict(self, X: NDArray[Any], proba: bool) -> Predictions:
        near = self.neighbours(X)
        spread = None if self.target.n_classes else near.spread(self._moments)
        return self.conclude(self.answers(near, self.trend_values(X)), spread, proba)

    @cached_property
    def _surprises(self) -> Any:
        answers = self.mix.neighbours * self.target.answers()
        return self.kriging.means(answers if self.expected is None else answers - self.expected)

    @cached_property
    def _moments(self) -> Floats:
        return np.asarray(self.kriging.means(self.residuals))


def _bounded(array: Any, *shape: int | None) -> Floats:
    checked = floats(array, shape)
    expect((np.abs(checked) < _LARGEST).all(), "a table")
    return checked


def curve_answers(target: CodedTarget, sums: Floats) -> Floats:
    """The curves give log-odds only for two classes."""
    return target.from_log_odds(sums) if target.n_classes == 2 else sums
