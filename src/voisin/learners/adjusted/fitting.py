"""Fits adjusted neighbours: the trends and the distance, then their mix, on rows that each fold holds out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.learners.adjusted.curves import learn_curves
from voisin.learners.adjusted.distance import Distance, learn_distance
from voisin.learners.adjusted.knots import Knots, learn_columns
from voisin.learners.adjusted.kriging import Kriging, Neighbours
from voisin.learners.adjusted.mix import Mix, best_shares, blend
from voisin.learners.adjusted.predictor import AdjustedPredictor, Trends, curve_answers
from voisin.learners.adjusted.target import CodedTarget
from voisin.learners.boosting.ensemble import BoostedTrees
from voisin.learners.boosting.trend import boost_folds
from voisin.learners.calibration import PowerCurve
from voisin.learners.learner import Predictions
from voisin.learners.units import Units
from voisin.recipe.inputs import Floats, Rows

# The neighbours are tried on tenths of the rows, and the trends, which cost more, on fifths.
_PARTS, _FOLDS = 10, 5
# Knots, curves and distance are learned on at most so many rows.
_SAMPLED_ROWS = 60_000
# The mix is learned on at most so many rows, or on fewer if they would have more answers than this.
_HELD_ROWS, _HELD_ANSWERS = 5_000, 2_000_000
# A trend needs some rows, and holds a number for each row and class.
_FEWEST_ROWS, _MOST_CLASSES, _MOST_ANSWERS = 10, 100, 25_000_000
# The distance is learned on the answers less this much of the curves: on what is left for neighbours to do.
_REMOVED = 0.5
# The neighbours that count are the fewest that carry this share of the weight.
COUNTING_SHARE = 0.8


class HeldOutErrors(NamedTuple):
    """What the held-out rows showed. An error is an RMSE, or the square root of a Brier score."""

    rows: int
    # The usual number of neighbours that count.
    counting: int
    mean: float
    neighbours: float
    trend: float | None
    mixed: float


class AdjustedFit(NamedTuple):
    predictor: AdjustedPredictor
    # Training rows, and their predictions without their own fold.
    rows: Rows
    held_out: Predictions
    errors: HeldOutErrors | None


@dataclass(frozen=True, eq=False)
class _Folds:
    # By row, counted from 0 with none empty. A fold is made of whole parts.
    part: Rows
    fold: Rows
    ordered: bool

    @classmethod
    def of(cls, units: Units, rng: np.random.Generator) -> _Folds:
        part = np.unique(units.fold_numbers(_PARTS, rng), return_inverse=True)[1]
        fold = part * min(_FOLDS, part.max() + 1) // (part.max() + 1) if units.ordered else part % _FOLDS
        return cls(part, fold, units.ordered)

    def trials(self, most: int, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
        """Pairs of possible neighbours and of rows to predict. In time order, those are the latest."""
        part, trials = self.fold if self.ordered else self.part, []
        for number in range(part.max(), part.max() - 1 if self.ordered else -1, -1):
            held = np.flatnonzero(part == number)
            if most > 0 and len(held) < len(part):
                trials.append((np.flatnonzero(part != number), np.sort(rng.permutation(held)[:most])))
            most -= len(held)
        return trials


class _Smooth(NamedTuple):
    """All that is learned beside the trees."""

    knots: Knots
    curves: Floats | None
    # By row, without its fold.
    curve_answers: Floats | None
    distance: Distance
    coordinates: Floats
    trials: list[_HeldRows]


class _HeldRows(NamedTuple):
    """Some rows' neighbours among other rows."""

    others: Rows
    rows: Rows
    kriging: Kriging
    near: Neighbours

    def sums(self, by_row: Any) -> Floats:
        return self.near.sums(self.kriging.means(by_row[self.others]))


def fit(
    X: NDArray[Any],
    target: CodedTarget,
    categorical: NDArray[np.bool_],
    units: Units | None,
    k: int,
    seed: int,
) -> AdjustedFit:
    rng = np.random.default_rng(seed)
    # One group or one moment cannot be split.
    units = Units.of(target.y, not target.n_classes) if units is None or len(units) < 2 else units
    folds = _Folds.of(units, rng)
    with_trends = (
        len(X) >= _FEWEST_ROWS
        and target.ends[0] < target.ends[1]
        and target.n_classes <= _MOST_CLASSES
        and len(X) * target.n_classes <= _MOST_ANSWERS
    )

    def grow() -> tuple[BoostedTrees, Floats]:
        y = target.y if target.n_classes else target.answers()[:, 0]
        return boost_folds(X, y, target.n_classes, None, categorical, folds.fold, seed)

    tasks: list[Callable[[], Any]] = [
        lambda: _smooth(X, target, categorical, units, folds, with_trends, k, rng)
    ]
    # The trees can use every thread, so they take over the other one when it is done.
    done: list[Any] = parallel.run(lambda task: task(), [grow, *tasks] if with_trends else tasks)
    smooth = done[-1]
    trends, by_row = None, []
    if with_trends:
        trends = Trends(done[0][0], smooth.curves)
        by_row = [target.from_log_odds(done[0][1]), smooth.curve_answers]
    plain = Mix.of(np.ones(1))
    unmixed = AdjustedPredictor(
        target, smooth.knots, smooth.distance, trends, plain, k, smooth.coordinates, None, None
    )
    return _mixed(unmixed, by_row, smooth.trials)


