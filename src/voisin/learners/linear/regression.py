"""Linear regression, by least squares or by gradient descent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError, check_choice
from voisin.learners.arguments import (
    check_flag,
    check_number,
    checked_matrix,
    filled_out,
    lengths,
    numeric_targets,
    row_weights,
)
from voisin.learners.learner import Params, Predictions, Sample, Search, State
from voisin.learners.linear.base import LinearLearner, reduction_state, restore_reduction
from voisin.learners.linear.gradient_descent import (
    Descent,
    DescentSettings,
    Divergence,
    Trace,
    passes_allowed,
)
from voisin.learners.linear.kernels import scores
from voisin.learners.linear.least_squares import TOLERANCE, Choice, Reduction, Solution, solve_sparse
from voisin.learners.linear.summary import Equation, LinearSummary, LineComparison
from voisin.learners.linear.working_columns import SparseColumns
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.state import expect

# The values of max_iter that a study tries. One descent answers them all.
_PASSES_TRIED = (1, 3, 10, 30, 100, 300, 1000)
_QR_DEFAULTS = {"positive": False, "collinear": "auto", "tol": TOLERANCE}
_DESCENT_DEFAULTS = {"learning_rate": "auto", "batch_size": None, "initial": None}


class LinearRegressor(RegressorMixin, LinearLearner):
    """What the two estimators below share. They differ in their parameters."""

    labels: ClassVar[Mapping[str, Message]] = {
        "max_iter": msg("passes"),
        "solver": msg("solver"),
        "learning_rate": msg("learning rate"),
        "batch_size": msg("rows per step"),
        "fit_intercept": msg("intercept"),
        "collinear": msg("collinear columns"),
    }
    swept = frozenset({"max_iter"})

    fit_intercept: bool
    max_iter: int | None
    # What the summary and the singular values are computed from. None after a descent or a sparse fit.
    _reduction: Reduction | None = None
    # The descent's record, on matrix columns. A model file does not keep it.
    _trace: Trace | None = None

    def _settings(self) -> DescentSettings | None:
        """How to descend, or None to solve at once."""
        raise NotImplementedError

    def _descending(self, scale: bool, shuffle: bool | str = "auto") -> DescentSettings:
        return DescentSettings(
            self.learning_rate,
            self.batch_size,
            self.initial,
            self.fit_intercept,
            self.random_state,
            scale,
            shuffle,
        )

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Floats, Floats | None]:
        X = checked_matrix(self, X, reset=True)
        return X, numeric_targets(self, y, X.shape[0]), row_weights(sample_weight, X.shape[0])

    def _check_parameters(self) -> DescentSettings | None:
        check_flag("fit_intercept", self.fit_intercept)
        passes_allowed(self.max_iter)
        return self._settings()

    def _descend(self, X: NDArray[Any], y: Floats, weights: Floats | None, settings: DescentSettings) -> None:
        if y.ndim != 1:
            raise VoisinError(msg("Gradient descent fits one target at a time. Give y as a single column."))
        descent = Descent(X, y, weights, settings)
        self._learn_descent(descent, descent.advance(passes_allowed(self.max_iter)))

    def _learn_descent(self, descent: Descent, line: Floats) -> None:
        self.coef_, self.intercept_ = line[1:], float(line[0])
        self.collinear_, self._trace = descent.space.left_out, descent.trace()
        self.n_iter_, self.converged_ = descent.passes, self._trace.converged
        self._measure(descent.reduction)

    def _measure(self, reduction: Reduction) -> None:
        self._means = reduction.means[: reduction.columns]
        self._deviations = lengths(reduction.system(True)[:, : reduction.columns]) / reduction.weight**0.5

    def predict(self, X: Any) -> Floats:
        found = self._scores(X)
        return found[:, 0] if np.ndim(self.coef_) == 1 else found

    @property
    def trace_(self) -> Trace:
        """The steps of the descent: print it for the worked table, or see ``charts()``."""
        if self._trace is None:
            raise AttributeError("trace_ exists only after a fit by gradient descent")
        return self._trace.named(self.legend())

    def compare_line(self, X: Any, y: Any, slope: Any, intercept: float = 0.0) -> LineComparison:
        """Lay a line of your own over the points, beside the best one for them. No fit is needed first."""
        # A spare copy checks the rows and learns their names.
        spare, name, target = self.with_params({}), getattr(X, "name", None), getattr(y, "name", None)
        X = np.reshape(np.asarray(X), (-1, 1)) if np.ndim(X) == 1 else filled_out(X)
        X, y, _ = spare._checked(X, y, None)
        if y.ndim == 2 and y.shape[1] > 1:
            raise VoisinError(msg("A line has one target. Give y as a single column."))
        y, slopes = y.ravel(), np.array(slope, object, ndmin=1)
        if slopes.shape != X.shape[1:]:
            sizes = {"columns": X.shape[1], "count": slopes.size}
            raise VoisinError(
                msg("Give one slope for each column: X has {columns}, and slope has {count}.", **sizes)
            )
        for parameter, value in [("intercept", intercept), *(("slope", value) for value in slopes)]:
            check_number(parameter, value)
        if name and isinstance(name, str):
            spare.feature_names_in_ = np.array([name], object)
        best = Solution.of(Reduction.of(X, y[:, np.newaxis]), self.fit_intercept)
        spare.coef_ = best.coef[0]
        legend = replace(spare.legend(), target=target if target and isinstance(target, str) else "y")
        return LineComparison.of(X, y, Equation(legend, slopes.astype(np.float64), float(intercept)), best)

    def coding(self) -> Coding:
        # Neither solver needs scaled columns, and unscaled ones keep a line through the origin there.
        return Coding("contrast", scale="none")

    def complexity(self) -> tuple[float, ...]:
        return (self._settings() is not None, passes_allowed(self.max_iter), self.fit_intercept)

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: Floats, proba: bool
    ) -> Predictions:
        settings, y = self._check_parameters(), np.asarray(train.y, np.float64)
        if settings is None:
            return super().sweep_split(candidates, train, queries, proba)
        limits = [passes_allowed(params.get("max_iter", self.max_iter)) for params in candidates]
        descent = Descent(train.X, y, None, settings)
        reached = {limit: descent.advance(limit) for limit in sorted(set(limits))}
        longest = self.with_params(candidates[limits.index(max(limits))])
        if self._legend is None and longest.max_iter is None:
            longest.n_features_in_ = queries.shape[1]
            longest._learn_descent(descent, reached[max(limits)])
            longest._warn()
        lines = np.array([reached[limit] for limit in limits])
        return Predictions(scores(queries, lines[:, 1:], lines[:, 0]).T.copy())

    def notices(self, legend: Legend) -> list[Notice]:
        # Whoever gives max_iter means to stop there.
        if self.converged_ or self.max_iter is not None:
            return super().notices(legend)
        short = plural(
            "After {n} pass, the descent has not reached the least-squares line. Raise max_iter, or "
            "leave the learning rate and the scaling at their defaults.",
            "After {n} passes, the descent has not reached the least-squares line. Raise max_iter, or "
            "leave the learning rate and the scaling at their defaults.",
            self.n_iter_,
        )
        if self._settings() is None:
            short = msg(
                "After {passes} passes over the sparse matrix, the fit has not reached the least-squares "
                "line. Raise tol, or pass X.toarray().",
                passes=self.n_iter_,
            )
        return [*super().notices(legend), Notice("descent-unfinished", short)]

    describe = written_by("voisin.learners.linear.report:describe_line")
    explain = written_by("voisin.learners.linear.report:explain_line")

    def restore(self, state: State) -> Self:
        self._check_parameters()
        self._restore_equations(state, 1)
        self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class LinearRegression(MultiOutputMixin, LinearRegressor):
    """The line with the least sum of squared errors. ``summary()`` gives the statistics of R's ``lm``.

    - ``collinear``: ``"drop"`` gives a collinear column a coefficient of 0, as in R. ``"share"`` spreads the
      effect, so that the order of the columns does not matter. ``"auto"`` shares in a study, or with
      no more rows than columns.
    - ``tol``: a column is collinear when the earlier ones explain all but this share of it.
      For a sparse matrix, of which no column is left out, it is the precision at which the steps stop.
    - ``positive``: allow no negative coefficient.
    - ``solver``: ``"qr"``, or ``"descent"``, which takes ``learning_rate``, ``max_iter``, ``batch_size``,
      ``initial``, ``random_state`` and ``standardise``, which GradientDescentRegressor calls ``scale``.
    - ``copy_X``: X is never changed, whichever you give.
    """

    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = TOLERANCE
    n_jobs: int | None = None
    positive: bool = False
    collinear: str = "auto"
    solver: str = "qr"
    learning_rate: float | str = "auto"
    max_iter: int | None = None
    batch_size: int | None = None
    initial: Any = None
    standardise: bool = True
    random_state: Any = 0

    title = msg("linear regression")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """As in R, a weight is a row's precision: it does not add degrees of freedom."""
        settings, self._reduction, self._trace = self._check_parameters(), None, None
        with parallel.budget(self.n_jobs), parallel.serial_blas:
            X, y, weights = self._checked(X, y, sample_weight)
            if settings is not None:
                self._descend(filled_out(X), y, weights, settings)
            elif sparse.issparse(X) and not self.positive:
                self._learn_sparse(X, y, weights)
            else:
                self._solve(Reduction.of(filled_out(X), y.reshape(len(y), -1), weights), y.ndim == 1)
        self._warn()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _learn_sparse(self, X: Any, y: Floats, weights: Floats | None) -> None:
        if weights is not None and not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        columns = SparseColumns.of(X, self.fit_intercept)
        found = solve_sparse(columns, y.reshape(len(y), -1), weights, self.fit_intercept, self.tol)
        coef, intercept, self.n_iter_, self.converged_ = found
        self.coef_, self.intercept_ = (coef[0], float(intercept[0])) if y.ndim == 1 else (coef, intercept)
        self.collinear_ = np.zeros(0, np.intp)
        self._means, self._deviations = columns.means, columns.deviations

    def fit_reduction(self, reduction: Reduction) -> Self:
        """Fit rows that were reduced elsewhere, block by block, and merged."""
        if self._check_parameters() is not None:
            raise VoisinError(msg('Gradient descent needs the rows themselves. Use solver="qr".'))
        self.n_features_in_ = reduction.columns
        self._solve(reduction, single=len(reduction.origin) == reduction.columns + 1)
        self._warn()
        return self

    def summary(self, legend: Legend | None = None, level: float = 0.95) -> LinearSummary:
        """Standard errors, t and p values, intervals, R² and F. For a Model, pass ``model.legend``."""
        self._check_fitted()
        check_number("level", level, above=0, below=1)
        if self._was_sparse():
            raise VoisinError(msg("Standard errors need a dense matrix. Fit on X.toarray()."))
        if self._reduction is None or not self.has_summary():
            text = msg(
                'Standard errors need a plain least-squares fit: one target, solver="qr", positive=False.'
            )
            raise VoisinError(text)
        equation = Equation(legend or self.legend(), self.coef_, self.intercept_)
        return LinearSummary.of(self._reduction, equation, self.fit_intercept, self.tol, level)

    def has_summary(self) -> bool:
        return self._reduction is not None and not self.positive and self.coef_.ndim == 1

    def _was_sparse(self) -> bool:
        return self._reduction is None and self.solver == "qr"

    @property
    def rank_(self) -> int:
        if self._was_sparse():
            raise AttributeError("rank_ exists only after a fit on a dense matrix")
        return int(self.n_features_in_) - len(self.collinear_)

    @property
    def singular_(self) -> Floats:
        if self._reduction is None:
            raise AttributeError('singular_ exists only after a fit on a dense matrix, with solver="qr"')
        return np.linalg.svdvals(self._reduction.system(self.fit_intercept)[:, : self.n_features_in_])

    def _settings(self) -> DescentSettings | None:
        check_choice("solver", self.solver, ("qr", "descent"))
        check_choice("collinear", self.collinear, ("auto", "drop", "share"))
        check_number("tol", self.tol, least=0, below=1)
        check_flag("positive", self.positive)
        check_flag("standardise", self.standardise)
        descends = self.solver == "descent"
        unused = _QR_DEFAULTS if descends else _DESCENT_DEFAULTS
        for name, default in unused.items():
            if np.ndim(getattr(self, name)) or getattr(self, name) != default:
                raise _wrong_solver(name, "qr" if descends else "descent")
        return self._descending(self.standardise) if descends else None

    def _solve(self, reduction: Reduction, single: bool) -> None:
        # With few rows, R's rule would keep the first columns alone, and predict new rows wildly.
        shares = self.collinear == "share" or (
            self.collinear == "auto" and reduction.rows <= reduction.columns
        )
        choice: Choice = "positive" if self.positive else "share" if shares else "drop"
        best = Solution.of(reduction, self.fit_intercept, self.tol, choice)
        coef, intercept = best.coef, best.intercept
        self.coef_, self.intercept_ = (coef[0], float(intercept[0])) if single else (coef, intercept)
        collinear = np.delete(np.arange(reduction.columns), best.kept)
        # Where no coefficient may be negative, a combination of other columns can still add something.
        self.collinear_ = collinear[~coef[:, collinear].any(axis=0)] if self.positive else collinear
        self._reduction, self.n_iter_, self.converged_ = reduction, 1, True
        self._measure(reduction)

    def adapt(self, legend: Legend) -> Self:
        # The order of a table's columns means nothing, so it must not decide a prediction.
        if self.collinear == "auto" and self.solver == "qr":
            self.collinear = "share"
        return super().adapt(legend)

    def coding(self) -> Coding:
        return replace(super().coding(), standardises=self.solver == "descent" and bool(self.standardise))

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        solvers = given.get("solver", [self.solver])
        if "max_iter" in given and "descent" not in solvers:
            raise _wrong_solver("max_iter", "descent")
        return Search({"max_iter": list(_PASSES_TRIED), **given} if solvers == ["descent"] else dict(given))

    def state(self) -> State:
        return super().state() | {"reduction": self._reduction and reduction_state(self._reduction)}

    def restore(self, state: State) -> Self:
        super().restore(state)
        expect((state["reduction"] is None) == (self.solver == "descent"), "the solver")
        if state["reduction"] is not None:
            self._reduction = restore_reduction(state["reduction"], self.n_features_in_, 1)
        return self


