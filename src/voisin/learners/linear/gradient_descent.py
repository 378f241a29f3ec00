"""Gradient descent on the mean squared error, which can be stopped after any pass and taken up again.

A Descent takes its steps in Coordinates where they converge quickly, and leaves a Trace of them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from sklearn.utils import check_random_state

from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError
from voisin.learners.arguments import check_flag, check_number, lengths, unit_for_squares
from voisin.learners.linear.kernels import History, Schedule, descend
from voisin.learners.linear.least_squares import Reduction, Solution
from voisin.locale import Message, Number, msg
from voisin.parallel import serial_blas
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Legend

# A descent that has not converged by then has a poor rate, and a notice says so.
_DEFAULT_PASSES = 10_000
# The most that max_iter may ask for.
_MOST_PASSES = 100_000_000
# The trace keeps the first 100 steps, and then steps ever further apart: under 700 in all.
_LOGGED = np.unique(np.concatenate([np.arange(100), 100 * 1.05 ** np.arange(600)]).astype(np.int64))
# A descent stops when its predictions are this near those of least squares, as a share of the target's
# deviation. Steps on a few rows are noisy, and cannot come as near.
_NEAR = 1e-12
_NEAR_IN_BATCHES = 1e-4
# A constant rate hovers about the optimum, or stops short of it. This is near enough to call converged.
_CONVERGED = 1e-3
# A kernel cannot be interrupted, so it returns to Python after this many products.
_PRODUCTS_PER_CALL = 1 << 24
# Noise can raise the cost, but only divergence raises it by this factor.
_BLOWN_UP = 100.0
# The trace of a descent that diverges ends so many times further from the optimum than it began: without
# max_iter, and with it. One that only swings ends after so many passes, or steps.
_FAR, _FARTHEST = 1e3, 1e30
_DIVERGING_PASSES, _MOST_DIVERGING_STEPS = 100, 100_000
# Descent gains a digit every 2.3 x (steepest / flattest curvature) steps. Past this ratio, it crawls.
_MOST_CONDITION = 100.0
# Below this share of the targets' squares, a cost is made of rounding errors: about ten times _NEAR, squared.
_ROUNDED_COST = 1e-22
_NAMELESS = Legend(())

Kind = Literal["raw", "standardised", "decorrelated"]


@dataclass(frozen=True)
class DescentSettings:
    learning_rate: Any
    batch_size: int | None
    initial: Any
    fit_intercept: bool
    random_state: Any
    scale: bool = True
    shuffle: bool | str = "auto"

    def __post_init__(self) -> None:
        if not self.automatic:
            check_number("learning_rate", self.learning_rate, above=0)
        if self.batch_size is not None:
            check_number("batch_size", self.batch_size, least=1, whole=True)
        if self.shuffle != "auto":
            check_flag("shuffle", self.shuffle)
        check_flag("scale", self.scale)

    @property
    def automatic(self) -> bool:
        return isinstance(self.learning_rate, str) and self.learning_rate == "auto"

    def start(self, columns: int) -> Floats:
        """The first intercept and slopes."""
        try:
            given = np.array(0.0 if self.initial is None else self.initial, np.float64, ndmin=1)
        except (TypeError, ValueError):
            given = np.zeros(0)
        if (
            given.shape not in ((1,), (columns,), (columns + self.fit_intercept,))
            or not np.isfinite(given).all()
        ):
            raise VoisinError(
                msg(
                    "initial is {value}. Give one slope for all the columns, or one for each ({columns}), "
                    "after the intercept if you wish.",
                    value=repr(self.initial),
                    columns=columns,
                )
            )
        return given if len(given) > columns else np.append(0.0, np.broadcast_to(given, columns))


def passes_allowed(max_iter: Any) -> int:
    if max_iter is None:
        return _DEFAULT_PASSES
    check_number("max_iter", max_iter, least=1, below=_MOST_PASSES, whole=True)
    return int(max_iter)


class Divergence(VoisinError):
    pass


def diverging(rate: float, safe: float) -> Message:
    return msg(
        "The descent diverges: at the learning rate {rate}, steps overshoot and the cost does not fall. "
        'A safe rate is {safe}, and "auto" needs no tuning.',
        rate=Number(rate, "g"),
        safe=Number(safe, ".2g"),
    )


class Descent:
    def __init__(self, X: NDArray[Any], y: Floats, weights: Floats | None, settings: DescentSettings) -> None:
        self.settings = settings
        with serial_blas:
            self.reduction = Reduction.of(X, y[:, np.newaxis], weights)
            self._choose_coordinates(settings.start(X.shape[1]))
            self.in_batches = (settings.batch_size or len(X)) < len(X) and len(self.point) > 0
            self._schedule = self._batches(X, y, weights) if self.in_batches else self._whole()
        self._per_pass = -(-len(self._schedule.rows) // self._schedule.batch)
        shuffled = settings.automatic if settings.shuffle == "auto" else settings.shuffle
        self._random = check_random_state(settings.random_state) if shuffled and self.in_batches else None
        # The kernel checks no bound: it writes a line for each logged step, and one more for the latest.
        points, gradients = np.empty((2, len(_LOGGED) + 1, len(self.point)))
        self._history = History(_LOGGED, points, gradients, np.empty((len(points), 3)))
        self._steps, self._arrived, self.diverges = 0, False, False

    @property
    def passes(self) -> int:
        return self._steps // self._per_pass

    def _choose_coordinates(self, start: Floats) -> None:
        """The optimum serves to choose the working columns and to know when to stop, but guides no step."""
        settings, root = self.settings, self.reduction.weight**0.5
        best = Solution.of(self.reduction, settings.fit_intercept)
        self.space = Coordinates.of(
            self.reduction, best, settings.fit_intercept, settings.scale, settings.automatic
        )
        if not 0 < self.space.flattest <= self.space.steepest < math.inf:
            raise VoisinError(msg("The columns are too large or too small to descend on. Use scale=True."))
        if settings.automatic and settings.initial is None and settings.fit_intercept:
            # A falling rate would never cover the way to a far mean.
            start[0] = self.reduction.means[-1]
        self.point = self.space.point(start)
        self._least = float(best.unexplained[0]) / root
        deviation = math.hypot(best.explained[0] / root, self._least)
        self._deviation = deviation or abs(self.reduction.means[-1]) or 1.0
        self._first_distance = self._distance()

    def _whole(self) -> Schedule:
        """A step on all the rows is a step on the few that stand for them, however many there are."""
        space, count = self.space, len(self.space.design)
        self._safe_rate = 1 / space.steepest
        rate = self._safe_rate if self.settings.automatic else float(self.settings.learning_rate)
        rounding = np.finfo(np.float64).eps * float(lengths(space.targets)) * math.sqrt(space.steepest)
        flat = max(_NEAR * self._deviation * math.sqrt(space.flattest), rounding)
        weights = np.full(count, float(count))
        return Schedule(space.design, space.targets, weights, np.arange(count), count, rate, 0.0, flat)

    def _batches(self, X: NDArray[Any], y: Floats, weights: Floats | None) -> Schedule:
        rows, batch = self.space.rows(X), int(self.settings.batch_size or 1)
        weights = np.ones(len(X)) if weights is None else weights / weights.mean()
        # No step on any rows overshoots at the inverse of the steepest curvature that one row has.
        sharpest = max(2 * (weights * np.einsum("ij,ij->i", rows, rows)).max(), self.space.steepest)
        self._safe_rate = 1 / sharpest
        if self.settings.automatic:
            rate = 1 / (self.space.steepest + (sharpest - self.space.steepest) / batch)
            # A rate that falls as 2 / (flattest x step) calms the noise, and still reaches the optimum.
            decay = rate * self.space.flattest / 2
        else:
            rate, decay = float(self.settings.learning_rate), 0.0
        return Schedule(rows, np.array(y), weights, np.arange(len(X)), batch, rate, decay, -1.0)

    def advance(self, passes: int) -> Floats:
        """Go on to the end of that pass, or to the optimum. Returns the intercept and the slopes."""
        # Each step multiplies the distance along the steepest direction by 1 - rate x curvature.
        if not self.in_batches and self._schedule.rate * self.space.steepest >= 2 * (1 - 1e-12):
            raise self._divergence()
        with serial_blas:
            while self.passes < passes and not self._arrived:
                stride = 1 if self.in_batches else 1 + _PRODUCTS_PER_CALL // (1 + self._schedule.rows.size)
                self._run(min(passes, self.passes + stride))
            return self.space.lines(self.point)

    def overshoot(self, passes: int | None) -> None:
        """Follow a descent that is known to diverge, for so many passes or until the rise is plain to see."""
        self.diverges = True
        farthest = max(self._first_distance, self._deviation) * (_FAR if passes is None else _FARTHEST)
        last = min(self._per_pass * (passes or _DIVERGING_PASSES), _MOST_DIVERGING_STEPS)
        with serial_blas:
            while self._steps < last and not self._arrived and self._distance() <= farthest:
                self._step(self._steps + 1)
            if not np.isfinite(self.space.cost(self.point)):
                raise self._divergence()

    def _step(self, until: int) -> None:
        if self._random is not None and not self._steps % self._per_pass:
            self._random.shuffle(self._schedule.order)
        first, line = self._steps, int(_LOGGED.searchsorted(self._steps))
        self._steps, self._arrived = descend(self._schedule, self._history, self.point, first, until, line)

    def _run(self, until: int) -> None:
        self._step(until * self._per_pass)
        if not self.in_batches:
            return
        distance, bound = self._distance(), max(self._first_distance, self._deviation)
        overshoots = self._schedule.rate * self.space.steepest >= 2
        if not self.settings.automatic and not distance <= bound * (1 if overshoots else _BLOWN_UP**0.5):
            raise self._divergence()
        self._arrived = distance <= _NEAR_IN_BATCHES * self._deviation

    def _distance(self) -> float:
        """The root mean square of the gap between the predictions and those of least squares."""
        with np.errstate(over="ignore", invalid="ignore"):
            rmse = float(lengths(self.space.targets - self.space.design @ self.point))
        return math.sqrt(abs(rmse - self._least)) * math.sqrt(rmse + self._least)

    def _safe(self) -> float:
        """A rate that cannot diverge, rounded down to two digits."""
        digit = 10.0 ** (math.floor(math.log10(self._safe_rate)) - 1)
        return math.floor(self._safe_rate / digit * (1 + 1e-9)) * digit

    def _divergence(self) -> Divergence:
        return Divergence(diverging(self._schedule.rate, self._safe()))

    def trace(self) -> Trace:
        steps = self._steps
        count = int(_LOGGED.searchsorted(steps))
        numbers, lines = _LOGGED[:count], np.arange(count)
        if numbers[-1] != steps - 1:
            numbers, lines = np.append(numbers, steps - 1), np.append(lines, -1)
        points = np.vstack([self._history.points[lines], self.point])
        least = self._least / self.space.unit
        rate, prediction, error = self._history.figures[lines].T
        with serial_blas:
            if not self.in_batches:
                path, means = self.space.lines(points[:-1]), self.reduction.means
                prediction = path[:, 0] + path[:, 1:] @ means[:-1]
                error = means[-1] - prediction
            return Trace(
                self.space,
                self._schedule.batch if self.in_batches else None,
                numbers + 1,
                points,
                self._history.gradients[lines],
                rate,
                prediction,
                error,
                least * least,
                bool(self._distance() <= _CONVERGED * self._deviation),
                self._safe() if self.diverges else None,
            )


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A row x works as [1, x - centre] @ basis. A point is a coefficient for each working column."""

    kind: Kind
    # (columns,) and (1 + columns, working columns).
    centre: Floats
    basis: Floats
    # A few rows that stand for all: the cost at a point is the sum of (targets - design @ point)².
    design: Floats
    targets: Floats
    # The second derivative of the cost in its steepest direction, and in the flattest that is not level.
    steepest: float
    flattest: float
    left_out: NDArray[np.intp]

    @classmethod
    def of(
        cls, reduction: Reduction, best: Solution, intercept: bool, scale: bool, free: bool
    ) -> Coordinates:
        """When ``free``, the space may be any that makes the descent quick."""
        columns, root = reduction.columns, reduction.weight**0.5
        centre = reduction.means[:columns] if scale and intercept else np.zeros(columns)
        rows = reduction.about(np.append(centre, 0.0)) / root
        rank, everything = intercept + len(best.kept), np.arange(columns)

        def spanned(kind: Kind, chosen: NDArray[np.intp], mixing: Floats) -> Coordinates:
            basis = np.zeros((1 + columns, intercept + len(chosen)))
            basis[0, : int(intercept)], basis[1 + chosen, int(intercept) :] = 1.0, mixing
            design = rows[:, :-1] @ basis
            with np.errstate(over="ignore"):
                curvatures = 2 * np.linalg.svdvals(design)[:rank] ** 2 if rank else np.ones(1)
            left_out = np.setdiff1d(everything, chosen, assume_unique=True)
            targets = rows[:, -1].copy()
            return cls(kind, centre, basis, design, targets, curvatures[0], curvatures[-1], left_out)

        if not scale:
            return spanned("raw", everything, np.eye(columns))
        deviations = lengths(reduction.system(intercept)[:, :columns]) / root
        chosen = best.kept if free else np.flatnonzero(deviations)
        space = spanned("standardised", chosen, np.diag(1 / deviations[chosen]))
        if not free or space.steepest <= _MOST_CONDITION * space.flattest:
            return space
        return spanned("decorrelated", chosen, solve_triangular(best.triangle, root * np.eye(len(chosen))))

    def rows(self, X: NDArray[Any]) -> Floats:
        working = (X - self.centre) @ self.basis[1:]
        working += self.basis[0]
        return working

    def lines(self, points: Floats) -> Floats:
        """The intercept and then the slopes, in the units of X, for one point or several."""
        lines = points @ self.basis.T
        lines[..., 0] -= lines[..., 1:] @ self.centre
        return lines

    def point(self, line: Floats) -> Floats:
        centred = np.append(line[0] + line[1:] @ self.centre, line[1:])
        used = self.basis.any(axis=1)
        return np.asarray(np.linalg.solve(self.basis[used], centred[used]), np.float64)

    @property
    def unit(self) -> float:
        """Costs are of the target over this. It is 1 unless the target is so small that they would vanish."""
        return min(unit_for_squares(self.targets), 1.0)

    def cost(self, points: Floats) -> Floats:
        """The mean squared error."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray((((self.targets - points @ self.design.T) / self.unit) ** 2).sum(axis=-1))


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Displayed):
    """The first 100 steps, ever fewer of the later ones, and the last. Arrays have a row for each.

    ``point``, ``gradient`` and ``update`` are for the working columns, which are standardised under
    ``scale=True``. ``path`` is in the units of X. The intercept comes first.
    """

    space: Coordinates
    # None when every step is on all the rows.
    batch: int | None
    # Counted from 1.
    step: NDArray[np.int64]
    # Before each step, and then after the last.
    point: Floats
    gradient: Floats
    rate: Floats
    # Means over the step's rows. An error is the true value less the prediction.
    prediction: Floats
    error: Floats
    least_cost: float
    converged: bool
    # Only for a descent that diverges: a rate at which it would not.
    safe_rate: float | None = None
    legend: Legend = _NAMELESS

    def named(self, legend: Legend) -> Trace:
        return replace(self, legend=legend)

    @property
    def diverged(self) -> bool:
        return self.safe_rate is not None

    @property
    def update(self) -> Floats:
        return 0.0 - self.rate[:, np.newaxis] * self.gradient

    @property
    def cost(self) -> Floats:
        """The mean squared error over all the rows, at each ``point``."""
        cost = self.space.cost(self.point)
        return np.where(cost > self.rounding, cost, 0.0)

    @property
    def rounding(self) -> float:
        """Below this, a cost is made of rounding errors."""
        return float(_ROUNDED_COST * ((self.space.targets / self.space.unit) ** 2).sum())

    @property
    def path(self) -> Floats:
        """The intercept and the slopes at each ``point``."""
        return self.space.lines(self.point)

    document = written_by("voisin.learners.linear.descent_report:trace_document")
    full_document = written_by("voisin.learners.linear.descent_report:trace_report")
