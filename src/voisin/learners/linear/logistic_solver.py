"""Fits a logistic regression: the point where the mean log loss plus the penalty is least.

A point is (equations, working columns). Two classes have one equation, and the first then scores 0.

A step solves with the latest Hessian, corrected by the gradients met since, as in L-BFGS. A new one is
computed once the passes over the rows since the last have cost more than it will. So a small table gets
Newton's method, a very wide one gets L-BFGS from a diagonal, and Hessians take about half the time at most.
With several equations, each has its own Hessian until the one that couples them is affordable too.
A sparse matrix gets L-BFGS from a diagonal.

A lasso is smooth as long as no coefficient changes sign. So it takes the same steps, as in OWL-QN: on the
coefficients that are not 0 or that the loss pulls harder than the penalty, each stopping when it reaches 0.

Costs are reckoned from the shape of the table and never timed, so a fit is the same on every run.
A product with a small result is written ``np.dot``, since ``@`` would keep the GIL for it.
"""

from __future__ import annotations

import functools
import math
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from voisin import parallel
from voisin.learners.linear.least_squares import Reduction, Solution
from voisin.learners.linear.working_columns import WorkingColumns, each_block
from voisin.locale import msg
from voisin.recipe.inputs import Floats

# A Hessian weights 256 KB at a time, to stay in the cache, but never too few rows for a quick product.
_CELLS_SCALED, _LEAST_ROWS_SCALED, _ROWS_SCALED_PER_COLUMN = 1 << 15, 256, 8
# The product of a matrix with itself takes half the arithmetic, but gains only when it is wider than this.
_NARROW = 40
# Limits on memory: 64 MB for the Hessians of a point, and 8 MB for the parts that wait on one thread.
_MOST_CELLS, _CELLS_HELD = 1 << 23, 1 << 20

# The moves that correct a Hessian, as in SciPy's L-BFGS.
_STEPS_REMEMBERED = 10
# A first Hessian that costs no more passes than this is computed at once.
_FREE_PASSES = 5
# Collinear columns and separated classes make a Hessian singular. Its diagonal is raised by such a share.
_DAMPINGS = (1e-15, 1e-13, 1e-10, 1e-7, 1e-4, 1.0)
# Armijo's rule, at its usual value: the cost must fall by this share of what its slope promises.
_SUFFICIENT_DECREASE = 1e-4
# A refused move shrinks to about half or less, but keeps this share. So many trials leave only rounding.
_LEAST_SHRUNK, _MOST_TRIALS = 0.1, 50
# A lasso slopes even where the loss is level. A curvature of this share of the steepest slope bounds a step.
_LASSO_DAMPING = 1e-3
# A coefficient that would leave 0 uphill stays there, and the others are solved again, up to so many times.
_MOST_SOLVES = 4

# What the sum of the losses may be off by.
_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# Rounding allows no finer tolerance, and no stronger penalty differs from this one.
_LEAST_TOL, _LEAST_C = 1e-11, 1e-100
# Keeps a step finite along a column that no row has any doubt about.
_LEAST_CURVATURE = 1e-18
# A floor on log-odds, whose probability of 1e-13 is still above the rounding of 1.
_LEAST_SCORE = -30.0

# With no penalty, the coefficients are wanted for themselves. One more step then gives every digit.
_UNPENALISED_TOL = 1e-6
# Columns are plainly independent when the earlier ones leave each this share of its length, and each
# varies by this share of its mean, which rounding alone would not.
_PLAINLY_INDEPENDENT, _PLAINLY_VARYING = 1e-2, 1e-9
# At an optimum a step changes nothing. For separated rows, each adds about 1 to the log-odds.
_SEPARATED_MOVE = 0.1
# A column that moves this many times less than another only follows it.
_FOLLOWER = 1000
_NONE = np.zeros(0, np.intp)


class SolverOptions(NamedTuple):
    C: float
    l1_ratio: float
    tol: float
    max_iter: int
    verbose: bool
    # The coefficients and the intercepts to start from.
    start: tuple[Floats, Floats] | None = None


class Fit(NamedTuple):
    # (1 or classes, columns), and (1 or classes,).
    coef: Floats
    intercept: Floats
    n_iter: int
    converged: bool
    # With no penalty: the columns left out, and those whose coefficients would grow without end.
    collinear: NDArray[np.intp] = _NONE
    separating: NDArray[np.intp] = _NONE
    # With no penalty and two classes: the rows, weighted by what each tells of the coefficients.
    information: Reduction | None = None


