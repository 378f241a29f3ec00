"""What every model with coefficients shares."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.errors import abridge
from voisin.learners.arguments import checked_matrix
from voisin.learners.contributions import by_source, probability_slopes
from voisin.learners.learner import Learner, Parts, Rows, Sample, State
from voisin.learners.linear.kernels import scores
from voisin.learners.linear.least_squares import Reduction
from voisin.locale import plural
from voisin.notices import Notice, VoisinWarning
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Legend
from voisin.recipe.state import expect, finite


class UnfinishedFitWarning(VoisinWarning, ConvergenceWarning):
    """A filter for either kind of warning catches it."""


class LinearLearner(Learner):
    extrapolates = True

    coef_: Floats
    intercept_: Any
    # The positions of the columns that add nothing to those before them.
    collinear_: NDArray[np.intp]
    n_iter_: Any
    converged_: bool
    # Of the training columns. They tell how far a term moves a prediction.
    _means: Floats
    _deviations: Floats
    # Given by a study, which then asks for the notices itself.
    _legend: Legend | None = None
    # The copies that a study fits on its folds have no legend.
    _in_study = False

    def adapt(self, legend: Legend) -> Self:
        self._legend = legend
        return super().adapt(legend)

    def fit_sample(self, sample: Sample) -> Self:
        self._in_study = True
        return super().fit_sample(sample)

    def legend(self) -> Legend:
        """The names and units of the columns, as far as the estimator knows them."""
        self._check_fitted()
        if self._legend is not None and len(self._legend.features) == self.n_features_in_:
            return self._legend
        names = getattr(self, "feature_names_in_", [f"x{i + 1}" for i in range(self.n_features_in_)])
        return Legend.plain(list(names), np.asarray(getattr(self, "classes_", [])).tolist())

    def notices(self, legend: Legend) -> list[Notice]:
        # A study has already said which columns are constant.
        columns = [column for column in self.collinear_ if legend.features[column].unit]
        shares = np.count_nonzero(np.atleast_2d(self.coef_), axis=0) > 0
        dropped, shared = ([legend.features[c].name for c in columns if shares[c] == side] for side in (0, 1))
        left_out = plural(
            "The column {names} is constant, or a combination of earlier columns. It was left out.",
            "The columns {names} are constant, or combinations of earlier columns. They were left out.",
            len(dropped),
            names=abridge(dropped),
        )
        sharing = plural(
            "The column {names} is a combination of earlier columns, and shares their effect. The table of "
            "coefficients leaves it out, as R does.",
            "The columns {names} are combinations of earlier columns, and share their effect. The table of "
            "coefficients leaves them out, as R does.",
            len(shared),
            names=abridge(shared),
        )
        return [
            Notice("collinear-columns", text)
            for text, names in ((left_out, dropped), (sharing, shared))
            if names
        ]

    def _warn(self) -> None:
        if self._legend is None and not self._in_study and (len(self.collinear_) or not self.converged_):
            for notice in self.notices(self.legend()):
                kind = VoisinWarning if notice.code == "collinear-columns" else UnfinishedFitWarning
                warnings.warn(str(notice), kind, stacklevel=3)

    def _check_fitted(self) -> None:
        if "coef_" not in vars(self):
            check_is_fitted(self, "coef_")

    def _scores(self, X: Any, as_proba: bool = False) -> Floats:
        self._check_fitted()
        X = checked_matrix(self, X, reset=False)
        with parallel.budget(getattr(self, "n_jobs", None)):
            return scores(X, self.coef_, self.intercept_, as_proba)

    def contributions(self, X: Floats, sources: Rows, chosen: Rows | None) -> Parts:
        """A term's Shapley value is its coefficient times the gap between the cell and the training mean."""
        coef, intercept = np.atleast_2d(self.coef_), self.intercept_
        mean = scores(self._means[np.newaxis], coef, intercept)[0]
        base, factors = np.full(len(X), mean[0]), np.ones((len(X), 1))
        if chosen is not None:
            base, factors = probability_slopes(mean, scores(X, coef, intercept), chosen)
        # Unlike a product of matrices, this rounds alike in every batch.
        slopes = sum(map(np.outer, factors.T, coef))
        return Parts(base, by_source(slopes * (X - self._means), sources))

    def state(self) -> State:
        return {
            "coefficients": np.atleast_2d(self.coef_),
            "intercepts": np.atleast_1d(self.intercept_),
            "collinear": self.collinear_,
            "means": self._means,
            "deviations": self._deviations,
            "iterations": int(np.max(self.n_iter_)),
            "converged": self.converged_,
        }

    def _restore_equations(self, state: State, count: int) -> None:
        self.coef_ = finite(state["coefficients"], (count, None))
        self.intercept_ = finite(state["intercepts"], (count,))
        columns = self.n_features_in_ = self.coef_.shape[1]
        self._means, self._deviations = (finite(state[name], (columns,)) for name in ("means", "deviations"))
        expect(columns and (self._deviations >= 0).all(), "the deviations")
        self.collinear_ = ascending(state["collinear"], columns)
        self.n_iter_, self.converged_ = state["iterations"], state["converged"]
        expect(type(self.n_iter_) is int and self.n_iter_ >= 0, "the number of iterations")
        expect(type(self.converged_) is bool, "the convergence")


def reduction_state(reduction: Reduction) -> State:
    # About the means, for the origin is one of the user's rows.
    means = reduction.means
    return {"triangle": reduction.about(means), "origin": means, "rows": reduction.rows}


def restore_reduction(state: State, columns: int, targets: int) -> Reduction:
    triangle, rows = finite(state["triangle"], (None, 1 + columns + targets)), state["rows"]
    expect(type(rows) is int and 0 < rows < 2**63, "the number of rows")
    expect(0 < len(triangle) <= triangle.shape[1], "the triangle")
    expect(triangle[0, 0] != 0 and not np.tril(triangle, -1).any(), "the triangle")
    return Reduction(triangle, finite(state["origin"], (columns + targets,)), columns, rows)


def ascending(array: Any, limit: float) -> NDArray[np.intp]:
    """Distinct positions below ``limit``, from a file."""
    expect(isinstance(array, np.ndarray) and array.dtype.kind in "iu" and array.ndim == 1, "a list's type")
    positions: NDArray[np.intp] = array.astype(np.intp)
    expect((np.diff(positions, prepend=-1) > 0).all() and (positions < limit).all(), "a list of positions")
    return positions