def _smooth(
    X: NDArray[Any],
    target: CodedTarget,
    categorical: NDArray[np.bool_],
    units: Units,
    folds: _Folds,
    with_curves: bool,
    k: int,
    rng: np.random.Generator,
) -> _Smooth:
    sample = rng.permutation(len(X))[:_SAMPLED_ROWS]
    sampled, left = X[sample], target.summarised(target.answers(sample))
    columns = learn_columns(sampled, categorical, left)
    knots, curves, by_row = Knots.of(columns), None, None
    if with_curves:
        answers, count = target.dense_answers(sample), folds.fold.max() + 1
        curves, by_fold = learn_curves(
            columns, sampled, answers, target.n_classes == 2, folds.fold[sample], count
        )
        by_row = np.empty((len(X), answers.shape[1]))
        for fold, table in enumerate(by_fold):
            by_row[folds.fold == fold] = curve_answers(target, knots.sums(X[folds.fold == fold], table))
        left = left - _REMOVED * target.summarised(by_row[sample])
    distance = learn_distance(columns, sampled, left, units.of_row[sample], len(X), rng)
    coordinates = knots.sums(X, distance.table)

    def search(pair: tuple[Rows, Rows]) -> _HeldRows:
        kriging = Kriging(coordinates[pair[0]], distance.smoothness, distance.noise)
        return _HeldRows(*pair, kriging, kriging.neighbours(coordinates[pair[1]], k))

    pairs = folds.trials(min(_HELD_ROWS, _HELD_ANSWERS // len(target.mean)), rng)
    return _Smooth(knots, curves, by_row, distance, coordinates, parallel.run(search, pairs))


def _mixed(model: AdjustedPredictor, trends: list[Floats], trials: list[_HeldRows]) -> AdjustedFit:
    """``trends`` has each trend's answers for every training row, learned without that row."""
    target, width = model.target, len(model.target.mean)
    rows = np.concatenate([np.zeros(0, np.intp), *(trial.rows for trial in trials)])

    def joined(of_trial: Callable[[_HeldRows], Floats], width: int = width) -> Floats:
        return np.concatenate([np.zeros((0, width)), *map(of_trial, trials)])

    weights, truth, answers = (
        joined(lambda trial: trial.near.weights.sum(axis=1, keepdims=True), 1),
        target.dense_answers(rows),
        target.answers(),
    )
    theirs = joined(lambda trial: trial.sums(answers))
    plain, alone = theirs + (1 - weights) * target.mean, [trend[rows] for trend in trends]
    adjusted = [trend[rows] + theirs - joined(partial(_HeldRows.sums, by_row=trend)) for trend in trends]
    mix = Mix.learn(truth, plain, adjusted, alone)
    mixed = mix.plain * plain + blend(mix.adjusted, adjusted) + blend(mix.alone, alone)
    model, spread = replace(model, mix=mix, expected=blend(mix.adjusted, trends) if trends else None), None
    if target.n_classes:
        model = replace(model, calibration=PowerCurve.learn(target.y[rows], target.shares(mixed)))
    else:
        spread = joined(
            lambda t: t.near.spread(t.kriging.means(model.residuals[t.others]))[:, np.newaxis], 1
        )[:, 0]
    errors = None
    if len(rows):

        def error(guess: Floats) -> float:
            # With two classes, the Brier score counts the error of each.
            squares = np.square(guess - truth).sum(axis=1).mean() * (2 if target.n_classes == 2 else 1)
            return target.unit * float(np.sqrt(squares))

        counting = int(
            np.median(np.concatenate([counting_neighbours(trial.near.weights) for trial in trials]))
        )
        trend = error(blend(best_shares(truth, alone), alone)) if trends else None
        errors = HeldOutErrors(len(rows), counting, error(target.mean), error(plain), trend, error(mixed))
    return AdjustedFit(model, rows, model.conclude(mixed, spread), errors)


def counting_neighbours(weights: Floats) -> Rows:
    """For each query, the fewest neighbours that carry most of the weight."""
    carried = np.cumsum(-np.sort(-np.abs(weights), axis=1), axis=1)
    return np.asarray((carried < COUNTING_SHARE * carried[:, -1:]).sum(axis=1) + (carried[:, -1] > 0))