class LogisticProblem:
    """Rows to fit, under any penalty. ``y`` counts the classes from 0, and some may have no row.

    Use it under ``serial_blas``.
    """

    def __init__(
        self, X: Any, y: NDArray[np.intp], weights: Floats | None, n_classes: int, intercept: bool
    ) -> None:
        self._X, self._y, self._intercept = X, y, intercept
        self._total = float(len(y) if weights is None else weights.sum())
        self._weights = np.full(len(y), 1 / len(y)) if weights is None else weights / self._total
        self._shares = np.asarray(np.bincount(y, self._weights, n_classes), np.float64)
        self._dense = isinstance(X, np.ndarray)
        self.working = WorkingColumns.of(X, n_classes, intercept)

    def fit(self, options: SolverOptions) -> Fit:
        if math.isinf(options.C) and self._dense:
            return self._unpenalised(options)
        inverses = np.append(0.0, 1 / self.working.units[self.working.kept])
        strengths = inverses / max(options.C * self._total, _LEAST_C)
        ridge, lasso = (1 - options.l1_ratio) * strengths * inverses, options.l1_ratio * strengths
        loss = LogLoss(self.working, self._y, self._weights, self._shares, ridge, lasso)
        point, n_iter, converged = minimise(loss, self._intercept, max(options.tol, _LEAST_TOL), options)
        if options.l1_ratio and len(point) > 1:
            point = point - _cheapest_shift(point, ridge, lasso)
        separating = self._lacking_a_class() if math.isinf(options.C) else _NONE
        return Fit(*self.working.equations(point), n_iter, converged, separating=separating)

    def _lacking_a_class(self) -> NDArray[np.intp]:
        """Sparse columns of one sign, such as rare levels or words, that some class never has.

        They separate rows. Combinations of columns may too, but only a Hessian would show it.
        """
        members, present = np.eye(len(self._shares))[self._y], self._shares > 0
        sizes, sums = abs(self._X).T @ members[:, present], self._X.T @ members[:, present]
        one_sign = (sums == sizes).all(axis=1) | (sums == -sizes).all(axis=1)
        return np.flatnonzero(one_sign & sizes.any(axis=1) & ~sizes.all(axis=1))

    def _unpenalised(self, options: SolverOptions) -> Fit:
        working, columns = self._independent(), self._X.shape[1]
        free, collinear = np.zeros(1 + len(working.kept)), np.delete(np.arange(columns), working.kept)
        loss = LogLoss(working, self._y, self._weights, self._shares, free, free)
        point, n_iter, converged = minimise(loss, self._intercept, _UNPENALISED_TOL, options)
        if not converged:
            return Fit(*working.equations(point), n_iter, False, collinear)
        gradient = loss.at(point, floored=True)[1]
        factors = [_cholesky(hessian) for hessian in loss.hessians(coupled=True)]
        move, information = -_centred(_solved(factors, gradient.ravel()).reshape(point.shape)), None
        if len(point) == 1:
            triangle = working.unscaled(factors[0].T * self._total**0.5)
            information = Reduction(triangle, np.append(working.centre, 0.0), columns, loss.rows)
        separating = self._separating(working, move)
        point = point if len(separating) else point + move
        return Fit(*working.equations(point), n_iter, True, collinear, separating, information)

    def _independent(self) -> WorkingColumns:
        """With no penalty, nothing decides between collinear columns. The later are left out, as in R."""
        working, (rows, columns) = self.working, self._X.shape
        if columns < rows and (working.units > _PLAINLY_VARYING * abs(working.means)).all():
            root, failed = lapack.dpotrf(sum(block[1:] @ block[1:].T for block in working.blocks))
            if not failed and root.diagonal().min() > _PLAINLY_INDEPENDENT * rows**0.5:
                return working
        solution = Solution.of(Reduction.of(self._X, np.empty((rows, 0)), self._weights), self._intercept)
        return working.decorrelated(solution.kept, solution.triangle)

    def _separating(self, working: WorkingColumns, move: Floats) -> NDArray[np.intp]:
        """The columns whose coefficients still move when the cost no longer does, as they separate rows."""
        if not self._shares.all():
            # A class with no row recedes for ever, whatever the columns.
            move = _centred(move[self._shares > 0]) if np.count_nonzero(self._shares) > 1 else 0 * move
        if all(abs(move @ block).max() < _SEPARATED_MOVE for block in working.blocks):
            return _NONE
        reach = np.maximum(self._X.max(axis=0) - working.centre, working.centre - self._X.min(axis=0))
        sizes = abs(working.equations(move)[0]).max(axis=0) * reach
        return np.flatnonzero(sizes > sizes.max() / _FOLLOWER)


