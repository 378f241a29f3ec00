"""What trees, forests and boosted trees share as estimators: inputs, parameters, predictions and state."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.learners import arguments
from voisin.learners.arguments import balancing_factors, check_flag, check_number, checked_matrix
from voisin.learners.learner import Learner, Params, Parts, Predictions, Search, State
from voisin.learners.trees.kernels.grower import Grower
from voisin.learners.trees.kernels.predictor import Tree, TreePredictor
from voisin.learners.trees.kernels.ranks import Rows
from voisin.learners.trees.kernels.structure import Structure, flatten, rebuild, saved_vector, shapley_parts
from voisin.learners.trees.kernels.workspace import ENTROPY, GINI, SQUARED_ERROR, Rules, workspace_bytes
from voisin.locale import msg
from voisin.recipe.inputs import LARGEST_VALUE, Floats
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.state import expect

# A tree grown in full on a bootstrap has about 1.3 nodes a row, of 24 bytes each.
_TREE_BYTES_A_ROW = 32

LABELS = {
    "max_depth": msg("greatest depth"),
    "min_samples_leaf": msg("fewest rows in a leaf"),
    "min_samples_split": msg("fewest rows to split"),
    "max_leaf_nodes": msg("most leaves"),
    "criterion": msg("criterion"),
}

# The inverses of weights, and their products with targets, must not overflow.
_HEAVIEST = 1e100
# A node keeps its column in an int32, beside three flags and a sign.
_MOST_COLUMNS = 2**28

# For one target, Friedman's criterion ranks splits as squared error does.
_CRITERIA = {
    True: {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY},
    False: {"squared_error": SQUARED_ERROR, "friedman_mse": SQUARED_ERROR},
}
UNLIMITED = 2**31

# What a parameter takes as a whole number, as any other number, and as text.
_LEAST_WHOLE = {
    "n_estimators": 1,
    "max_depth": 1,
    "max_leaf_nodes": 2,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "max_features": 1,
    "max_samples": 1,
    "random_state": 0,
    "verbose": 0,
    "n_jobs": -UNLIMITED,
}
_SHARE: dict[str, Any] = {"above": 0, "most": 1}
_RANGES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["min_samples_split", "min_samples_leaf", "max_features"], _SHARE),
    **{name: {"least": 0} for name in ("min_impurity_decrease", "ccp_alpha", "cp")},
    "min_weight_fraction_leaf": {"least": 0, "most": 0.5},
    "max_samples": {"above": 0, "most": 100},
}
_CHOICES = {"splitter": ["best"], "max_features": ["sqrt", "log2"], "voting": ["soft", "hard"]}
_FLAGS = {"bootstrap", "oob_score", "warm_start"}
_UNSUPPORTED = {("criterion", "absolute_error"), ("criterion", "poisson"), ("splitter", "random")}
_OPTIONAL = {"max_depth", "max_leaf_nodes", "max_features", "max_samples", "random_state", "n_jobs"}
# Any value of these types will do.
_TYPES: dict[str, Any] = {
    "class_weight": Mapping | None,
    "random_state": np.random.RandomState,
    "oob_score": Callable,
    "verbose": bool,
    "monotonic_cst": type(None),
    "categorical_features": object,
}


class TreeFamily(Learner):
    """Takes missing values and categories as they are."""

    categorical_features: Any

    def _check(self, params: Params) -> None:
        """Refuse, by name, any value that would not work."""
        raise NotImplementedError

    def _default_grid(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> dict[str, list[Any]]:
        raise NotImplementedError

    def _checked(self) -> Self:
        # By the fields, since a user's subclass may have a signature of its own.
        own, known = vars(self), fields(self)
        self._check({one.name: own[one.name] for one in known if own[one.name] is not one.default})
        return self

    @property
    def _n_classes(self) -> int:
        """0 for a numeric target."""
        return len(self.classes_) if isinstance(self, ClassifierMixin) else 0

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        """Check the training rows, and note their columns and classes."""
        X = checked_matrix(self, arguments.filled_out(X), True, True)
        y = np.asarray(y) if isinstance(y, list) and y and np.ndim(y[0]) else y
        if getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
            problem = msg(
                "y has {count} columns, and a tree predicts one. Give one column of labels, or wrap the "
                "estimator in MultiOutputClassifier or MultiOutputRegressor.",
                count=y.shape[1],
            )
            raise VoisinError(problem)
        weights = repeats = _weights(arguments.row_weights(sample_weight, len(X)), "sample_weight")
        if not isinstance(self, ClassifierMixin):
            y = _bounded(arguments.numeric_targets(self, y, len(X)), "y", LARGEST_VALUE)
            return Rows(X, y, 0, repeats, weights)
        self.classes_, y = arguments.class_targets(self, y, len(X))
        if self.class_weight not in (None, "balanced_subsample"):
            factors = _class_factors(self.class_weight, self.classes_, y, repeats)[y]
            weights = _weights(factors if repeats is None else factors * repeats, "class_weight")
        return Rows(X, y, len(self.classes_), repeats, weights)

    def _categorical(self) -> NDArray[np.bool_]:
        names = getattr(self, "feature_names_in_", None)
        return arguments.categorical_mask(self.categorical_features, self.n_features_in_, names)

    def _queries(self, X: Any) -> NDArray[Any]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return checked_matrix(self, arguments.filled_out(X), False, True)

    def _legend(self) -> Legend:
        """The names that the estimator itself knows, when no study made its matrix."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return Legend.plain(list(names), self.classes_.tolist() if self._n_classes else ())

    def _class_names(self, legend: Legend) -> list[str]:
        """The name of each class that the trees know, which may be fewer than a study's."""
        if not self._n_classes:
            return []
        known = range(self._n_classes) if len(legend.classes) == self._n_classes else self.classes_
        return legend.class_names(known)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def adapt(self, legend: Legend) -> Self:
        self.categorical_features = legend.unordered()
        return super().adapt(legend)

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        for name, values in given.items():
            for value in values:
                self._check({name: value})
        return Search(self._default_grid(given, rows, columns) | dict(given))

    def state(self) -> State:
        return {"classes": self.classes_.astype(np.int64)} if self._n_classes else {}

    def restore(self, state: State) -> Self:
        self._checked()
        if isinstance(self, ClassifierMixin):
            classes = self.classes_ = saved_vector(state, "classes", np.int64)
            expect(len(classes) and classes[0] >= 0 and (classes[1:] > classes[:-1]).all(), "classes")
        return self


