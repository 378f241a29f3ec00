"""Random forests, for classes or for numbers."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from voisin.document.blocks import Document
from voisin.errors import VoisinError
from voisin.learner import Case, Evidence, Params, Predictions, Sample, State
from voisin.legend import Legend
from voisin.locale import Message, msg
from voisin.notices import VoisinWarning
from voisin.parameters import check_number
from voisin.trees import inputs, settings
from voisin.trees.base import LABELS, Classifier, Regressor, TreeLearner
from voisin.trees.bootstrap import Bootstrap
from voisin.trees.out_of_bag import OutOfBag, never_out_of_bag, out_of_bag
from voisin.trees.planting import Planter, tree_seed
from voisin.trees.pruning import Limits
from voisin.trees.structure import Tree
from voisin.trees.training import Rows
from voisin.trees.walker import VOTES

# From this many rows, the default grid has two candidates instead of four.
_LARGE = 30_000
_OUT_OF_BAG = ("oob_score_", "oob_errors_", "oob_left_out_", "oob_decision_function_", "oob_prediction_")


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForest(TreeLearner):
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

    def _fit(self, rows: Rows, before: Mapping[str, Any]) -> None:
        for name, unused in (("oob_score", not self.oob_score), ("max_samples", self.max_samples is None)):
            if not (unused or self.bootstrap):
                raise VoisinError(
                    msg("{name} needs a bootstrap. Leave it out, or set bootstrap=True.", name=name)
                )
        trees = self._earlier_trees(before)
        if not trees:
            self._seed = settings.seed_of(self.random_state)
        weighed, self._weighed = rows.weighed()
        training, self._n_rows = self._training(weighed, shuffle=True), len(rows.y)
        self._bootstrap = (
            Bootstrap(weighed, training.ranking.hashes, self.max_samples) if self.bootstrap else None
        )
        balancing = getattr(self, "class_weight", None) == "balanced_subsample"
        limits = Limits(self.max_leaf_nodes, self.ccp_alpha)
        planter = Planter(training, self._bootstrap, self._seed, balancing, limits, bool(self.verbose))
        self._keep(trees + planter.plant(range(len(trees), self.n_estimators)))
        if self.oob_score:
            self._score_out_of_bag(rows)

    def _earlier_trees(self, before: Mapping[str, Any]) -> list[Tree]:
        if not self.warm_start or "_grove" not in before:
            return []
        same_classes = np.array_equal(before.get("classes_", ()), getattr(self, "classes_", ()))
        if before["n_features_in_"] != self.n_features_in_ or not same_classes:
            raise VoisinError(msg("warm_start needs the columns and classes of the first fit. Turn it off."))
        check_number("n_estimators", self.n_estimators, least=len(self._grove), whole=True)
        if self.n_estimators == len(self._grove):
            same = msg("warm_start keeps the trees already grown, so this fit adds none. Raise n_estimators.")
            warnings.warn(str(same), VoisinWarning, stacklevel=4)
        return list(self._grove.trees)

    def _keep(self, trees: Any) -> None:
        super()._keep(trees)
        if getattr(self, "voting", None) == "hard":
            self._taken = VOTES
        self._members: tuple[Any, ...] = ()
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)

    def _counts(self) -> Iterator[NDArray[np.float64]]:
        """For each tree, the number of times that it drew each training row."""
        for number in range(len(self._grove)):
            counts = np.zeros(self._n_rows)
            counts[self._weighed] = (
                self._bootstrap.counts(tree_seed(self._seed, number)) if self._bootstrap else 1
            )
            yield counts

    def _out_of_bag(self, X: NDArray[np.float64], y: NDArray[Any], legend: Legend) -> OutOfBag:
        unseen = (counts == 0 for counts in self._counts())
        return out_of_bag(self._grove, self._taken, X, y, unseen, legend)

    def _score_out_of_bag(self, rows: Rows) -> None:
        from sklearn.metrics import accuracy_score, r2_score

        result = self._out_of_bag(rows.X, rows.y, self._legend())
        known = result.predicted
        self.oob_errors_ = result.errors if rows.n_classes else result.errors**2
        self.oob_left_out_ = int(np.count_nonzero(~known))
        if rows.n_classes:
            self.oob_decision_function_, score = result.averages, accuracy_score
            truth, predicted = (
                self.classes_[rows.y[known]],
                self.classes_[result.averages[known].argmax(axis=1)],
            )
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
        from voisin.trees.recognised import DecisionTreeClassifier, DecisionTreeRegressor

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
            template = self.estimator_
            self._members = tuple(self._member(template.with_params({}), tree) for tree in self._grove.trees)
        return self._members

    def _member(self, member: Any, tree: Tree) -> Any:
        member.n_features_in_, member._rivals = self.n_features_in_, []
        member._criterion, member._n_classes, member._unit = self._criterion, self._n_classes, self._unit
        if self._n_classes:
            member.classes_ = np.arange(self._n_classes)
        member._keep([tree])
        return member

    @property
    def estimators_samples_(self) -> list[NDArray[np.intp]]:
        """The rows that each tree drew, with repeats."""
        check_is_fitted(self)
        if not self._n_rows:
            raise AttributeError(str(msg("A model file does not say which rows each tree drew.")))
        return [np.repeat(np.arange(len(counts)), counts.astype(np.intp)) for counts in self._counts()]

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
        root, third = settings.tried_columns("sqrt", columns), max(columns // 3, 1)
        counts = (
            {root, min(2 * root, columns)} if isinstance(self, Classifier) else {third, max(2 * third, root)}
        )
        return {
            "max_features": [max(counts)] if rows >= _LARGE else sorted(counts),
            "min_samples_leaf": [1, 5],
        }

    def complexity(self) -> tuple[float, ...]:
        tried = settings.tried_columns(self.max_features, settings.UNLIMITED)
        return *super().complexity(), tried, self.n_estimators

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: NDArray[np.float64], shares: bool
    ) -> Predictions:
        sizes = [self.with_params(params)._checked().n_estimators for params in candidates]
        forest = self.with_params({**candidates[0], "n_estimators": max(sizes), "oob_score": False})
        queries = inputs.queries(forest.fit(train.X, train.y), queries)
        totals, done, parts = np.zeros((len(queries), forest._grove.width)), 0, {}
        for size in sorted(set(sizes)):
            forest._grove.add(queries, forest._taken, totals, slice(done, size))
            parts[size], done = forest._predictions(totals / size, train.n_classes, shares), size
        return Predictions.join([parts[size] for size in sizes], axis=0)

    def describe(self, evidence: Evidence | None = None) -> Document:
        from voisin.trees.describing import describe_forest

        return describe_forest(self, evidence or Evidence(self._legend()))

    def explain(self, case: Case) -> Document:
        from voisin.trees.explaining import explain_forest

        return explain_forest(self, case)

    def restore(self, state: State) -> Self:
        self._bootstrap, self._n_rows = None, 0
        self._seed = settings.seed_of(self._checked().random_state)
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
