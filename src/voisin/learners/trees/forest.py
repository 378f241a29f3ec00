"""Random forests, for classes or for numbers.

A tree depends only on the rows, the seed and its number, so it is the same wherever it grows.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError
from voisin.learners.arguments import balancing_factors, check_number, root_mean_square
from voisin.learners.decision import decide
from voisin.learners.learner import Params, Predictions, Sample, State
from voisin.learners.trees.base import (
    LABELS,
    UNLIMITED,
    Classifier,
    Regressor,
    TreeLearner,
    seed_of,
    tried_columns,
)
from voisin.learners.trees.kernels.grower import Grower, Limits
from voisin.learners.trees.kernels.predictor import Tree
from voisin.learners.trees.kernels.ranks import Bootstrap, Rows
from voisin.learners.trees.kernels.workspace import Rules, workspace_bytes
from voisin.locale import Message, msg, plural
from voisin.notices import VoisinWarning
from voisin.recipe.legend import Legend

# Trees with fewer rows times tried columns are grown so fast that threads would only queue for the GIL.
_FEWEST_SHARED = 600

# From this many rows, the default grid has two candidates instead of four, to bound a study's time.
_MANY_ROWS = 30_000
_OUT_OF_BAG = ("oob_score_", "oob_errors_", "oob_left_out_", "oob_decision_function_", "oob_prediction_")


class OutOfBag(NamedTuple):
    # Each row's class shares or prediction. NaN for a row that every tree drew.
    averages: NDArray[np.float64]
    # With the first 1, 2, 3... trees: the share of errors, or the RMSE, over the rows
    # that have a prediction by then.
    errors: NDArray[np.float64]

    @property
    def predicted(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.averages[:, 0])


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForest(TreeLearner):
    calibrate = True

    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: Any = False
    warm_start: bool = False
    verbose: int = 0

    title: ClassVar[Message] = msg("random forest")
    labels: ClassVar[Mapping[str, Message]] = {
        "n_estimators": msg("number of trees"),
        "max_features": msg("columns tried at a node"),
        **LABELS,
    }
    swept: ClassVar[frozenset[str]] = frozenset({"n_estimators"})
    _class_weight_presets: ClassVar[tuple[str, ...]] = ("balanced", "balanced_subsample")

    def _checked(self) -> Self:
        super()._checked()
        for name, unused in (("oob_score", not self.oob_score), ("max_samples", self.max_samples is None)):
            if not (unused or self.bootstrap):
                raise VoisinError(
                    msg("{name} needs a bootstrap. Leave it out, or set bootstrap=True.", name=name)
                )
        return self

    def _fit(self, rows: Rows, before: Mapping[str, Any]) -> None:
        trees = self._earlier_trees(before)
        if not trees:
            self._seed = seed_of(self.random_state)
        grower, self._weighed, self._n_rows = self._grower(rows, shuffle=True), rows.kept(), len(rows.y)
        self._bootstrap = (
            Bootstrap(grower.rows, grower.ranked.hashes, self.max_samples) if self.bootstrap else None
        )
        balancing = getattr(self, "class_weight", None) == "balanced_subsample"
        limits = Limits(self.max_leaf_nodes, self.ccp_alpha)
        forest_grower = ForestGrower(
            grower, self._bootstrap, self._seed, balancing, limits, bool(self.verbose)
        )
        self._keep(trees + forest_grower.grow(range(len(trees), self.n_estimators)))
        if self.oob_score:
            self._score_out_of_bag(rows)

    def _earlier_trees(self, before: Mapping[str, Any]) -> list[Tree]:
        if not self.warm_start or "_predictor" not in before:
            return []
        same_classes = np.array_equal(before.get("classes_", ()), getattr(self, "classes_", ()))
        if before["n_features_in_"] != self.n_features_in_ or not same_classes:
            raise VoisinError(msg("warm_start needs the columns and classes of the first fit. Turn it off."))
        check_number("n_estimators", self.n_estimators, least=len(self._predictor), whole=True)
        if self.n_estimators == len(self._predictor):
            same = msg("warm_start keeps the trees already grown, so this fit adds none. Raise n_estimators.")
            warnings.warn(str(same), VoisinWarning, stacklevel=4)
        return list(self._predictor.trees)

    def _keep(self, trees: Any) -> None:
        super()._keep(trees)
        self._members: tuple[Any, ...] = ()
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)

    def _counts(self) -> Iterator[NDArray[np.float64]]:
        """For each tree, the number of times that it drew each training row."""
        for number in range(len(self._predictor)):
            counts = np.zeros(self._n_rows)
            counts[self._weighed] = (
                self._bootstrap.counts(tree_seed(self._seed, number)) if self._bootstrap else 1
            )
            yield counts

    def _out_of_bag(self, X: NDArray[np.float64], y: NDArray[Any], legend: Legend) -> OutOfBag:
        """Predict each training row by the trees that did not draw it."""
        totals, voters = np.zeros((len(X), self._predictor.width)), np.zeros(len(X))
        X, errors = np.ascontiguousarray(X, np.float64), np.full(len(self._predictor), np.nan)
        for tree, counts in enumerate(self._counts()):
            unseen = counts == 0
            self._predictor.add(X, totals, slice(tree, tree + 1), unseen)
            voters += unseen
            known, averages = voters > 0, totals / np.maximum(voters, 1)[:, np.newaxis]
            if known.any() and self._n_classes:
                errors[tree] = np.mean((decide(averages, legend) != y)[known])
            elif known.any():
                errors[tree] = root_mean_square((averages[:, 0] - y)[known])
        return OutOfBag(totals / np.where(voters > 0, voters, np.nan)[:, None], errors)

    def _score_out_of_bag(self, rows: Rows) -> None:
        from sklearn.metrics import accuracy_score, r2_score

        result = self._out_of_bag(rows.X, rows.y, self._legend())
        known = result.predicted
        self.oob_errors_ = result.errors if rows.n_classes else result.errors**2
        self.oob_left_out_ = int(np.count_nonzero(~known))
        if rows.n_classes:
            self.oob_decision_function_, score = result.averages, accuracy_score
            truth = self.classes_[rows.y[known]]
            predicted = self.classes_[result.averages[known].argmax(axis=1)]
        else:
            self.oob_prediction_, score = result.averages.ravel(), r2_score
            truth, predicted = rows.y[known], self.oob_prediction_[known]
            if not callable(self.oob_score):
                truth, predicted = truth / self._unit, predicted / self._unit
        score = self.oob_score if callable(self.oob_score) else score
        self.oob_score_ = float(score(truth, predicted)) if known.any() else np.nan
        if self.oob_left_out_:
            warnings.warn(str(never_out_of_bag(self.oob_left_out_)), VoisinWarning, stacklevel=4)

    @property
    def estimator_(self) -> Any:
        """An unfitted tree with the parameters of those in the forest."""
        from voisin.learners.trees.sklearn_interface import DecisionTreeClassifier, DecisionTreeRegressor

        check_is_fitted(self)
        kind: Any = DecisionTreeClassifier if self._n_classes else DecisionTreeRegressor
        shared = set(kind.parameter_names()).intersection(self.parameter_names()) - {"class_weight"}
        return kind(**{name: getattr(self, name) for name in shared})

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The trees, as fitted estimators. As in scikit-learn, they predict a class by its position.

        A tuple, since adding to a list would change no prediction.
        """
        if not vars(self).get("_members"):
            template, names = self.estimator_, self._legend()
            self._members = tuple(
                self._member(template.with_params({}), tree, names) for tree in self._predictor.trees
            )
        return self._members

    def _member(self, member: Any, tree: Tree, names: Legend) -> Any:
        member.n_features_in_, member._rivals = self.n_features_in_, []
        member._criterion, member._unit = self._criterion, self._unit
        if self._n_classes:
            member.classes_ = np.arange(self._n_classes)
        member._keep([tree])
        member._inherited = names
        return member

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, with repeats."""
        check_is_fitted(self)
        if not self._n_rows:
            raise AttributeError(str(msg("A model file does not say which rows each tree drew.")))
        rows = np.arange(self._n_rows, dtype=np.int32)
        return [np.repeat(rows, counts.astype(np.intp)) for counts in self._counts()]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The leaf of each row in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, NDArray[np.intp]]:
        """For each row, a 1 at every node that it passes, and where each tree's nodes start."""
        paths = self._paths(X)
        return sparse.hstack(paths).tocsr(), np.cumsum([0, *(path.shape[1] for path in paths)])

    def _default_grid(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> dict[str, list[Any]]:
        # More trees never hurt, so their number is not tuned. Each candidate costs a forest a fold.
        root, third = tried_columns("sqrt", columns), max(columns // 3, 1)
        counts = (
            {root, min(2 * root, columns)} if isinstance(self, Classifier) else {third, max(2 * third, root)}
        )
        return {
            "max_features": [max(counts)] if rows >= _MANY_ROWS else sorted(counts),
            "min_samples_leaf": [1, 5],
        }

    def complexity(self) -> tuple[float, ...]:
        tried = tried_columns(self.max_features, UNLIMITED)
        return *super().complexity(), tried, self.n_estimators

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: NDArray[np.float64], proba: bool
    ) -> Predictions:
        sizes = [self.with_params(params)._checked().n_estimators for params in candidates]
        forest = self.with_params({**candidates[0], "n_estimators": max(sizes), "oob_score": False})
        queries = forest.fit(train.X, train.y)._queries(queries)
        totals, done, parts = np.zeros((len(queries), forest._predictor.width)), 0, {}
        for size in sorted(set(sizes)):
            forest._predictor.add(queries, totals, slice(done, size))
            parts[size], done = forest._predictions(totals / size, train.n_classes, proba), size
        return Predictions.join([parts[size] for size in sizes], axis=0)

    describe = written_by("voisin.learners.trees.report:describe_forest")
    explain = written_by("voisin.learners.trees.report:explain_forest")

    def restore(self, state: State) -> Self:
        self._bootstrap, self._n_rows = None, 0
        self._seed = seed_of(self._checked().random_state)
        return super().restore(state)


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestClassifier(Classifier, RandomForest):
    """A forest of classification trees with exact splits, missing values and categories.

    Beside scikit-learn's parameters, ``categorical_features`` lists the columns whose numbers stand for
    levels, and ``voting`` is "soft" to average the trees' class shares, or "hard" to give each one vote.
    """

    max_features: int | float | str | None = "sqrt"
    voting: str = "soft"


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestRegressor(Regressor, RandomForest):
    """A forest of regression trees with exact splits, missing values and categories."""

    max_features: int | float | str | None = 1.0


@dataclass(frozen=True)
class ForestGrower:
    """Grows the trees of given numbers, on threads or on a cluster's workers."""

    grower: Grower
    bootstrap: Bootstrap | None
    seed: int
    # Whether each tree evens out the classes that it drew.
    balancing: bool
    limits: Limits
    verbose: bool

    def grow(self, numbers: range) -> list[Tree]:
        parts = parallel.spread(
            lambda span: self._grow_here(numbers[slice(*span)]), parallel.portions(len(numbers))
        )
        return [tree for part in parts for tree in part]

    def _grow_here(self, numbers: range) -> list[Tree]:
        grower, bootstrap = self.grower, self.bootstrap
        rules = grower.use_row_weights() if bootstrap is None else grower.rules(float(bootstrap.draws))
        rows = len(grower.rows.y)
        # Each thread that ever helps a forest has a workspace in it, and other forests grow meanwhile.
        tallies = workspace_bytes(0, rules.n_classes) * parallel.abreast()
        most = parallel.tasks_that_fit(parallel.threads(), workspace_bytes(rows, 0), tallies)
        with parallel.budget(1 if rows * rules.tried_columns < _FEWEST_SHARED else None):
            return parallel.run(lambda number: self._grow_one(rules, number), numbers, most)

    def _grow_one(self, rules: Rules, number: int) -> Tree:
        rows, weights, seed = self.grower.rows, self.grower.weights, tree_seed(self.seed, number)
        if self.bootstrap is None:
            self.grower.use_row_weights()
        else:
            self.bootstrap.counts(seed, weights)
        if self.balancing:
            # The total stays as it was, and so do the rules.
            weights *= balancing_factors(np.bincount(rows.y, weights))[rows.y]
        tree = self.grower.grow(rules, seed, self.limits)
        if self.verbose:
            print(msg("Tree {n} is grown.", n=number + 1), file=sys.stderr)
        return tree


def tree_seed(seed: int, number: int) -> int:
    return (seed << 31) + number


def never_out_of_bag(count: int) -> Message:
    return plural(
        "{n} row was drawn by every tree, and has no out-of-bag prediction. Grow more trees.",
        "{n} rows were drawn by every tree, and have no out-of-bag prediction. Grow more trees.",
        count,
    )
