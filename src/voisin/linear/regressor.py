"""What least squares and gradient descent share: a line, however it was found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from voisin.document.blocks import Document
from voisin.errors import VoisinError
from voisin.learner import Case, Evidence, Params, Predictions, Sample, State
from voisin.legend import Coding, Legend
from voisin.linear.learner import LinearLearner
from voisin.linear.reduction import Floats, Reduction, lengths
from voisin.linear.scoring import scores
from voisin.linear.stepping import Descent, Settings, passes_allowed
from voisin.linear.trace import Trace
from voisin.locale import Message, msg
from voisin.matrices import checked_matrix
from voisin.notices import Notice
from voisin.parameters import check_flag
from voisin.targets import numeric_targets, row_weights

if TYPE_CHECKING:
    from voisin.linear.line import LineComparison


class LinearRegressor(RegressorMixin, LinearLearner):
    labels: ClassVar[Mapping[str, Message]] = {
        "max_iter": msg("passes"),
        "solver": msg("solver"),
        "learning_rate": msg("learning rate"),
        "batch_size": msg("rows per step"),
        "fit_intercept": msg("intercept"),
    }
    swept = frozenset({"max_iter"})

    fit_intercept: bool
    max_iter: int | None
    # The descent's record, on matrix columns. A model file does not keep it.
    _trace: Trace | None = None

    def _settings(self) -> Settings | None:
        """How to descend, or None to solve at once."""
        raise NotImplementedError

    def _solve(self, reduction: Reduction) -> tuple[Floats, Floats]:
        """The (targets, columns) coefficients and the intercepts, without descent."""
        raise NotImplementedError

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[NDArray[Any], Floats, Floats | None]:
        X = checked_matrix(self, X, reset=True)
        return X, numeric_targets(self, y, len(X)), row_weights(sample_weight, len(X))

    def _check_parameters(self) -> Settings | None:
        check_flag("fit_intercept", self.fit_intercept)
        passes_allowed(self.max_iter)
        return self._settings()

    def _learn(self, X: NDArray[Any], y: Floats, weights: Floats | None) -> None:
        settings = self._check_parameters()
        if settings is None:
            self._learn_reduction(Reduction.of(X, y.reshape(len(X), -1), weights), y.ndim == 1)
            return
        if y.ndim != 1:
            raise VoisinError(msg("Gradient descent fits one target at a time. Give y as a single column."))
        descent = Descent(X, y, weights, settings)
        line = descent.advance(passes_allowed(self.max_iter))
        self.coef_, self.intercept_ = line[1:], float(line[0])
        self.collinear_, self._trace = descent.space.left_out, descent.trace()
        self.n_iter_, self.converged_ = descent.passes, self._trace.converged
        self._measure(descent.reduction)

    def _learn_reduction(self, reduction: Reduction, single: bool) -> None:
        coef, intercept = self._solve(reduction)
        self.coef_, self.intercept_ = (coef[0], float(intercept[0])) if single else (coef, intercept)
        self.n_iter_, self.converged_, self._trace = 1, True, None
        self._measure(reduction)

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
        from voisin.linear.line import compare_line

        return compare_line(self.with_params({}), X, y, slope, intercept)

    def coding(self) -> Coding:
        # Neither solver needs scaled columns, and unscaled ones keep a line through the origin there.
        return Coding("contrast", scale="none")

    def complexity(self) -> tuple[float, ...]:
        return (self._settings() is not None, passes_allowed(self.max_iter), self.fit_intercept)

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: Floats, shares: bool
    ) -> Predictions:
        settings, y = self._check_parameters(), np.asarray(train.y, np.float64)
        limits = [passes_allowed(params.get("max_iter", self.max_iter)) for params in candidates]
        if settings is None:
            line = self.with_params({})._solve(Reduction.of(train.X, y[:, np.newaxis]))
            return Predictions(np.tile(scores(queries, *line).T, (len(candidates), 1)))
        descent = Descent(train.X, y, None, settings)
        reached = {limit: descent.advance(limit) for limit in sorted(set(limits))}
        lines = np.array([reached[limit] for limit in limits])
        return Predictions(scores(queries, lines[:, 1:], lines[:, 0]).T.copy())

    def notices(self, legend: Legend) -> list[Notice]:
        # Whoever gives max_iter means to stop there.
        if self.converged_ or self.max_iter is not None:
            return super().notices(legend)
        short = msg(
            "After {passes} passes, the descent has not reached the least-squares line. "
            "Raise max_iter, or leave the learning rate and the scaling at their defaults.",
            passes=self.n_iter_,
        )
        return [*super().notices(legend), Notice("descent-unfinished", short)]

    def describe(self, evidence: Evidence) -> Document:
        from voisin.linear.describing import describe_line

        return describe_line(self, evidence)

    def explain(self, case: Case) -> Document:
        from voisin.linear.explaining import explain_line

        return explain_line(self, case)

    def restore(self, state: State) -> Self:
        self._check_parameters()
        self._restore_equations(state, 1)
        self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        return self
