"""Logistic regression."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError, abridge, check_choice
from voisin.learners.arguments import (
    balancing_factors,
    check_flag,
    check_number,
    checked_matrix,
    class_targets,
    row_weights,
)
from voisin.learners.learner import Params, Predictions, Sample, Search, State
from voisin.learners.linear.base import LinearLearner, ascending, reduction_state, restore_reduction
from voisin.learners.linear.kernels.least_squares import EQUAL_ODDS, Floats, Reduction, Solution, scores
from voisin.learners.linear.logistic_solver import LogisticProblem, SolverOptions, hessian_cells
from voisin.learners.linear.summary import Equation, OddsRatios, unit_errors
from voisin.locale import Message, msg
from voisin.notices import Notice
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.state import expect
from voisin.table.column import Label
from voisin.table.labels import class_number, factorise

# Not liblinear, which penalises the intercept and so has another optimum.
_SOLVERS = ("auto", "newton-cholesky", "lbfgs", "newton-cg", "sag", "saga")
# The values of C that a study tries, on standardised columns: from nearly no slope to nearly no penalty.
_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
# With many rows the penalty matters little, and each fit is dear.
_MANY_ROWS = 10_000
_FEWER_PENALTIES = (0.01, 1.0, 100.0)
# Tables of rows by classes that a fit holds with a thread on every block: 9.1 on 4,000 rows of 500 classes.
_TABLES = 10


class LogisticRegression(ClassifierMixin, LinearLearner):
    """Log-odds that are linear in the columns, for two classes or more. ``summary()`` gives odds ratios.

    The parameters are scikit-learn's. A smaller ``C`` is a stronger penalty, and ``C=inf`` is R's ``glm``.
    Every ``solver`` names the same optimum, which voisin finds by Newton's method, with no random draw.
    """

    title = msg("logistic regression")
    labels: ClassVar[Mapping[str, Message]] = {
        "C": msg("C (inverse penalty)"),
        "l1_ratio": msg("share of lasso"),
        "fit_intercept": msg("intercept"),
        "solver": msg("solver"),
    }
    swept = frozenset({"C", "l1_ratio"})

    classes_: NDArray[Any]
    # With two classes and no penalty: the rows, weighted by what each tells of the coefficients.
    _information: Reduction | None = None
    # With no penalty: the positions of the columns whose coefficients would grow without end.
    separating_: NDArray[np.intp]

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = 0,
        solver: str = "auto",
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = self._options()
        X = checked_matrix(self, X, reset=True)
        classes, numbers = class_targets(self, y, len(X))
        with parallel.budget(self.n_jobs), parallel.serial_blas:
            self.classes_, problem = self._problem(X, classes, numbers, row_weights(sample_weight, len(X)))
            if len(self.classes_) < 2:
                raise VoisinError(msg("The rows have only one class. Logistic regression needs two or more."))
            fit = problem.fit(options)
        self.coef_, self.intercept_, self.n_iter_ = fit.coef, fit.intercept, fit.n_iter
        self.collinear_, self.separating_, self._information = fit.collinear, fit.separating, fit.information
        self.converged_ = fit.converged and not len(fit.separating)
        self._means, self._deviations = problem.working.means, problem.working.deviations
        self._warn()
        return self

    def _options(self) -> SolverOptions:
        if not (isinstance(self.C, float | np.floating) and self.C > 0):
            check_number("C", self.C, above=0)
        check_number("l1_ratio", self.l1_ratio, least=0, most=1)
        check_number("tol", self.tol, least=0)
        check_number("max_iter", self.max_iter, least=1, below=2**31, whole=True)
        check_flag("fit_intercept", self.fit_intercept)
        check_choice("solver", self.solver, _SOLVERS)
        if isinstance(self.class_weight, Mapping):
            for weight in self.class_weight.values():
                check_number("class_weight", weight, least=0)
        elif self.class_weight is not None:
            check_choice("class_weight", self.class_weight, ("balanced",))
        return SolverOptions(float(self.C), self.l1_ratio, self.tol, self.max_iter)

    def _problem(
        self, X: NDArray[Any], classes: NDArray[Any], y: NDArray[np.intp], weights: Floats | None
    ) -> tuple[NDArray[Any], LogisticProblem]:
        """The classes that have any weight, and their rows."""
        if self.class_weight is not None:
            by_class = self._class_weights(classes, np.bincount(y, weights))
            weights = row_weights(by_class[y] if weights is None else by_class[y] * weights, len(X))
        if weights is not None and not weights.all():
            X, (present, y), weights = X[weights > 0], factorise(y[weights > 0]), weights[weights > 0]
            classes = classes[present]
        return classes, LogisticProblem(X, y, weights, len(classes), self.fit_intercept)

    def _class_weights(self, classes: NDArray[Any], sizes: NDArray[Any]) -> Floats:
        if not isinstance(self.class_weight, Mapping):
            return balancing_factors(sizes)
        labels, found = classes.tolist(), np.ones(len(classes))
        for label, weight in self.class_weight.items():
            # A class may be absent from a fold. A study has checked the labels already.
            if label in labels or (self._legend is None and not set(labels) <= set(self.class_weight)):
                found[class_number(labels, label)] = weight
        return found

    def decision_function(self, X: Any) -> Floats:
        found = self._scores(X)
        return found[:, 0] if found.shape[1] == 1 else found

    def predict_proba(self, X: Any) -> Floats:
        return self._scores(X, as_proba=True)

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        self._check_fitted()
        if len(self.classes_) == 2:
            return self.classes_.take(self._scores(X)[:, 0] > EQUAL_ODDS)
        return self.classes_[self._scores(X, as_proba=True).argmax(axis=1)]

    def summary(self, legend: Legend | None = None, level: float = 0.95) -> OddsRatios:
        """Odds ratios, with intervals if there are two classes and no penalty."""
        self._check_fitted()
        check_number("level", level, above=0, below=1)
        legend = legend or self.legend()
        labels, reference = self._class_labels(legend), self._reference(legend)
        others = [position for position in range(len(labels)) if position != reference]
        equations = [self._odds_equation(legend, position, reference) for position in others]
        estimates = np.array([[equation.intercept, *equation.slopes] for equation in equations])
        estimates[:, 1 + self.collinear_] = np.nan
        errors = np.full(estimates.shape, np.nan)
        if self._information is not None:
            solution = Solution.of(self._information, self.fit_intercept)
            errors[0] = unit_errors(self._information, solution, self.fit_intercept, equations[0])
            errors[0, 1 + self.separating_] = np.nan
        effects = np.array([equation.coef * self._deviations for equation in equations])
        named, penalised = [labels[position] for position in others], bool(np.isfinite(self.C))
        notices = self.notices(legend)
        return OddsRatios(
            named, labels[reference], equations, estimates, errors, effects, level, penalised, notices
        )

    def _odds_equation(self, legend: Legend, first: int, second: int) -> Equation:
        """The log-odds of one class against another, both positions in ``classes_``."""
        coef, constant = self.coef_, self.intercept_
        if len(coef) == 1:
            coef, constant = np.vstack([0 * coef, coef]), np.append(0.0, constant)
        return Equation(legend, coef[first] - coef[second], constant[first] - constant[second])

    def _class_labels(self, legend: Legend) -> list[Label]:
        """In a study, ``classes_`` are positions in the legend's, of which the fit may not have met all."""
        numbers = self.classes_.tolist()
        same = len(numbers) == len(legend.classes)
        return list(legend.classes) if same else [legend.classes[number] for number in numbers]

    def _reference(self, legend: Legend) -> int:
        """The class that odds are measured against: the negative one, or the first."""
        return int(len(self.classes_) == len(legend.classes) == 2 and legend.positive == 0)

    def coding(self) -> Coding:
        # The penalty should not depend on the user's units.
        return Coding("contrast", scale="standard")

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        return Search({"C": list(_PENALTIES if rows < _MANY_ROWS else _FEWER_PENALTIES), **given})

    def working_bytes(self, rows: int, columns: int, n_classes: int) -> int:
        return 8 * (_TABLES * rows * n_classes + hessian_cells(columns + 1, n_classes))

    def complexity(self) -> tuple[float, ...]:
        return (self.C, -self.l1_ratio)

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: Floats, proba: bool
    ) -> Predictions:
        # No warm start: it would stop elsewhere within the tolerance than a separate fit does.
        def answer(params: Params) -> Predictions:
            options, found = self.with_params(params)._options(), np.ones((len(queries), 1))
            if len(classes) > 1:
                fit = problem.fit(options)
                found = scores(queries, fit.coef, fit.intercept, as_proba=True)
            return Predictions.likeliest(found, classes, train.n_classes, proba)

        with parallel.serial_blas:
            classes, problem = self._problem(train.X, *factorise(train.y), None)
            return Predictions.join(parallel.run_fits(answer, candidates), axis=0)

    def notices(self, legend: Legend) -> list[Notice]:
        found = super().notices(legend)
        if len(self.separating_):
            separated = msg(
                "With no penalty, these terms have infinite coefficients, because they tell the class of "
                "some rows without fail: {names}. Give a finite C, or merge rare levels.",
                names=abridge(legend.features[column].name for column in self.separating_),
            )
            found.append(Notice("classes-separated", separated))
        elif not self.converged_:
            short = msg(
                "The logistic fit stopped after {steps} steps, short of its optimum. "
                "Raise max_iter, or lower C.",
                steps=self.n_iter_,
            )
            found.append(Notice("logistic-unfinished", short))
        return found

    describe = written_by("voisin.learners.linear.report:describe_odds")
    explain = written_by("voisin.learners.linear.report:explain_odds")

    def state(self) -> State:
        information = self._information and reduction_state(self._information)
        return super().state() | {
            "classes": self.classes_,
            "separating": self.separating_,
            "information": information,
        }

    def restore(self, state: State) -> Self:
        self._options()
        self.classes_ = ascending(state["classes"], math.inf)
        count = len(self.classes_)
        expect(count >= 2, "the classes")
        self._restore_equations(state, 1 if count == 2 else count)
        self.separating_ = ascending(state["separating"], self.n_features_in_)
        if state["information"] is not None:
            expect(count == 2, "the classes")
            self._information = restore_reduction(state["information"], self.n_features_in_, 1)
        return self
