"""scikit-learn's estimators as rivals in a study: the user's own, and the SVM and the neural network."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from voisin import parallel
from voisin.document.blocks import Code, Document, Grid, joined
from voisin.errors import VoisinError
from voisin.learners.arguments import check_number
from voisin.learners.contributions import for_each_class
from voisin.learners.learner import Case, Evidence, Learner, Params, Predictions, Rows, Sample, Search, State
from voisin.locale import Message, msg
from voisin.notices import Notice
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Coding, Legend
from voisin.table.labels import class_number

# A fit of the SVM costs the square of its rows, and that of the network some milliseconds for each hundred.
# These keep either to a few seconds.
_SVM_ROWS, _NETWORK_ROWS = 5_000, 10_000
MOST_COLUMNS, _MOST_ROWS_FITTED = 1_000, 1_000_000
# 2 MB of the kernel between rows and support vectors, which stays in the cache.
_KERNEL_CELLS, _FEWEST_ROWS = 1 << 18, 8
# Up to so many columns, the fit of a network is mostly Python's. Two at once take longer than one by one.
_FEW_COLUMNS, _ONE_NETWORK = 200, threading.Lock()


class Challenger(Learner):
    """An estimator, fitted as it was given on standardised columns. Its parameters are the learner's."""

    def __init__(self, estimator: Any, name: str = "") -> None:
        self.estimator, self.name = estimator, name

    @property
    def title(self) -> Message:  # type: ignore[override]
        return joined([self.name])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "estimator" not in vars(self) or name not in self.estimator.get_params():
            raise AttributeError(name)
        return self.estimator.get_params()[name]

    def parameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.estimator.get_params())

    def with_params(self, params: Params) -> Self:
        other = copy.copy(self)
        with self._own_errors():
            other.estimator = clone(self.estimator).set_params(**params)
        return other

    def number_classes(self, classes: Any) -> Self:
        for name, weights in self.estimator.get_params().items():
            if name.endswith("class_weight") and isinstance(weights, Mapping):
                self.estimator.set_params(**{name: {class_number(classes, c): w for c, w in weights.items()}})
        return self

    def coding(self) -> Coding:
        return Coding(scale="standard")

    def fit_sample(self, sample: Sample) -> Self:
        weighted = {} if sample.weights is None else {"sample_weight": sample.weights}
        if weighted and not has_fit_parameter(self.estimator, "sample_weight"):
            raise VoisinError(
                msg("{model} takes no weights. Remove it, or remove --row-weight.", model=self.title)
            )
        self.n_features_in_ = sample.X.shape[1]
        self.classes_ = np.unique(sample.y if sample.n_classes else [])
        # Some estimators want classes numbered with no gap, and some write on their input.
        y = np.searchsorted(self.classes_, sample.y) if sample.n_classes else sample.y.copy()
        with self._own_errors():
            self.estimator.fit(sample.X.copy(), y, **weighted)
        return self

    def predict(self, X: Floats) -> NDArray[Any]:
        with self._own_errors():
            found = np.asarray(self.estimator.predict(X.copy())).reshape(len(X))
        return self.classes_[found.astype(np.intp)] if len(self.classes_) else found.astype(np.float64)

    def predict_proba(self, X: Floats) -> Floats:
        """For an estimator that has none, numbers that rank the rows as its decision function does."""
        with self._own_errors():
            if hasattr(self.estimator, "predict_proba"):
                return np.asarray(self.estimator.predict_proba(X.copy()), np.float64)
            if hasattr(self.estimator, "decision_function"):
                return special.softmax(for_each_class(self._log_odds(X).reshape(len(X), -1)), axis=1)
        return np.asarray(self.predict(X)[:, np.newaxis] == self.classes_, np.float64)

    def predictions(self, X: Floats, n_classes: int, proba: bool) -> Predictions:
        table = self.class_proba(X, n_classes)[np.newaxis] if n_classes and proba else None
        return Predictions(self.predict(X)[np.newaxis], table)

    def check_plan(self, given: Mapping[str, list[Any]], rows: int, splits: int) -> list[Notice]:
        """Before any fit: refuse too much work, and say what bears on the comparison, whoever wins it."""
        return []

    def check_width(self, columns: int) -> None:
        """Refuse a matrix that is too wide. A study asks before it fits any family."""

    def notices(self, legend: Legend) -> list[Notice]:
        notices = []
        if legend.classes and not (self.calibrate or hasattr(self.estimator, "predict_proba")):
            text = msg(
                "{model} gives no probabilities. Those shown only rank the rows: ignore their log loss and "
                "their Brier score.",
                model=self.title,
            )
            notices.append(Notice("not-probabilities", text))
        last = self.estimator.steps[-1][1] if hasattr(self.estimator, "steps") else self.estimator
        limit, done = getattr(last, "max_iter", None), getattr(last, "n_iter_", None)
        # Where there is no tolerance, or the iterations are trees, the limit is not a failure.
        solves = hasattr(last, "tol") and not hasattr(last, "n_trees_per_iteration_")
        if solves and limit is not None and done is not None and 0 < limit <= np.max(done):
            text = msg(
                "The model ({model}) stopped at its limit of {limit} iterations. To train it for longer, "
                "raise max_iter.",
                model=self.title,
                limit=limit,
            )
            notices.append(Notice("not-converged", text))
        return notices

    def describe(self, evidence: Evidence) -> Document:
        text = msg("This estimator was fitted on the prepared columns. Its inner working is not shown.")
        return Document(self.title, [text, Code(repr(self.estimator).splitlines())])

    def explain(self, case: Case) -> Document:
        opening, classes = self.describe(Evidence(case.legend)), case.legend.classes
        if not classes:
            return opening
        shares = self.class_proba(case.x[np.newaxis], len(classes))[0]
        table = Grid.of_columns([(msg("Class"), map(str, classes)), (msg("Probability"), shares, ".1%")])
        return Document(self.title, [opening.blocks, table])

    def state(self) -> State:
        raise unsavable(self.title)

    def restore(self, state: State) -> Self:
        raise unsavable(self.title)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return repr(self.estimator)

    def _log_odds(self, X: Floats) -> Floats:
        """Margins may have any scale. On this one, the large ones do not all round to a share of 1."""
        return np.arcsinh(self.estimator.decision_function(X.copy()), dtype=np.float64)

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            text = msg("{model} failed: {reason}", model=self.title, reason=" ".join(str(error).split()))
            raise VoisinError(text) from error


