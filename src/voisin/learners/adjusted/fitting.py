"""Fits adjusted neighbours: the trends and the distance, then their mix, on rows that each fold holds out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit import second_process
from voisin.learners.adjusted.curves import learn_curves
from voisin.learners.adjusted.distance import Distance, learn_distance
from voisin.learners.adjusted.knots import MOST_COLUMNS, Knots, learn_columns
from voisin.learners.adjusted.kriging import Kriging, Neighbours
from voisin.learners.adjusted.mix import Mix, best_shares, blend, shares_of_good
from voisin.learners.adjusted.predictor import AdjustedPredictor, Trends, curve_answers
from voisin.learners.adjusted.target import CodedTarget
from voisin.learners.boosting.booster import boost_folds
from voisin.learners.boosting.ensemble import BoostedTrees
from voisin.learners.boosting.kernels.rounds import boost
from voisin.learners.calibration import PowerCurve, in_proportion
from voisin.learners.learner import Predictions
from voisin.learners.units import Units
from voisin.recipe.inputs import Floats, Rows

# Each of the trends' folds costs a fit of the trees. Ten gave 0.2% less error than five, and are used on a
# short table unless it has so few columns that the study would then be no faster than CatBoost.
_FOLDS, _MANY_FOLDS, _FEW_FOLDS = 5, 10, 3
_SHORT_TABLE, _LONG_TABLE, _NARROW_TABLE = 5_000, 100_000, 10
# In time order the last fold is a fifth, like a study's test.
_PERIODS = 5
# The neighbours cost less, so they are tried on about tenths of the rows.
_PARTS = 10
# Knots, curves and distance are learned on at most so many rows.
_SAMPLED_ROWS = 60_000
# The mix is learned on at most so many rows, or on fewer if they would have more answers than this.
_HELD_ROWS, _HELD_ANSWERS = 5_000, 2_000_000
# A table is wide if it has over so many columns, and under so many rows for each. This share is held out.
_FEW_COLUMNS, _ROWS_A_COLUMN, _HELD_IF_WIDE = 30, 2, 0.3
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
    # The neighbours adjusted by the trend. Some model files do not have it.
    adjusted: float | None = None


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
    def of(cls, units: Units, columns: int, rng: np.random.Generator) -> _Folds:
        count = _FOLDS if len(units.y) <= _LONG_TABLE else _FEW_FOLDS
        if len(units.y) <= _SHORT_TABLE and columns > _NARROW_TABLE:
            count = _MANY_FOLDS
        count = _PERIODS if units.ordered else count
        parts = count if units.ordered else _PARTS // count * count
        part = np.unique(units.fold_numbers(parts, rng), return_inverse=True)[1]
        return cls(part, part % count, units.ordered)

    def drifts(self, X: NDArray[Any]) -> Rows:
        """In time order, 1 or -1 for a column whose latest cells are mostly above or below all the others."""
        latest = self.fold == self.fold.max()
        if not self.ordered or latest.all():
            return np.zeros(X.shape[1], np.intp)
        earlier, later = X[~latest], X[latest]
        beyond = later > np.fmax.reduce(earlier), later < np.fmin.reduce(earlier)
        return np.subtract(*(side.mean(axis=0) > 0.5 for side in beyond), dtype=np.intp)

    def trials(self, most: int, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
        """Pairs of possible neighbours and of rows to predict. In time order, those are the latest."""
        part, trials = self.part, []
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

    def spread(self, moments: Floats) -> Floats:
        return self.near.spread(self.kriging.means(moments[self.others]))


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
    folds = _Folds.of(units, X.shape[1], rng)
    drifts = folds.drifts(X) * ~categorical
    with_trends = (
        len(X) >= _FEWEST_ROWS
        and target.ends[0] < target.ends[1]
        and target.n_classes <= _MOST_CLASSES
        and len(X) * target.n_classes <= _MOST_ANSWERS
    )

    def grow() -> tuple[BoostedTrees, Floats]:
        y = target.y if target.n_classes else target.answers()[:, 0]
        # Trees cannot carry a drift on, and would take the latest season for a lasting level.
        steady = np.where(drifts, 0.0, X) if drifts.any() else X
        return boost_folds(steady, y, target.n_classes, target.weights, categorical, folds.fold, seed)

    tasks: list[Callable[[], Any]] = [
        lambda: _smooth(X, target, categorical, units, folds, drifts, with_trends, k, rng)
    ]
    # The trees can use every thread, so they take over the other one when it is done.
    with second_process.compiling(boost):
        done: list[Any] = parallel.run(lambda task: task(), [grow, *tasks] if with_trends else tasks)
    smooth = done[-1]
    trends, by_row = None, []
    if with_trends:
        trends = Trends(done[0][0], smooth.curves)
        by_row = [target.from_log_odds(done[0][1]), smooth.curve_answers]
    plain, target = Mix.of(np.ones(1)), target.widened() if units.ordered else target
    unmixed = AdjustedPredictor(
        target, smooth.knots, smooth.distance, trends, plain, k, smooth.coordinates, None, None
    )
    return _mixed(unmixed, by_row, smooth.trials, units.ordered)


def _smooth(
    X: NDArray[Any],
    target: CodedTarget,
    categorical: NDArray[np.bool_],
    units: Units,
    folds: _Folds,
    drifts: Rows,
    with_curves: bool,
    k: int,
    rng: np.random.Generator,
) -> _Smooth:
    # Rows that helped to choose among many columns would flatter them, so a wide table keeps them apart.
    wide = X.shape[1] > np.clip(len(X) / _ROWS_A_COLUMN, _FEW_COLUMNS, MOST_COLUMNS)
    held = int(_HELD_IF_WIDE * len(X)) if wide else len(X)
    pairs = folds.trials(min(held, _HELD_ROWS, _HELD_ANSWERS // len(target.mean)), rng)
    sample = rng.permutation(len(X))[:_SAMPLED_ROWS]
    judges = ~np.isin(sample, [row for _, rows in pairs for row in rows] if wide else [])
    sampled, left = X[sample], target.summarised(target.answers(sample))
    columns = [
        one.extended(drifts[one.position]) for one in learn_columns(sampled, categorical, left, judges)
    ]
    knots, curves, by_row = Knots.of(columns), None, None
    if with_curves:
        answers, count = target.dense_answers(sample), folds.fold.max() + 1
        curves, by_fold = learn_curves(
            columns,
            sampled,
            answers,
            target.weights_of(sample),
            judges,
            target.n_classes == 2,
            folds.fold[sample],
            count,
        )
        by_row = np.empty((len(X), answers.shape[1]))
        for fold, table in enumerate(by_fold):
            by_row[folds.fold == fold] = curve_answers(target, knots.sums(X[folds.fold == fold], table))
        left = left - _REMOVED * target.summarised(by_row[sample])
    distance = learn_distance(columns, sampled, left, units.of_row[sample], len(X), rng)
    coordinates = knots.sums(X, distance.table)

    def search(pair: tuple[Rows, Rows]) -> _HeldRows:
        kriging = Kriging(
            coordinates[pair[0]], distance.smoothness, distance.noise, target.weights_of(pair[0])
        )
        return _HeldRows(*pair, kriging, kriging.neighbours(coordinates[pair[1]], k))

    return _Smooth(knots, curves, by_row, distance, coordinates, parallel.run(search, pairs))


def _mixed(
    model: AdjustedPredictor, trends: list[Floats], trials: list[_HeldRows], ordered: bool
) -> AdjustedFit:
    """``trends`` has each trend's answers for every training row, learned without that row."""
    target, answers = model.target, model.target.answers()
    rows = np.concatenate([np.zeros(0, np.intp), *(trial.rows for trial in trials)])

    def sums(by_row: Any) -> Floats:
        return np.concatenate([np.zeros((0, by_row.shape[1])), *(trial.sums(by_row) for trial in trials)])

    truth, theirs, drawn = target.dense_answers(rows), sums(answers), in_proportion(target.weights_of(rows))
    plain = theirs + (1 - sums(np.ones((len(target.y), 1)))) * target.mean
    adjusted, alone = (
        [trend[rows] + theirs - sums(trend) for trend in trends],
        [trend[rows] for trend in trends],
    )
    ways = [guess[drawn] for guess in (plain, *adjusted, *alone)]
    shares = (shares_of_good if ordered else best_shares)(truth[drawn], ways)
    mix, mixed = Mix.of(shares), blend(shares, [plain, *adjusted, *alone])
    model, spread = replace(model, mix=mix, expected=blend(mix.adjusted, trends) if trends else None), None
    if target.n_classes:
        model = replace(
            model, calibration=PowerCurve.learn(target.y[rows[drawn]], target.shares(mixed[drawn]))
        )
    else:
        spread = np.concatenate([[], *(trial.spread(model.residuals) for trial in trials)])
    if not trials:
        return AdjustedFit(model, rows, model.conclude(mixed, spread), None)

    def error(guess: Floats) -> float:
        # With two classes, the Brier score counts the error of each.
        squares = np.square(guess - truth)[drawn].sum(axis=1).mean() * (2 if target.n_classes == 2 else 1)
        return target.unit * float(np.sqrt(squares))

    counting = int(np.median(np.concatenate([_counting(trial.near.weights) for trial in trials])))
    trend, both = (error(blend(best_shares(truth, way), way)) if way else None for way in (alone, adjusted))
    errors = HeldOutErrors(len(rows), counting, error(target.mean), error(plain), trend, error(mixed), both)
    return AdjustedFit(model, rows, model.conclude(mixed, spread), errors)


def _counting(weights: Floats) -> Rows:
    """For each query, the fewest neighbours that carry most of the weight."""
    carried = np.cumsum(-np.sort(-np.abs(weights), axis=1), axis=1)
    return np.asarray((carried < COUNTING_SHARE * carried[:, -1:]).sum(axis=1) + (carried[:, -1] > 0))
