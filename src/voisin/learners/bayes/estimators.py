"""Naive Bayes, for numbers and categories together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError
from voisin.learners.arguments import check_flag, check_number, checked_matrix, class_targets, row_weights
from voisin.learners.bayes.kernels import MOST_LEVELS, ClassStatistics, Floats, Likelihood, Positions
from voisin.learners.contributions import by_source, probability_slopes
from voisin.learners.learner import Learner, Params, Parts, Predictions, Sample, Search, State
from voisin.learners.linear.base import ascending
from voisin.locale import Message, msg
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.state import expect, finite
from voisin.table.labels import factorise

# The values of var_smoothing that a study tries: from scikit-learn's default up to a whole variance.
_SMOOTHINGS = (1e-9, 0.001, 0.01, 0.1, 1.0)


@dataclass(kw_only=True, repr=False, eq=False)
class NaiveBayes(ClassifierMixin, Learner):
    """Within a class, each number follows a normal law and each category has its own shares of the levels.

    - ``categorical``: the positions or names of the columns that hold level numbers, counted from 0.
    - ``bernoulli``: count a column of only two values, such as 0 and 1, as a category. ``"auto"`` does so in
      a study, and leaves a bare estimator as scikit-learn's ``GaussianNB`` is.
    - ``alpha``: added to the count of each level in each class.
    - ``var_smoothing``: the share of a column's variance that is added to its variance in each class.
    - ``priors``: the probability of each class. None takes their shares of the rows, and
      ``"uniform"`` equal ones.

    A missing cell (NaN) or a level never seen is left out of the product.
    """

    categorical: Any = None
    bernoulli: bool | str = "auto"
    alpha: float = 1.0
    var_smoothing: float = 1e-9
    priors: Any = None
    n_jobs: int | None = None

    title = msg("naive Bayes")
    labels: ClassVar[Mapping[str, Message]] = {
        "var_smoothing": msg("smoothing of variances"),
        "alpha": msg("smoothing of counts"),
        "bernoulli": msg("two values as a category"),
        "priors": msg("prior probabilities"),
    }
    calibrate = True
    swept = frozenset({"var_smoothing", "alpha"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = checked_matrix(self, X, reset=True, allow_nan=True)
        self.classes_, numbers = class_targets(self, y, len(X))
        with parallel.budget(self.n_jobs):
            counts = self._count(X, numbers, len(self.classes_), row_weights(sample_weight, len(X)))
        return self._learn(counts)

    def _count(self, X: Floats, y: Positions, n_classes: int, weights: Floats | None) -> ClassStatistics:
        if self.bernoulli != "auto":
            check_flag("bernoulli", self.bernoulli)
        paired = self.bernoulli != "auto" and bool(self.bernoulli)
        return ClassStatistics.of(X, y, n_classes, weights, self._categorical(X.shape[1]), paired)

    def _learn(self, counts: ClassStatistics) -> Self:
        check_number("alpha", self.alpha, least=1e-100, most=1e100)
        check_number("var_smoothing", self.var_smoothing, least=1e-100, most=1e100)
        self._counts, self.class_prior_ = counts, self._priors(counts.classes)
        self._likelihood = Likelihood.of(counts, self.class_prior_, self.alpha, self.var_smoothing)
        return self

    def _categorical(self, columns: int) -> Positions:
        given = [] if self.categorical is None else np.array(self.categorical, object, ndmin=1).tolist()
        names = list(getattr(self, "feature_names_in_", []))
        positions = [names.index(column) if column in names else column for column in given]
        for position in positions:
            check_number("categorical", position, least=0, below=columns, whole=True)
        return np.unique(np.array(positions, np.intp))

    def _priors(self, sizes: Floats) -> Floats:
        if self.priors is None or (isinstance(self.priors, str) and self.priors == "uniform"):
            proba = sizes if self.priors is None else np.sign(sizes)
            return proba / proba.sum()
        given = np.array(self.priors, ndmin=1)
        if not (
            given.dtype.kind in "fiu"
            and given.shape == sizes.shape
            and given.min() >= 0
            and np.isclose(given.sum(), 1)
        ):
            raise VoisinError(
                msg(
                    'priors is {value}. Give "uniform", or {count} probabilities that add up to 1, '
                    "one for each class.",
                    value=repr(self.priors),
                    count=len(sizes),
                )
            )
        return given.astype(np.float64)

    def _joint(self, X: Any, as_proba: bool) -> Floats:
        if "_likelihood" not in vars(self):
            check_is_fitted(self, "_likelihood")
        X = checked_matrix(self, X, reset=False, allow_nan=True)
        with parallel.budget(self.n_jobs):
            return self._likelihood.joint(X, as_proba)

    def predict_proba(self, X: Any) -> Floats:
        return self._joint(X, True)

    def predict_joint_log_proba(self, X: Any) -> Floats:
        return self._joint(X, False)

    def predict_log_proba(self, X: Any) -> Floats:
        return special.log_softmax(self._joint(X, False), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        best = self._joint(X, True).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # joblib may map the arrays read-only, which to Numba is another type.
        if "_counts" in state:
            self._learn(ClassStatistics._make(map(np.array, self._counts)))

    def coding(self) -> Coding:
        return Coding("codes", fill=False, scale="none", level_means=True, cycle_levels=True)

    def adapt(self, legend: Legend) -> Self:
        self.categorical = legend.unordered()
        # The rarer value lies many deviations from each mean, so a normal law would let it decide alone.
        self.bernoulli = True if self.bernoulli == "auto" else self.bernoulli
        return super().adapt(legend)

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        if "categorical" in given:
            raise VoisinError(msg("In a study, name the categorical columns with --categorical."))
        return Search({"var_smoothing": list(_SMOOTHINGS), **given})

    def complexity(self) -> tuple[float, ...]:
        return (-self.var_smoothing, -self.alpha)

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: Floats, proba: bool
    ) -> Predictions:
        classes, numbers = factorise(train.y)
        counts = self._count(train.X, numbers, len(classes), None)
        parts = []
        for params in candidates:
            found = self.with_params(params)._learn(counts)._likelihood.joint(queries, as_proba=True)
            parts.append(Predictions.likeliest(found, classes, train.n_classes, proba))
        return Predictions.join(parts, axis=0)

    def contributions(self, X: Floats, sources: Positions, chosen: Positions | None) -> Parts:
        """With every cell missing, a row gets the priors. Each cell adds its term to the log-odds."""
        assert chosen is not None
        laws = self._likelihood
        base, factors = probability_slopes(laws.log_priors, laws.joint(X), chosen)
        parts = [(factors * laws.terms(X, column)).sum(axis=1) for column in range(X.shape[1])]
        return Parts(base, by_source(np.column_stack(parts), sources))

    describe = written_by("voisin.learners.bayes.report:describe")
    explain = written_by("voisin.learners.bayes.report:explain")

    def state(self) -> State:
        return {"classes": self.classes_, "counts": self._counts._asdict()}

    def restore(self, state: State) -> Self:
        classes, held = ascending(state["classes"], np.inf), state["counts"]
        levels = held["levels"]
        expect(isinstance(levels, np.ndarray) and levels.dtype.kind == "i" and levels.ndim == 1, "the levels")
        expect(len(levels) and levels.min() >= 0 and levels.max() <= MOST_LEVELS, "the levels")
        # Files from before 0.3.0 have no pairs.
        pairs = finite(held.get("pairs", np.zeros((len(levels), 2))), (len(levels), 2))
        paired = pairs[:, 0] < pairs[:, 1]
        coded = np.flatnonzero(levels * ~paired)
        expect(np.array_equal(coded, self._categorical(len(levels))), "the categorical columns")
        expect((levels[paired] == 2).all(), "the pairs")
        sizes = finite(held["classes"], classes.shape)
        by_level = finite(held["by_level"], (levels.sum(), len(classes)))
        present, means, deviations = (
            finite(held[name], (len(levels), len(classes))) for name in ("present", "means", "deviations")
        )
        expect(all((array >= 0).all() for array in (sizes, by_level, present, deviations)), "the counts")
        expect(0 < sizes.sum() < np.inf, "the counts")
        self.classes_, self.n_features_in_ = classes, len(levels)
        return self._learn(
            ClassStatistics(sizes, present, means, deviations, levels.astype(np.intp), by_level, pairs)
        )