class _Bounded(Challenger):
    """With a small grid, calibrated probabilities, a standardised target, and at most ``max_rows`` rows."""

    calibrate = True
    grid: ClassVar[dict[str, list[Any]]]
    max_rows: int | None

    def parameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*super().parameter_names(), "max_rows")

    def with_params(self, params: Params) -> Self:
        other = super().with_params({name: value for name, value in params.items() if name != "max_rows"})
        other.max_rows = params.get("max_rows", self.max_rows)
        if other.max_rows is not None:
            check_number("max_rows", other.max_rows, least=10)
        return other

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        return Search(self.grid | dict(given))

    def check_width(self, columns: int) -> None:
        if columns > MOST_COLUMNS and self.max_rows is not None:
            raise VoisinError(
                msg(
                    "Once coded, the table has {count} columns, and {model} takes {limit} at most. Leave "
                    "some out with --drop or, if you can wait, add --param max_rows=none.",
                    count=columns,
                    model=self.title,
                    limit=MOST_COLUMNS,
                )
            )

    def fit_sample(self, sample: Sample) -> Self:
        self.check_width(sample.X.shape[1])
        drawn = sample if len(sample.y) <= (self.max_rows or np.inf) else sample.take(self._drawn(sample))
        self._centre, self._unit = 0.0, 1.0
        if sample.n_classes:
            before, after = (np.unique(one.y, return_counts=True)[1] for one in (sample, drawn))
            self._thinning = before / after
        else:
            self._centre, self._unit = float(drawn.y.mean()), float(drawn.y.std()) or 1.0
            drawn = Sample(drawn.X, (drawn.y - self._centre) / self._unit, weights=drawn.weights)
        return super().fit_sample(drawn)

    def predict(self, X: Floats) -> NDArray[Any]:
        if len(self.classes_):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self._centre + self._unit * super().predict(X)

    def predict_proba(self, X: Floats) -> Floats:
        """As if the common classes had not been thinned."""
        shares = super().predict_proba(X) * self._thinning
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    predictions = Learner.predictions

    def check_plan(self, given: Mapping[str, list[Any]], rows: int, splits: int) -> list[Notice]:
        limits = [
            self.with_params({"max_rows": one}).max_rows for one in given.get("max_rows", [self.max_rows])
        ]
        most = min(rows, *(one or rows for one in limits))
        if None not in limits and most * splits > _MOST_ROWS_FITTED:
            raise VoisinError(
                msg(
                    "The model ({model}) would be fitted on {splits} splits of {rows} rows, and the limit is "
                    "{limit} rows in all. Use --cv 10 or fewer repeats.",
                    model=self.title,
                    splits=splits,
                    rows=most,
                    limit=_MOST_ROWS_FITTED,
                )
            )
        text = msg(
            "To bound its time, the model ({model}) learns from a sample of {most} of the {rows} training "
            "rows, which keeps those of rare classes. To use them all, add --param max_rows=none.",
            model=self.title,
            most=most,
            rows=rows,
        )
        return [Notice("challenger-sampled", text)] if most < rows else []

    def _drawn(self, sample: Sample) -> Rows:
        """The rows are taken from each class in turn, so that only the common classes lose any."""
        order = np.random.default_rng(getattr(self, "random_state", 0)).permutation(len(sample.y))
        turns = np.zeros(len(order), np.intp)
        for number in range(sample.n_classes):
            among = sample.y[order] == number
            turns[among] = np.arange(np.count_nonzero(among))
        return np.sort(
            order[np.argsort(turns, kind="stable")[: max(int(self.max_rows or 0), sample.n_classes)]]
        )