# scikit-learn reads an estimator's parameters from the signature of __init__, which dataclasses inherit.
@dataclass(kw_only=True, repr=False, eq=False)
class TreeLearner(TreeFamily):
    criterion: str = ""
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: None = None
    categorical_features: Any = None
    random_state: Any = None
    n_jobs: int | None = None

    _class_weight_presets: ClassVar[tuple[str, ...]] = ("balanced",)
    # Impurities and gains are those of the target divided by this.
    _unit = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow on the rows of ``X``, in which NaN is a missing value."""
        before = dict(vars(self))
        try:
            with parallel.budget(self._checked().n_jobs):
                self._fit(self._read(X, y, sample_weight), before)
        except BaseException:
            # The kernels trust that the trees match the numbers of columns and classes.
            self.__dict__ = before
            raise
        return self

    def _fit(self, rows: Rows, before: Mapping[str, Any]) -> None:
        """``before`` has the attributes that this fit found."""
        raise NotImplementedError

    def _check(self, params: Params) -> None:
        criteria = list(_CRITERIA[isinstance(self, Classifier)])
        choices = _CHOICES | {"criterion": criteria, "class_weight": list(self._class_weight_presets)}
        for name, value in params.items():
            if (value is None and name in _OPTIONAL) or isinstance(value, _TYPES.get(name, ())):
                continue
            if name == "monotonic_cst" or (isinstance(value, str) and (name, value) in _UNSUPPORTED):
                raise VoisinError(
                    msg("{name}={value} is not supported. Leave it out.", name=name, value=repr(value))
                )
            if name in choices and (isinstance(value, str) or name not in _RANGES):
                check_choice(name, value, choices[name])
            elif name in _LEAST_WHOLE and (_is_whole(value) or name not in _RANGES):
                check_number(name, value, least=_LEAST_WHOLE[name], whole=True)
            elif name in _RANGES:
                check_number(name, value, **_RANGES[name])
            elif name in _FLAGS:
                check_flag(name, value)

    def _grower(self, rows: Rows, shuffle: bool) -> Grower:
        """Its rules are for a total weight of 1, and have only the limits that apply while growing."""
        # As in scikit-learn, a limit given as a share is one of all the rows, even those of weight 0.
        (n, columns), rows = rows.X.shape, rows.weighed()

        def in_rows(limit: Any) -> int:
            return min(int(limit), UNLIMITED) if _is_whole(limit) else math.ceil(limit * n)

        self._unit = 1.0 if rows.n_classes else arguments.unit_for_squares(rows.y)
        self._criterion = _CRITERIA[rows.n_classes > 0][self.criterion]
        tried, leaf_rows = tried_columns(self.max_features, columns), in_rows(self.min_samples_leaf)
        rules = Rules(
            criterion=self._criterion,
            n_classes=rows.n_classes,
            n_columns=columns,
            tried_columns=tried,
            shuffle=shuffle or tried < columns,
            max_depth=int(min(self.max_depth or UNLIMITED, (self.max_leaf_nodes or UNLIMITED) - 1)),
            min_split_rows=max(in_rows(self.min_samples_split), 2 * leaf_rows),
            min_leaf_rows=leaf_rows,
            min_leaf_weight=float(self.min_weight_fraction_leaf),
            # A numeric target has three planes, and one more counts rows.
            most_planes=(rows.n_classes or 3) + 1,
            min_gain=float(self.min_impurity_decrease) / self._unit / self._unit,
            target_unit=self._unit,
        )
        return Grower(rows, rules, self._categorical())

    def _keep(self, trees: Iterable[Tree]) -> None:
        hard = getattr(self, "voting", None) == "hard"
        self._predictor = TreePredictor(list(trees), self.n_features_in_, self._n_classes, hard)
        self.n_outputs_ = 1

    def _structure(self, tree: Tree) -> Structure:
        return Structure(tree, self._criterion, self._n_classes, self.n_features_in_)

    def _averages(self, X: Any) -> NDArray[np.float64]:
        """Each row's class shares, or its prediction alone in a column."""
        X = self._queries(X)
        return self._predictor.averages(X, self.n_jobs)

    def _predictions(self, averages: NDArray[np.float64], n_classes: int, proba: bool) -> Predictions:
        """What a sweep reports for one candidate."""
        if not n_classes:
            return Predictions(averages.T)
        return Predictions.likeliest(averages, self.classes_, n_classes, proba)

    def _leaves(self, X: Any) -> NDArray[np.intp]:
        X = self._queries(X)
        return self._predictor.leaves(X, self.n_jobs)

    def _paths(self, X: Any) -> list[sparse.csr_matrix]:
        leaves = self._leaves(X)
        return [self._structure(tree).paths_to(leaves[:, t]) for t, tree in enumerate(self._predictor.trees)]

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the fall in impurity. It favours columns with many values, even of noise."""
        check_is_fitted(self)
        structures = map(self._structure, self._predictor.trees)
        total = np.sum([structure.compute_feature_importances() for structure in structures], 0)
        shares: NDArray[np.float64] = total / (total.sum() or 1)
        return shares

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def coding(self) -> Coding:
        return Coding(categories="codes", fill=False, scale="none", level_means=True)

    def working_bytes(self, rows: int, columns: int, n_classes: int) -> int:
        trees = getattr(self._checked(), "n_estimators", 1)
        return workspace_bytes(rows, n_classes) + trees * rows * _TREE_BYTES_A_ROW

    def complexity(self) -> tuple[float, ...]:
        limits = self.max_leaf_nodes or np.inf, self.max_depth or np.inf
        sizes = self.min_samples_leaf, self.min_samples_split, self.min_weight_fraction_leaf
        return -self.ccp_alpha, *limits, *(-size for size in sizes), -self.min_impurity_decrease

    def contributions(self, X: Floats, sources: NDArray[np.intp], chosen: NDArray[np.intp] | None) -> Parts:
        return shapley_parts(
            self._predictor, X, sources, np.zeros(len(X), np.intp) if chosen is None else chosen
        )

    def state(self) -> State:
        unit = {} if self._unit == 1 else {"unit": self._unit}
        return {"columns": self.n_features_in_, **super().state(), **unit, **flatten(self._predictor.trees)}

    def restore(self, state: State) -> Self:
        self.__dict__.pop("_predictor", None)
        super().restore(state)
        self.n_features_in_ = state["columns"]
        expect(type(self.n_features_in_) is int and 1 <= self.n_features_in_ <= _MOST_COLUMNS, "columns")
        self._criterion = _CRITERIA[self._n_classes > 0][self.criterion]
        self._unit = state.get("unit", 1.0)
        expect(type(self._unit) is float and 0 < self._unit < np.inf, "unit")
        trees = rebuild(state, self.n_features_in_, self._n_classes)
        expect(len(trees) == getattr(self, "n_estimators", 1), "sizes")
        self._keep(trees)
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, TreeLearner):
    criterion: str = "gini"
    class_weight: Any = None

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the greatest share. Of tied classes, the first in sorted order."""
        winners = self._averages(X).argmax(1)
        predicted: NDArray[Any] = self.classes_[winners]
        return predicted

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self._averages(X)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(self._averages(X))


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, TreeLearner):
    criterion: str = "squared_error"

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._averages(X).ravel()