@dataclass(repr=False, eq=False)
class GradientDescentRegressor(LinearRegressor):
    """Lowers the mean squared error step by step. ``trace_`` shows the steps.

    - ``learning_rate``: a number, or ``"auto"``, which converges to the least-squares line.
    - ``max_iter``: the most passes over the rows. None goes on until convergence, up to 10,000.
    - ``batch_size``: the rows of one step. None is all of them.
    - ``initial``: the first slope, one for each column, or the intercept and then the slopes.
      None starts from 0 or, under the automatic rate, from the level line at the mean.
    - ``scale``: descend on standardised columns. ``initial`` and ``coef_`` stay in the units of X.
    - ``shuffle``: take the rows in a new order on each pass. ``"auto"`` does so unless you give the rate,
      so that steps can be followed by hand.
    """

    learning_rate: float | str = "auto"
    max_iter: int | None = None
    batch_size: int | None = None
    initial: Any = None
    fit_intercept: bool = True
    scale: bool = True
    _: KW_ONLY
    shuffle: bool | str = "auto"
    random_state: Any = 0

    title = msg("gradient descent")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_parameters()
        try:
            self._descend(*self._checked(X, y, sample_weight), self._settings())
        except Divergence as error:
            text = msg("{text} To watch it diverge, call trace(X, y) in place of fit.", text=error.message)
            raise Divergence(text) from None
        self._warn()
        return self

    def _settings(self) -> DescentSettings:
        return self._descending(self.scale, self.shuffle)

    def trace(self, X: Any, y: Any, sample_weight: Any = None) -> Trace:
        """The steps that ``fit`` would take, even at a rate that diverges. Nothing is fitted."""
        spare = self.with_params({})
        try:
            return spare.fit(X, y, sample_weight).trace_
        except Divergence:
            descent = Descent(*spare._checked(X, y, sample_weight), spare._settings())
        descent.overshoot(self.max_iter)
        spare.coef_ = descent.space.lines(descent.point)[1:]
        return descent.trace().named(spare.legend())


def _wrong_solver(name: str, solver: str) -> VoisinError:
    return VoisinError(
        msg(
            "{name} applies only to the solver {solver}. Add solver={solver}, or leave it out.",
            name=name,
            solver=solver,
        )
    )