class SupportVectorClassifier(_Bounded):
    title = msg("support vector machine")
    grid: ClassVar[dict[str, list[Any]]] = {"C": [0.3, 3, 30]}
    max_rows = _SVM_ROWS
    _kind = "SVC"

    def __init__(self) -> None:
        from sklearn import svm

        super().__init__(getattr(svm, self._kind)(max_iter=100 * _SVM_ROWS))

    def complexity(self) -> tuple[float, ...]:
        return (self.C,)

    def _log_odds(self, X: Floats) -> Floats:
        """A row on the margin is right about 19 times in 20. The study's calibration starts from there."""
        return 3 * (self._margins(X) if self.kernel == "rbf" else self.estimator.decision_function(X))

    def _margins(self, X: Floats) -> Floats:
        """scikit-learn's, for the radial kernel. Products of matrices beat its loops tenfold."""
        fitted = self.estimator
        # About their mean, a large offset costs the squared distances no digits.
        centre, root = fitted.support_vectors_.sum(axis=0) / max(1, len(fitted.support_)), fitted._gamma**0.5
        vectors = (fitted.support_vectors_ - centre) * root
        lengths, count = np.square(vectors).sum(axis=1), len(self.classes_)

        def of_block(bounds: tuple[int, int]) -> Floats:
            rows = (X[slice(*bounds)] - centre) * root
            kernel = 2 * rows @ vectors.T
            kernel -= lengths
            kernel -= np.square(rows).sum(axis=1, keepdims=True)
            np.exp(kernel, out=kernel)
            return kernel @ fitted.dual_coef_[0] + fitted.intercept_ if count <= 2 else _votes(fitted, kernel)

        size = _FEWEST_ROWS + _KERNEL_CELLS // (1 + len(vectors) + count**2)
        return np.concatenate(parallel.run(of_block, parallel.blocks(len(X), size)))


class SupportVectorRegressor(SupportVectorClassifier):
    grid: ClassVar[dict[str, list[Any]]] = {"C": [0.3, 1, 10]}
    _kind = "SVR"

    def predict(self, X: Floats) -> Floats:
        return self._centre + self._unit * self._margins(X) if self.kernel == "rbf" else super().predict(X)


class NetworkClassifier(_Bounded):
    title = msg("neural network")
    labels: ClassVar[Mapping[str, Message]] = {"alpha": msg("weight decay")}
    grid: ClassVar[dict[str, list[Any]]] = {"alpha": [0.01, 0.1, 1]}
    max_rows = _NETWORK_ROWS
    _kind = "MLPClassifier"

    def __init__(self) -> None:
        from sklearn import neural_network

        kind = getattr(neural_network, self._kind)
        super().__init__(kind(hidden_layer_sizes=32, learning_rate_init=0.01, tol=1e-3))

    def fit_sample(self, sample: Sample) -> Self:
        with _ONE_NETWORK if sample.X.shape[1] <= _FEW_COLUMNS else nullcontext():
            return super().fit_sample(sample)

    def complexity(self) -> tuple[float, ...]:
        return (-self.alpha,)


class NetworkRegressor(NetworkClassifier):
    _kind = "MLPRegressor"


def _votes(fitted: Any, kernel: Floats) -> Floats:
    """Each class meets each other. Its score is its wins, and up to a third more or less for its margins."""
    count = len(fitted.n_support_)
    by_class = [
        np.split(one, np.cumsum(fitted.n_support_)[:-1], axis=1) for one in (kernel, fitted.dual_coef_)
    ]
    # (classes, rows, other classes): what a class's own support vectors add to each of its contests.
    parts = np.array([own @ weights.T for own, weights in zip(*by_class, strict=True)])
    first, second = np.triu_indices(count, 1)
    margins = np.zeros((len(kernel), count, count))
    margins[:, first, second] = (parts[first, :, second - 1] + parts[second, :, first]).T + fitted.intercept_
    margins = margins - margins.mT
    sums = margins.sum(axis=2)
    return (margins > 0).sum(axis=2) + sums / (3 * (abs(sums) + 1))


def unsavable(model: Any) -> VoisinError:
    return VoisinError(
        msg(
            "A model file holds no Python object, so a model from scikit-learn ({model}) cannot be saved. "
            "Compare it without --save, or take it out of --model.",
            model=model,
        )
    )