def seed_of(random_state: Any) -> int:
    if not _is_whole(random_state):
        random_state = check_random_state(random_state).randint(2**31)
    return int(random_state) % 2**32


def tried_columns(max_features: Any, columns: int) -> int:
    if max_features is None:
        return columns
    if isinstance(max_features, str):
        return max(1, math.isqrt(columns) if max_features == "sqrt" else columns.bit_length() - 1)
    return min(int(max_features), columns) if _is_whole(max_features) else max(1, int(max_features * columns))


def _class_factors(class_weight: Any, classes: NDArray[Any], y: NDArray[Any], repeats: Any) -> NDArray[Any]:
    if class_weight == "balanced":
        return balancing_factors(np.bincount(y, repeats))
    factors: NDArray[Any] = compute_class_weight(dict(class_weight), classes=classes, y=classes)
    return factors


def _weights(weights: NDArray[np.float64] | None, name: str) -> NDArray[np.float64] | None:
    if weights is None:
        return None
    if not ((weights >= 0).all() and (weights >= 1 / _HEAVIEST).any()):
        raise VoisinError(
            msg("{name} must give no row a negative weight, and some a positive one.", name=name)
        )
    return np.where(_bounded(weights, name, _HEAVIEST) < 1 / _HEAVIEST, 0.0, weights)


def _bounded(values: NDArray[np.float64], name: str, most: float) -> NDArray[np.float64]:
    row = int(np.abs(values).argmax())
    if abs(values[row]) > most:
        problem = msg(
            "{name} is {value:.3g} at position {row}, and the limit is {most:.0e}. Use a larger unit.",
            name=name,
            value=values[row],
            row=row,
            most=most,
        )
        raise VoisinError(problem)
    return values


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
