"""One descent, which can be stopped after any pass and taken up again."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from voisin.errors import VoisinError
from voisin.learners.arguments import check_flag, check_number
from voisin.learners.linear.kernels.gradient_descent import Course, Log, Space, descend
from voisin.learners.linear.kernels.least_squares import Floats, Reduction, Solution, lengths
from voisin.learners.linear.trace import Trace
from voisin.locale import Number, msg
from voisin.parallel import serial_blas

_DEFAULT_PASSES = 10_000
_MOST_PASSES = 100_000_000
# The trace keeps the first 100 steps, and then steps ever further apart: under 700 in all.
_LOGGED = np.unique(np.concatenate([np.arange(100), 100 * 1.05 ** np.arange(600)]).astype(np.int64))
# A descent stops when its predictions are this near those of least squares, as a share of the target's
# deviation. Steps on a few rows are noisy, and cannot come as near.
_NEAR = 1e-12
_NEAR_IN_BATCHES = 1e-4
# A constant rate hovers about the optimum, or stops short of it. This is near enough to call converged.
_CONVERGED = 1e-3
_PRODUCTS_PER_CALL = 1 << 24
# Noise can raise the cost, but only divergence raises it by this factor.
_BLOWN_UP = 100.0


@dataclass(frozen=True)
class Settings:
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


class Descent:
    def __init__(self, X: NDArray[Any], y: Floats, weights: Floats | None, settings: Settings) -> None:
        self.settings = settings
        with serial_blas:
            self.reduction = Reduction.of(X, y[:, np.newaxis], weights)
            self._survey(settings.start(X.shape[1]))
            self.in_batches = (settings.batch_size or len(X)) < len(X) and len(self.point) > 0
            self._course = self._batches(X, y, weights) if self.in_batches else self._whole()
        self._per_pass = -(-len(self._course.rows) // self._course.batch)
        shuffled = settings.automatic if settings.shuffle == "auto" else settings.shuffle
        self._random = check_random_state(settings.random_state) if shuffled and self.in_batches else None
        points, gradients = np.empty((2, len(_LOGGED) + 1, len(self.point)))
        self._log = Log(_LOGGED, points, gradients, np.empty((len(points), 3)))
        self.passes, self._arrived = 0, False

    def _survey(self, start: Floats) -> None:
        """The optimum serves to choose the working columns and to know when to stop, but guides no step."""
        settings, root = self.settings, self.reduction.weight**0.5
        best = Solution.of(self.reduction, settings.fit_intercept)
        self.space = Space.of(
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

    def _whole(self) -> Course:
        """A step on all the rows is a step on the few that stand for them, however many there are."""
        space, count = self.space, len(self.space.design)
        self._safe_rate = 1 / space.steepest
        rate = self._safe_rate if self.settings.automatic else float(self.settings.learning_rate)
        # Each step multiplies the distance along the steepest direction by 1 - rate x curvature.
        if rate * space.steepest >= 2 * (1 - 1e-12):
            raise self._divergence(rate)
        rounding = np.finfo(np.float64).eps * float(lengths(space.targets)) * math.sqrt(space.steepest)
        flat = max(_NEAR * self._deviation * math.sqrt(space.flattest), rounding)
        weights = np.full(count, float(count))
        return Course(space.design, space.targets, weights, np.arange(count), count, rate, 0.0, flat)

    def _batches(self, X: NDArray[Any], y: Floats, weights: Floats | None) -> Course:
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
        return Course(rows, np.array(y), weights, np.arange(len(X)), batch, rate, decay, -1.0)

    def advance(self, passes: int) -> Floats:
        """Go on to the end of that pass, or to the optimum. Returns the intercept and the slopes."""
        with serial_blas:
            while self.passes < passes and not self._arrived:
                stride = 1 if self.in_batches else 1 + _PRODUCTS_PER_CALL // (1 + self._course.rows.size)
                self._run(min(passes, self.passes + stride))
            return self.space.lines(self.point)

    def _run(self, until: int) -> None:
        if self._random is not None:
            self._random.shuffle(self._course.order)
        first, last = self.passes * self._per_pass, until * self._per_pass
        line = int(_LOGGED.searchsorted(first))
        done, self._arrived = descend(self._course, self._log, self.point, first, last, line)
        self.passes = done // self._per_pass
        if not self.in_batches:
            return
        distance, bound = self._distance(), max(self._first_distance, self._deviation)
        overshoots = self._course.rate * self.space.steepest >= 2
        if not self.settings.automatic and not distance <= bound * (1 if overshoots else _BLOWN_UP**0.5):
            raise self._divergence(self._course.rate)
        self._arrived = distance <= _NEAR_IN_BATCHES * self._deviation

    def _distance(self) -> float:
        """The root mean square of the gap between the predictions and those of least squares."""
        with np.errstate(over="ignore", invalid="ignore"):
            rmse = float(lengths(self.space.targets - self.space.design @ self.point))
        return math.sqrt(abs(rmse - self._least)) * math.sqrt(rmse + self._least)

    def _divergence(self, rate: float) -> VoisinError:
        digit = 10.0 ** (math.floor(math.log10(self._safe_rate)) - 1)
        return VoisinError(
            msg(
                "The descent diverges: at the learning rate {rate}, steps overshoot "
                "and the cost does not fall. "
                'A safe rate is {safe}, and "auto" needs no tuning.',
                rate=Number(rate, "g"),
                safe=Number(math.floor(self._safe_rate / digit * (1 + 1e-9)) * digit, ".2g"),
            )
        )

    def trace(self) -> Trace:
        steps = self.passes * self._per_pass
        count = int(_LOGGED.searchsorted(steps))
        numbers, lines = _LOGGED[:count], np.arange(count)
        if numbers[-1] != steps - 1:
            numbers, lines = np.append(numbers, steps - 1), np.append(lines, -1)
        points = np.vstack([self._log.points[lines], self.point])
        least = self._least / self.space.unit
        rate, prediction, error = self._log.figures[lines].T
        with serial_blas:
            if not self.in_batches:
                path, means = self.space.lines(points[:-1]), self.reduction.means
                prediction = path[:, 0] + path[:, 1:] @ means[:-1]
                error = means[-1] - prediction
            return Trace(
                self.space,
                self._course.batch if self.in_batches else None,
                numbers + 1,
                points,
                self._log.gradients[lines],
                rate,
                prediction,
                error,
                least * least,
                bool(self._distance() <= _CONVERGED * self._deviation),
            )
