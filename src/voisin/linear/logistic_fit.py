"""Has scikit-learn find the coefficients of a logistic regression, on a problem made easy for it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgWarning
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning

from voisin import parallel
from voisin.linear.reduction import Floats, Reduction
from voisin.linear.scoring import scores
from voisin.linear.solution import Solution

# Newton's method reaches every digit in a few steps, whatever the scales, but a step costs the square
# of the number of unknowns. L-BFGS serves for large problems, unless unscaled columns would stall it.
_FEW_UNKNOWNS = 100
_FEW_ROWS = 10_000
_MOST_UNKNOWNS = 1000
_UNSCALED = 10.0
# A column this wide feels no penalty. Narrowing it changes no coefficient, and keeps the Hessian regular.
_WIDEST = 1e5
# A large fit starts from the answer for one row in so many, and then needs few steps on all the rows.
_PILOT_SHARE = 8
_PILOT_ROWS_PER_UNKNOWN = 30
_LEAST_PILOT_ROWS = 2000
_PILOT_C = 100.0
_PILOT_TOL = 1e-4
_LEAST_SHARE = 1e-15
_CELLS_PER_TASK = 1 << 17
# With no penalty, the coefficients are wanted for themselves, to the digits that R prints.
_STRICTER = 1e-4


@contextmanager
def _no_solver_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # SciPy's LinAlgWarning, when a solver changes method by itself, is one of these.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="sklearn")
        yield


# A fit that stops short is reported once, as a notice, and not once for each fold.
_quiet = parallel.SharedSetting(_no_solver_warnings)


class Options(NamedTuple):
    C: float
    l1_ratio: float
    tol: float
    max_iter: int
    solver: str
    random_state: Any


class Fit(NamedTuple):
    # (1 or classes, columns), and (1 or classes,).
    coef: Floats
    intercept: Floats
    collinear: NDArray[np.intp]
    n_iter: int


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows to fit, under any penalty. ``y`` counts the classes from 0, and each has a row."""

    X: NDArray[Any]
    y: NDArray[np.intp]
    weights: Floats | None
    n_classes: int
    fit_intercept: bool

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the deviation of each column."""
        origin = self.X[0].astype(np.float64)
        # A rough unit, from a few rows, keeps the squares from overflowing.
        unit = abs(self.X[:: 1 + len(self.X) // 32] - origin).max(axis=0)
        unit[unit == 0] = 1.0

        def sums(bounds: tuple[int, int]) -> tuple[Floats, Floats]:
            gaps = self.X[slice(*bounds)] - origin
            gaps /= unit
            return np.einsum("ij->j", gaps), np.einsum("ij,ij->j", gaps, gaps)

        mean, square = np.sum(parallel.run(sums, self._blocks()), axis=0) / len(self.X)
        return origin + unit * mean, unit * np.sqrt(np.maximum(square - mean * mean, 0))

    def fit(self, options: Options) -> Fit:
        means, deviations = self.moments
        columns = self.X.shape[1]
        # The intercept has no penalty, so centring changes nothing but the speed.
        centre = means if self.fit_intercept else np.zeros(columns)
        sizes = np.hypot(deviations, means - centre)
        if math.isinf(options.C):
            # With no penalty, scales make no difference, and nothing would decide between collinear columns.
            kept = Solution.of(
                Reduction.of(self.X, np.empty((len(self.X), 0)), self.weights), self.fit_intercept
            ).kept
            units = np.zeros(columns)
            units[kept] = 1 / sizes[kept]
            options = options._replace(tol=options.tol * _STRICTER)
        else:
            kept = np.arange(columns)
            units = 1 / np.maximum(1, sizes / max(1, _WIDEST / math.sqrt(options.C)))
        X = self._prepared(centre, units, kept)
        solver = self._solver(options, (sizes * units)[kept])
        with parallel.serial_blas, _quiet, config_context(assume_finite=True, skip_parameter_validation=True):
            try:
                fitted = self._fitted(X, self.y, self.weights, options._replace(solver=solver))
            except LinAlgWarning:
                # scikit-learn makes this warning an error for a moment, and for all threads at once.
                fitted = self._fitted(X, self.y, self.weights, options._replace(solver="lbfgs"))
        coef = np.zeros((len(fitted.coef_), columns))
        coef[:, kept] = fitted.coef_[:, : len(kept)] * units[kept]
        intercept = fitted.intercept_ - (coef * centre).sum(axis=1)
        return Fit(coef, intercept, np.flatnonzero(units == 0), int(fitted.n_iter_.max()))

    def newton_steps(self, fit: Fit) -> list[Reduction]:
        """For each equation, the least-squares problem whose answer is Newton's next step from ``fit``."""
        shares = scores(self.X, fit.coef, fit.intercept, as_shares=True).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        steps = []
        for label in range(self.n_classes - len(fit.coef), self.n_classes):
            variances = shares[:, label] * (1 - shares[:, label])
            residuals = ((self.y == label) - shares[:, label]) / variances
            weights = variances if self.weights is None else variances * self.weights
            steps.append(Reduction.of(self.X, residuals[:, np.newaxis], weights))
        return steps

    def runaways(self, step: Reduction) -> NDArray[np.intp]:
        """The columns whose coefficients grow without end, because they separate some rows.

        At an optimum a step changes nothing. For separated rows, each adds about 1 to the log-odds.
        """
        change = Solution.of(step, self.fit_intercept)
        if abs(scores(self.X, change.coef, change.intercept)).max() < 0.5:
            return np.zeros(0, np.intp)
        sizes = abs(change.coef[0]) * abs(self.X - self.moments[0] * self.fit_intercept).max(axis=0)
        return np.flatnonzero(sizes > sizes.max() / 1000)

    def _blocks(self) -> list[tuple[int, int]]:
        return parallel.blocks(len(self.X), 1 + _CELLS_PER_TASK // self.X.shape[1])

    def _prepared(self, centre: Floats, units: Floats, kept: NDArray[np.intp]) -> Floats:
        if not len(kept):
            return np.zeros((len(self.X), 1))
        out = np.empty(self.X.shape)
        rescaled = (units != 1).any()

        def write(bounds: tuple[int, int]) -> None:
            part = np.subtract(self.X[slice(*bounds)], centre, out=out[slice(*bounds)])
            if rescaled:
                part *= units

        parallel.run(write, self._blocks())
        return out if len(kept) == len(units) else out.take(kept, axis=1)

    def _unknowns(self) -> int:
        return (1 if self.n_classes == 2 else self.n_classes) * (self.X.shape[1] + 1)

    def _solver(self, options: Options, sizes: Floats) -> str:
        if options.solver != "auto":
            return options.solver
        if options.l1_ratio and math.isfinite(options.C):
            return "saga"
        if math.isinf(options.C) or sizes.max(initial=0) > _UNSCALED:
            most = _MOST_UNKNOWNS
        elif self.n_classes == 2:
            most = 2 * _FEW_UNKNOWNS
        else:
            most = _FEW_UNKNOWNS * (len(self.X) <= _FEW_ROWS)
        return "newton-cholesky" if self._unknowns() <= most else "lbfgs"

    def _fitted(self, X: Floats, y: NDArray[np.intp], weights: Floats | None, options: Options) -> Any:
        needed = max(_LEAST_PILOT_ROWS, _PILOT_ROWS_PER_UNKNOWN * self._unknowns())
        if len(X) < _PILOT_SHARE * needed:
            model = linear_model.LogisticRegression(fit_intercept=self.fit_intercept, warm_start=True)
            # Start from the shares of the classes, which spares several steps when one is rare.
            odds = np.log(np.bincount(y, weights)) * self.fit_intercept
            model.intercept_ = odds[1:] - odds[0] if len(odds) == 2 else odds - odds.mean()
            model.coef_ = np.zeros((len(model.intercept_), X.shape[1]))
        else:
            rows, counts = _pilot_rows(y, self.n_classes)
            # Fewer rows may be separable where all are not, so the pilot always has a penalty.
            pilot = options._replace(C=min(options.C, _PILOT_C), tol=max(options.tol, _PILOT_TOL))
            model = self._fitted(
                X[rows], y[rows], counts if weights is None else counts * weights[rows], pilot
            )
        settings = options._asdict()
        # From version 1.10, scikit-learn asks for the inverse of C.
        if hasattr(model, "alpha"):
            settings["alpha"] = 1 / settings.pop("C")
        vars(model).update(settings)
        return model.fit(X, y, weights)


def _pilot_rows(y: NDArray[np.intp], n_classes: int) -> tuple[NDArray[np.intp], Floats]:
    """Evenly spaced rows of each class, all those of a rare one, and how many rows each stands for."""
    members = [np.flatnonzero(y == label) for label in range(n_classes)]
    chosen = [rows[:: _PILOT_SHARE if len(rows) > _LEAST_PILOT_ROWS // n_classes else 1] for rows in members]
    rows = np.sort(np.concatenate(chosen))
    return rows, np.array([len(every) / len(some) for every, some in zip(members, chosen, strict=True)])[
        y[rows]
    ]