def hessian_cells(width: int, n_classes: int) -> int:
    """About the most numbers that Hessians take: the latest, the next and their parts."""
    equations = n_classes if n_classes > 2 else 1
    sizes = equations * width**2, (equations * width) ** 2
    return 3 * max((size for size in sizes if size <= _MOST_CELLS), default=0)


def minimise(loss: LogLoss, intercept: bool, tol: float, options: SolverOptions) -> tuple[Floats, int, bool]:
    """The point reached, the steps taken, and whether the last promised to gain tol² / 2 or less."""
    # Starting from the shares of the classes spares several steps when one is rare.
    point, proba = np.zeros((loss.equations, len(loss.ridge))), loss.class_shares
    odds = np.log(np.where(proba > 0, proba, math.exp(_LEAST_SCORE))) * intercept
    point[:, 0] = odds[1] - odds[0] if len(odds) == 2 else odds - odds.mean()
    newton, kinked = Newton(loss, (proba * (1 - proba))[-len(point) :]), loss.lasso.any()
    if options.start is not None:
        warm = loss.working.point(*options.start)
        warm[:, 0] *= intercept
        # After a fit on other rows, the earlier coefficients may be the worse start.
        point = min(point, warm if kinked else _centred(warm), key=lambda one: loss.at(one)[0])
    cost, gradient = loss.at(point)
    for steps in range(1, options.max_iter + 1):
        newton.learn(point, gradient)
        move, rate = newton.lasso_step(point, gradient) if kinked else newton.step(gradient)
        slight = rate <= tol * tol
        for _ in range(_MOST_TRIALS):
            trial = point + move
            if kinked:
                trial[(trial * point < 0) & (loss.lasso > 0)] = 0
            new_cost, gradient = loss.at(trial)
            if new_cost - cost <= _ROUNDING - _SUFFICIENT_DECREASE * rate:
                break
            # To the bottom of the parabola through the two costs, within reason.
            share = max(_LEAST_SHRUNK, rate / (2 * (new_cost - cost + rate)))
            move, rate = share * move, share * rate
        else:
            return point, steps, slight
        point, cost = trial, new_cost
        if options.verbose:
            print(msg("Step {n}: the cost per row is {cost:.8g}.", n=steps, cost=cost), file=sys.stderr)
        if slight:
            return point, steps, True
    return point, options.max_iter, False


class Newton:
    """A step is a move from the latest point, and how fast the cost falls along it."""

    def __init__(self, loss: LogLoss, variances: Floats) -> None:
        """``variances`` are those of the classes that have an equation."""
        self._loss, self._diagonal = loss, (variances[:, np.newaxis] + loss.ridge + _LEAST_CURVATURE).ravel()
        self._hessians: Floats | None = None
        self._factors: list[Floats] = []
        # Each is a move, and the change that it made in the gradient.
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_STEPS_REMEMBERED)
        self._latest: tuple[Floats, Floats] | None = None
        self._passes, self._passes_at_hessian = 0, 1 - _FREE_PASSES
        self._apart, self._coupled = _hessian_costs(loss)

    def learn(self, point: Floats, gradient: Floats) -> None:
        self._passes += 1
        coupled = self._passes >= self._coupled
        renewed = self._passes - self._passes_at_hessian >= (self._coupled if coupled else self._apart)
        if renewed:
            self._factors, self._passes_at_hessian = [], self._passes
            self._hessians = self._loss.hessians(coupled)
        if renewed and (coupled or len(point) == 1):
            self._history.clear()
        elif self._latest is not None:
            self._history.append(((point - self._latest[0]).ravel(), (gradient - self._latest[1]).ravel()))
        self._latest = point, gradient

    def step(self, gradient: Floats) -> tuple[Floats, float]:
        if self._hessians is not None and not self._factors:
            self._factors = [_cholesky(hessian) for hessian in self._hessians]
        ascent = _centred(self._ascent(gradient.ravel(), slice(None)).reshape(gradient.shape))
        return -ascent, float(np.vdot(ascent, gradient))

    def lasso_step(self, point: Floats, gradient: Floats) -> tuple[Floats, float]:
        lasso = self._loss.lasso
        slopes = gradient + np.where(point, lasso * np.sign(point), -gradient.clip(-lasso, lasso))
        at_kink = (point == 0) & (lasso > 0)
        free = ~at_kink | (slopes != 0)
        for _ in range(_MOST_SOLVES):
            if self._hessians is not None:
                parts = zip(self._hessians, free.reshape(len(self._hessians), -1), strict=True)
                damping = _LASSO_DAMPING * abs(slopes).max()
                self._factors = [_cholesky(hessian[own][:, own], damping) for hessian, own in parts]
            ascent, places = np.zeros(point.shape), np.flatnonzero(free)
            ascent.put(places, self._ascent(slopes.take(places), places))
            uphill = at_kink & (ascent * slopes < 0)
            if not uphill.any():
                break
            free &= ~uphill
        ascent[uphill] = 0
        return -ascent, float(np.vdot(ascent, slopes))

    def _ascent(self, slopes: Floats, free: Any) -> Floats:
        """Nocedal's two loops, on the ``free`` places of a flattened point."""

        def solve(vector: Floats) -> Floats:
            return _solved(self._factors, vector) if self._factors else vector / self._diagonal[free]

        pairs = [(move[free], change[free]) for move, change in self._history]
        history = [(move, change, product) for move, change in pairs if (product := np.dot(move, change)) > 0]
        if not history:
            return solve(slopes)
        amounts = []
        for move, change, product in reversed(history):
            amounts.append(np.dot(move, slopes) / product)
            slopes = slopes - amounts[-1] * change
        _, change, product = history[-1]
        ascent = solve(slopes) * (product / np.dot(change, solve(change)))
        for move, change, product in history:
            ascent += (amounts.pop() - np.dot(change, ascent) / product) * move
        return ascent


