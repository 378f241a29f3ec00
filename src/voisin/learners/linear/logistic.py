"""Logistic regression."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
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
from voisin.learners.contributions import for_each_class
from voisin.learners.learner import Params, Predictions, Sample, Search, State
from voisin.learners.linear.base import LinearLearner, ascending, reduction_state, restore_reduction
from voisin.learners.linear.kernels import EQUAL_ODDS, scores
from voisin.learners.linear.least_squares import Solution
from voisin.learners.linear.logistic_solver import LogisticProblem, SolverOptions, hessian_cells
from voisin.learners.linear.summary import Equation, OddsRatios, unit_errors
from voisin.locale import Message, msg, plural
from voisin.notices import Notice, VoisinWarning
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.state import expect
from voisin.table.column import Label
from voisin.table.labels import class_number, factorise

_SOLVERS = ("auto", "newton-cholesky", "lbfgs", "newton-cg", "sag", "saga", "liblinear")
# scikit-learn's default for ``penalty``, which leaves the choice to C and l1_ratio.
_UNSET = "deprecated"
_LASSO_SHARES = {"l2": 0.0, "l1": 1.0}
# A sparse matrix this small, or with so few cells for each that is stored, is fitted faster when filled out.
_FEW_CELLS, _CELLS_PER_STORED = 1 << 16, 4
# The values of C that a study tries, on standardised columns: from nearly no slope to nearly no penalty.
_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
# With many rows the penalty matters little, and each fit is dear.
_MANY_ROWS = 10_000
_FEWER_PENALTIES = (0.01, 1.0, 100.0)
# Tables of rows by classes that a fit holds with a thread on every block: 9.1 on 4,000 rows of 500 classes.
_TABLES = 10


@dataclass(repr=False, eq=False)
class LogisticRegression(ClassifierMixin, LinearLearner):
    """Log-odds that are linear in the columns, for two classes or more. ``summary()`` gives odds ratios.

    The parameters are scikit-learn's. A smaller ``C`` is a stronger penalty, and ``C=inf`` is R's ``glm``.
    A ``solver`` only names an optimum, which voisin finds by its own method, alike on every run. It is the
    same for all but ``"liblinear"``, which penalises the intercept too. ``X`` may be sparse.
    """

    penalty: str | None = _UNSET
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    random_state: Any = 0
    solver: str = "auto"
    max_iter: int = 1000
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None

    title = msg("logistic regression")
    labels: ClassVar[Mapping[str, Message]] = {
        "C": msg("C (inverse penalty)"),
        "l1_ratio": msg("share of lasso"),
        "fit_intercept": msg("intercept"),
        "solver": msg("solver"),
    }
    swept = frozenset({"C", "l1_ratio"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.classifier_tags.multi_class = True, self.solver != "liblinear"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = self._options()
        X = checked_matrix(self, X, reset=True)
        if not isinstance(X, np.ndarray) and math.prod(X.shape) <= max(_FEW_CELLS, _CELLS_PER_STORED * X.nnz):
            X = X.toarray()
        classes, numbers = class_targets(self, y, X.shape[0])
        if len(classes) < 2:
            raise VoisinError(msg("The rows have only one class. Logistic regression needs two or more."))
        with parallel.budget(self.n_jobs), parallel.serial_blas:
            problem = self._problem(X, classes, numbers, row_weights(sample_weight, len(numbers)))
            self._learn(problem, classes, options._replace(start=self._start(len(classes))))
        self._warn()
        return self

    def _learn(self, problem: LogisticProblem, classes: NDArray[Any], options: SolverOptions) -> None:
        self._warn_if_overruled()
        fit, columns = problem.fit(options), self.n_features_in_
        self.classes_, self.coef_, self.intercept_ = classes, fit.coef[:, :columns], fit.intercept
        if self._penalises_intercept():
            self.intercept_ = fit.coef[:, columns] * self.intercept_scaling
        self.collinear_, self.separating_, self._information = fit.collinear, fit.separating, fit.information
        self.n_iter_, self.converged_ = np.array([fit.n_iter]), fit.converged and not len(fit.separating)
        self._means, self._deviations = problem.working.means[:columns], problem.working.deviations[:columns]

    def _penalises_intercept(self) -> bool:
        """As liblinear does, for which it is the coefficient of one more column, a constant."""
        return self.solver == "liblinear" and bool(self.fit_intercept)

    def _start(self, n_classes: int) -> tuple[Floats, Floats] | None:
        """The last fit, if it is wanted and has the right shape."""
        shape = (n_classes if n_classes > 2 else 1, self.n_features_in_)
        if not self.warm_start or np.shape(getattr(self, "coef_", ())) != shape:
            return None
        coef, intercept = np.asarray(self.coef_, np.float64), np.zeros(shape[0]) + self.intercept_
        if self._penalises_intercept():
            return np.column_stack([coef, intercept / self.intercept_scaling]), 0 * intercept
        return coef, intercept

    def _penalty(self) -> tuple[float, float]:
        """The C and the l1_ratio that apply: ``penalty`` overrules both."""
        if self.penalty is None:
            return math.inf, 0.0
        return self.C, _LASSO_SHARES.get(self.penalty, self.l1_ratio or 0.0)

    def _warn_if_overruled(self) -> None:
        for name, default, used in zip(("C", "l1_ratio"), (1, 0), self._penalty(), strict=True):
            if (value := getattr(self, name)) not in (None, default, used):
                text = msg(
                    "With penalty={penalty}, {name}={value} is not used. Leave out one of the two.",
                    penalty=repr(self.penalty),
                    name=name,
                    value=str(value),
                )
                warnings.warn(str(text), VoisinWarning, stacklevel=4)

    def _options(self) -> SolverOptions:
        if self.penalty in ("none", "None"):
            # Older scripts and tutorials write it so.
            raise VoisinError(msg("For no penalty, write penalty=None, without quotation marks."))
        if not (self.penalty is None or self.penalty == _UNSET):
            check_choice("penalty", self.penalty, (*_LASSO_SHARES, "elasticnet"))
        if not (isinstance(self.C, float | np.floating) and self.C > 0):
            check_number("C", self.C, above=0)
        if self.l1_ratio is not None or self.penalty == "elasticnet":
            check_number("l1_ratio", self.l1_ratio, least=0, most=1)
        check_number("tol", self.tol, least=0)
        check_number("max_iter", self.max_iter, least=0, below=2**31, whole=True)
        check_number("intercept_scaling", self.intercept_scaling, above=0)
        if not isinstance(self.verbose, bool | np.bool_):
            check_number("verbose", self.verbose, least=0, whole=True)
        for name in ("fit_intercept", "dual", "warm_start"):
            check_flag(name, getattr(self, name))
        check_choice("solver", self.solver, _SOLVERS)
        if isinstance(self.class_weight, Mapping):
            for weight in self.class_weight.values():
                check_number("class_weight", weight, least=0)
        elif self.class_weight is not None:
            check_choice("class_weight", self.class_weight, ("balanced",))
        C, l1_ratio = self._penalty()
        if self.solver == "liblinear" and math.isinf(C):
            raise VoisinError(msg('solver="liblinear" needs a penalty. Leave out the solver.'))
        return SolverOptions(float(C), l1_ratio, self.tol, self.max_iter, bool(self.verbose))

    def _problem(
        self, X: Any, classes: NDArray[Any], y: NDArray[np.intp], weights: Floats | None
    ) -> LogisticProblem:
        """The rows that have any weight."""
        if self.solver == "liblinear" and len(classes) > 2:
            problem = msg('Only binary classification is supported. Leave out solver="liblinear".')
            raise VoisinError(problem)
        if self.class_weight is not None:
            by_class = self._class_weights(classes, np.bincount(y, weights))
            weights = row_weights(by_class[y] if weights is None else by_class[y] * weights, len(y))
        if weights is not None and not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        if not self._penalises_intercept():
            return LogisticProblem(X, y, weights, len(classes), self.fit_intercept)
        constant = np.full((len(y), 1), float(self.intercept_scaling))
        X = sparse.hstack([X, sparse.csr_array(constant)]) if sparse.issparse(X) else np.hstack([X, constant])
        return LogisticProblem(X, y, weights, len(classes), False)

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
        named, penalised = [labels[position] for position in others], math.isfinite(self._options().C)
        notices = self.notices(legend)
        return OddsRatios(
            named, labels[reference], equations, estimates, errors, effects, level, penalised, notices
        )

    def _odds_equation(self, legend: Legend, first: int, second: int) -> Equation:
        """The log-odds of one class against another, both positions in ``classes_``."""
        coef, constant = for_each_class(self.coef_.T).T, for_each_class(self.intercept_)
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
        if given.get("penalty", [self.penalty]) == [None]:
            return Search(dict(given))
        return Search({"C": list(_PENALTIES if rows < _MANY_ROWS else _FEWER_PENALTIES), **given})

    def working_bytes(self, rows: int, columns: int, n_classes: int) -> int:
        return 8 * (_TABLES * rows * n_classes + hessian_cells(columns + 1, n_classes))

    def complexity(self) -> tuple[float, ...]:
        C, l1_ratio = self._penalty()
        return (C, -l1_ratio)

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: Floats, proba: bool
    ) -> Predictions:
        # No warm start: it would stop elsewhere within the tolerance than a separate fit does.
        def answer(params: Params) -> Predictions:
            one, found = self.with_params(params), np.ones((len(queries), 1))
            options = one._options()
            if len(classes) > 1:
                one._legend, one.n_features_in_ = self._legend, queries.shape[1]
                one._learn(problem, classes, options)
                one._warn()
                found = scores(queries, one.coef_, one.intercept_, as_proba=True)
            return Predictions.likeliest(found, classes, train.n_classes, proba)

        with parallel.serial_blas:
            classes, y = factorise(train.y)
            problem = self._problem(train.X, classes, y, None)
            return Predictions.join(parallel.run_fits(answer, candidates), axis=0)

    def notices(self, legend: Legend) -> list[Notice]:
        found = super().notices(legend)
        if len(self.separating_):
            separated = plural(
                "With no penalty, this term has an infinite coefficient, because it tells the class of "
                "some rows without fail: {names}. Give a finite C, or merge rare levels.",
                "With no penalty, these terms have infinite coefficients, because they tell the class of "
                "some rows without fail: {names}. Give a finite C, or merge rare levels.",
                len(self.separating_),
                names=abridge(legend.features[column].name for column in self.separating_),
            )
            found.append(Notice("classes-separated", separated))
        elif not self.converged_:
            short = plural(
                "The logistic fit stopped after {n} step, short of its optimum. Raise max_iter, or lower C.",
                "The logistic fit stopped after {n} steps, short of its optimum. Raise max_iter, or lower C.",
                int(self.n_iter_[0]),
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
        self.n_iter_ = np.array([self.n_iter_])
        self.separating_ = ascending(state["separating"], self.n_features_in_)
        self._information = None
        if state["information"] is not None:
            expect(count == 2, "the classes")
            self._information = restore_reduction(state["information"], self.n_features_in_, 1)
        return self
