"""Least squares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.learner import Search, State
from voisin.legend import Coding, Legend
from voisin.linear.learner import reduction_state, restore_reduction
from voisin.linear.reduction import Floats, Reduction
from voisin.linear.regressor import LinearRegressor
from voisin.linear.solution import TOLERANCE, Solution
from voisin.linear.stepping import Settings
from voisin.locale import msg
from voisin.parameters import check_flag, check_number
from voisin.recipe.state import expect

if TYPE_CHECKING:
    from voisin.linear.summary import LinearSummary

_PASSES_TRIED = (1, 3, 10, 30, 100, 300, 1000)
_DESCENT_DEFAULTS = {"learning_rate": "auto", "batch_size": None, "initial": None}


class LinearRegression(MultiOutputMixin, LinearRegressor):
    """The line with the least sum of squared errors. ``summary()`` gives the statistics of R's ``lm``.

    - ``tol``: a column is collinear, and left out, when the earlier ones explain all but this share of it.
    - ``positive``: allow no negative coefficient.
    - ``solver``: ``"qr"``, or ``"descent"``, which takes ``learning_rate``, ``max_iter``, ``batch_size``,
      ``initial``, ``random_state`` and ``standardise``, which GradientDescentRegressor calls ``scale``.
    - ``copy_X``: X is never changed, whichever you give.
    """

    title = msg("linear regression")

    # What the summary and the singular values are computed from. None after a descent.
    _reduction: Reduction | None = None
    # A model file does not keep it.
    _solution: Solution | None = None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = TOLERANCE,
        n_jobs: int | None = None,
        positive: bool = False,
        solver: str = "qr",
        learning_rate: float | str = "auto",
        max_iter: int | None = None,
        batch_size: int | None = None,
        initial: Any = None,
        standardise: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.initial = initial
        self.standardise = standardise
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """As in R, a weight is a row's precision: it does not add degrees of freedom."""
        self._reduction = None
        with parallel.budget(self.n_jobs), parallel.serial_blas:
            self._learn(*self._checked(X, y, sample_weight))
        self._warn()
        return self

    def fit_reduction(self, reduction: Reduction) -> Self:
        """Fit rows that were reduced elsewhere, block by block, and merged."""
        if self._check_parameters() is not None:
            raise VoisinError(msg('Gradient descent needs the rows themselves. Use solver="qr".'))
        self.n_features_in_ = reduction.columns
        self._learn_reduction(reduction, single=len(reduction.origin) == reduction.columns + 1)
        self._warn()
        return self

    def summary(self, legend: Legend | None = None, level: float = 0.95) -> LinearSummary:
        """Standard errors, t and p values, intervals, R² and F. For a Model, pass ``model.legend``."""
        from voisin.linear.summary import LinearSummary

        self._check_fitted()
        check_number("level", level, above=0, below=1)
        if not self.has_summary():
            raise VoisinError(
                msg(
                    'Standard errors need a plain least-squares fit: one target, solver="qr", positive=False.'
                )
            )
        assert self._reduction is not None
        with parallel.serial_blas:
            solution = self._solution or Solution.of(self._reduction, self.fit_intercept, self.tol)
            return LinearSummary.of(
                self._reduction, solution, self.fit_intercept, legend or self.legend(), level
            )

    def has_summary(self) -> bool:
        return self._reduction is not None and not self.positive and self.coef_.ndim == 1

    @property
    def rank_(self) -> int:
        return int(self.n_features_in_) - len(self.collinear_)

    @property
    def singular_(self) -> Floats:
        if self._reduction is None:
            raise AttributeError('singular_ exists only after a fit with solver="qr"')
        return np.linalg.svdvals(self._reduction.system(self.fit_intercept)[:, : self.n_features_in_])

    def _settings(self) -> Settings | None:
        check_choice("solver", self.solver, ("qr", "descent"))
        check_number("tol", self.tol, least=0, below=1)
        check_flag("positive", self.positive)
        check_flag("standardise", self.standardise)
        descends = self.solver == "descent"
        for name, default in (
            {"positive": False, "tol": TOLERANCE} if descends else _DESCENT_DEFAULTS
        ).items():
            if np.ndim(getattr(self, name)) or getattr(self, name) != default:
                raise VoisinError(
                    msg(
                        "{name} applies only to the solver {solver}. Add solver={solver}, or leave it out.",
                        name=name,
                        solver="qr" if descends else "descent",
                    )
                )
        if not descends:
            return None
        return Settings(
            self.learning_rate,
            self.batch_size,
            self.initial,
            self.fit_intercept,
            self.random_state,
            self.standardise,
        )

    def _solve(self, reduction: Reduction) -> tuple[Floats, Floats]:
        solution = Solution.of(reduction, self.fit_intercept, self.tol, self.positive)
        left_out = np.count_nonzero(solution.coef, axis=0) == 0
        left_out[solution.kept] = False
        self._reduction, self._solution, self.collinear_ = reduction, solution, np.flatnonzero(left_out)
        return solution.coef.copy(), solution.intercept

    def coding(self) -> Coding:
        return replace(super().coding(), standardises=self.solver == "descent" and bool(self.standardise))

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        solvers = given.get("solver", [self.solver])
        if "max_iter" in given and "descent" not in solvers:
            raise VoisinError(
                msg(
                    "{name} applies only to the solver {solver}. Add solver={solver}, or leave it out.",
                    name="max_iter",
                    solver="descent",
                )
            )
        return Search({"max_iter": list(_PASSES_TRIED), **given} if solvers == ["descent"] else dict(given))

    def state(self) -> State:
        return super().state() | {"reduction": self._reduction and reduction_state(self._reduction)}

    def restore(self, state: State) -> Self:
        super().restore(state)
        self._solution = None
        expect((state["reduction"] is None) == (self.solver == "descent"), "the solver")
        if state["reduction"] is not None:
            self._reduction = restore_reduction(state["reduction"], self.n_features_in_, 1)
        return self