class LogLoss:
    """The penalty is the sum of ``ridge`` x point² / 2 and of ``lasso`` x |point|, both by working column."""

    def __init__(
        self,
        working: WorkingColumns,
        y: NDArray[np.intp],
        weights: Floats,
        class_shares: Floats,
        ridge: Floats,
        lasso: Floats,
    ) -> None:
        """The weights add up to 1."""
        self.working, self.blocks, self.ridge, self.lasso = working, working.blocks, ridge, lasso
        self.class_shares, n_classes = class_shares, len(class_shares)
        self.dense = isinstance(self.blocks[0], np.ndarray)
        self.rows, self.equations = len(y), 1 if n_classes == 2 else n_classes
        self.weights = [weights[part] for part in working.parts]
        # For each block, (classes, rows): the probabilities at the latest point.
        self._proba = [np.empty((n_classes, len(own))) for own in self.weights]
        # Where the probability of each row's own class lies in those.
        self._truth = [y[part] * len(y[part]) + np.arange(len(y[part])) for part in working.parts]

    def at(self, point: Floats, floored: bool = False) -> tuple[float, Floats]:
        """The cost, and the gradient of all of it but the lasso.

        When ``floored``, no class is quite ruled out, so rows predicted for certain still pull a little.
        """
        by_column = point if self.dense else np.ascontiguousarray(point.T)

        def of_block(block: int) -> tuple[float, Floats]:
            X, proba, truth = self.blocks[block], self._proba[block], self._truth[block]
            proba[0] = 0.0
            if self.dense:
                np.matmul(point, X, out=proba[-self.equations :])
            else:
                proba[-self.equations :] = (X.T @ by_column).T
            proba -= proba.max(axis=0)
            own = proba.take(truth)
            if floored:
                np.maximum(proba, _LEAST_SCORE, out=proba)
            totals = np.exp(proba, out=proba).sum(axis=0)
            proba /= totals
            errors = proba.copy()
            errors.ravel()[truth] -= 1.0
            errors = errors[-self.equations :]
            errors *= self.weights[block]
            gradient = np.dot(errors, X.T) if self.dense else (X @ errors.T).T
            return np.dot(np.log(totals) - own, self.weights[block]), gradient

        count = len(self.blocks)
        parts = each_block(of_block, count) if self.dense else parallel.run(of_block, range(count))
        losses, gradients = zip(*parts, strict=True)
        pull = self.ridge * point
        penalty = np.vdot(pull, point) / 2 + sum(abs(point) @ self.lasso)
        return float(sum(losses) + penalty), sum(gradients, pull)

    def hessians(self, coupled: bool) -> Floats:
        """At the latest point: one for each equation or, if ``coupled`` and there is room, one for all."""
        count, width = self.equations, len(self.ridge)
        coupled = coupled and _can_couple(self)
        size = (count * width) ** 2 if coupled else count * width**2
        total: Any = 0.0
        # A few blocks at a time, lest all their Hessians be held at once. They are still added in order.
        for group in parallel.blocks(len(self.blocks), parallel.threads() * (1 + _CELLS_HELD // size)):
            total = sum(parallel.run(lambda block: self._hessians_of(block, coupled), range(*group)), total)
        np.einsum("kjj->kj", total)[:] += np.tile(self.ridge + _LEAST_CURVATURE, count // len(total))
        return total

    def _hessians_of(self, block: int, coupled: bool) -> Floats:
        X, proba = self.blocks[block], self._proba[block][-self.equations :]
        weighted = proba * self.weights[block]
        own = _products(X, weighted * (1 - proba))
        if not coupled:
            return own
        count, width, roots = len(own), len(X), proba * np.sqrt(self.weights[block])
        whole = np.zeros((count * width, count * width))
        for _, scaled in _scaled(X, roots):
            stacked = scaled.reshape(len(whole), -1)
            whole -= stacked @ stacked.T
        whole.reshape(count, width, count, width)[range(count), :, range(count)] = own
        return whole[np.newaxis]


def _centred(move: Floats) -> Floats:
    """Adding the same to every equation changes no probability, and the ridge is least at a sum of 0."""
    return move if len(move) == 1 else move - move.sum(axis=0) / len(move)


def _cheapest_shift(point: Floats, ridge: Floats, lasso: Floats) -> Floats:
    """What to take from every equation for the least penalty, which a lasso's steps are slow to find.

    Between two coefficients the penalty is a parabola. The best is the median of them and of those bottoms.
    """
    balances = np.arange(-len(point), len(point) + 1, 2) / len(point)
    bottoms = (ridge * point.mean(axis=0) + np.outer(balances, lasso)) / (ridge + _LEAST_CURVATURE)
    return np.median(np.vstack([point, bottoms]), axis=0)


def _cholesky(hessian: Floats, added: float = 0.0) -> Floats:
    """The lower triangle, once something is ``added`` to the diagonal. The Hessian is overwritten."""
    undamped = hessian.diagonal() + added
    for damping in _DAMPINGS:
        np.fill_diagonal(hessian, undamped * (1 + damping))
        factor, failed = lapack.dpotrf(hessian.T, lower=True)
        if not failed:
            break
    return factor


def _solved(factors: list[Floats], vector: Floats) -> Floats:
    """Each factor has its own stretch of the vector."""
    solved, start = np.empty(len(vector)), 0
    for factor in filter(len, factors):
        own = slice(start, start := start + len(factor))
        solved[own] = lapack.dpotrs(factor, vector[own], lower=True)[0]
    return solved


def _can_couple(loss: LogLoss) -> bool:
    return loss.equations > 1 and (loss.equations * len(loss.ridge)) ** 2 <= _MOST_CELLS


def _hessian_costs(loss: LogLoss) -> tuple[float, float]:
    """In passes over the rows: a Hessian for each equation, and one that couples them.

    The terms are rough nanoseconds, for Python's calls, for the cells, and for the products.
    """
    if not loss.dense:
        return np.inf, np.inf
    rows, equations, width = loss.rows, loss.equations, len(loss.ridge)
    unknowns = equations * width
    one_pass = 40e3 + rows * (0.2 * width + 0.03 * unknowns + 3 * max(2, equations))
    apart = 15e3 + equations * (5e3 + rows * width * (0.7 + 0.013 * width) + 0.01 * width**3)
    coupled = apart + rows * unknowns * (0.5 + 0.012 * unknowns) + 0.01 * unknowns**3
    return (
        apart / one_pass if unknowns * width <= _MOST_CELLS else np.inf,
        coupled / one_pass if _can_couple(loss) else np.inf,
    )


def _products(X: Floats, weights: Floats) -> Floats:
    """X diag(w) Xᵀ, for each line w of ``weights``."""
    width = len(X)
    if width > _NARROW:
        parts = (scaled @ scaled.mT for _, scaled in _scaled(X, np.sqrt(weights)))
    else:
        parts = (np.dot(scaled.reshape(-1, plain.shape[1]), plain.T) for plain, scaled in _scaled(X, weights))
    return np.reshape(functools.reduce(np.add, parts), (-1, width, width))


def _scaled(X: Floats, factors: Floats) -> Iterator[tuple[Floats, Floats]]:
    """As many rows at a time as stay in the cache: as they are, and times each line of ``factors``."""
    size = max(_LEAST_ROWS_SCALED, _ROWS_SCALED_PER_COLUMN * len(X), _CELLS_SCALED // (len(factors) * len(X)))
    for start, stop in parallel.blocks(X.shape[1], size):
        yield X[:, start:stop], factors[:, np.newaxis, start:stop] * X[:, start:stop]
