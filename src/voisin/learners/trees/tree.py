"""One decision tree, for classes or for numbers."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.document.blocks import Document
from voisin.learners.learner import Case, Evidence, Params, Predictions, Sample, State
from voisin.learners.trees import base, saving
from voisin.learners.trees.base import LABELS, Classifier, Regressor, TreeLearner
from voisin.learners.trees.kernels import pruning
from voisin.learners.trees.kernels.predictor import Grove
from voisin.learners.trees.kernels.pruning import Limits
from voisin.learners.trees.kernels.statistics import Statistics
from voisin.learners.trees.kernels.workspace import Rules
from voisin.learners.trees.training import UNLIMITED, Rows, Training, seed_of, tried_columns
from voisin.locale import Language, Message, msg, render

# Under this many cells, finding the rivals takes less time than waking a thread.
_FEWEST_SHARED = 50_000
# No split removes more than all the impurity, so a cp of 1 leaves the root alone.
_CP_STEPS = [1.0, *(float(f"{digit}e-{power}") for power in range(1, 7) for digit in (5, 2, 1))]


def partial_dependence(
    tree: Statistics, grid: NDArray[np.float64], columns: NDArray[np.intp]
) -> NDArray[np.float64]:
    """For each row of ``grid``, the mean prediction when ``columns`` have its values.

    At a split on another column, the row goes both ways, in the shares that the training weight did.
    """
    places = np.full(tree.n_features, -1)
    places[columns] = np.arange(len(columns))
    weights, means = tree.weighted_n_node_samples, np.zeros(len(grid))
    rows, nodes, shares = np.arange(len(grid)), np.zeros(len(grid), np.intp), np.ones(len(grid))
    while len(rows):
        ended = tree.children_left[nodes] < 0
        means += np.bincount(rows[ended], shares[ended] * tree.value[nodes[ended], 0, 0], len(grid))
        rows, nodes, shares = rows[~ended], nodes[~ended], shares[~ended]
        left, place = tree.children_left[nodes], places[tree.feature[nodes]]
        to_left, fixed = weights[left] / weights[nodes], place >= 0
        to_left[fixed] = _go_left(tree, nodes[fixed], grid[rows[fixed], place[fixed]])
        shares = np.r_[shares * to_left, shares * (1 - to_left)]
        rows, nodes, shares = (
            part[shares > 0] for part in (np.r_[rows, rows], np.r_[left, left + 1], shares)
        )
    return means


def _go_left(tree: Statistics, nodes: NDArray[np.intp], values: NDArray[np.float64]) -> NDArray[np.bool_]:
    cuts, with_missing = tree.threshold[nodes], tree.missing_go_to_left[nodes]
    left = np.where(np.isnan(values), with_missing, values <= cuts)
    for i in np.flatnonzero(np.isnan(cuts)):
        left[i] = (values[i] in tree.levels(nodes[i])) != with_missing[i]
    return left


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTree(TreeLearner):
    splitter: str = "best"
    cp: float = 0.0

    title: ClassVar[Message] = msg("decision tree")
    labels: ClassVar[Mapping[str, Message]] = {
        "cp": msg("pruning (cp)"),
        "ccp_alpha": msg("pruning (alpha)"),
        **LABELS,
    }
    swept: ClassVar[frozenset[str]] = frozenset({"max_depth", *Limits._fields})

    def _fit(self, rows: Rows, before: Mapping[str, Any]) -> None:
        training = self._training(rows.weighed()[0], shuffle=False)
        jobs = [
            lambda: [training.grow(*self._start(training), self._limits())],
            lambda: training.rivals(training.use_row_weights()),
        ]
        shared = rows.X.size >= _FEWEST_SHARED
        trees, self._rivals = parallel.run(lambda job: job(), jobs) if shared else [job() for job in jobs]
        self._keep(trees)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Whoever loads a pickled tree may draw it with scikit-learn, and import nothing of voisin's.
        importlib.import_module("voisin.learners.trees.sklearn_interface")
        super().__setstate__(state)

    def _keep(self, trees: Any) -> None:
        super()._keep(trees)
        self.max_features_ = tried_columns(self.max_features, self.n_features_in_)
        self._figures: Statistics | None = None

    def _start(self, training: Training) -> tuple[Rules, int]:
        """The rules and the seed."""
        rules = training.use_row_weights()
        return rules, seed_of(self.random_state) if rules.shuffle else 0

    def _limits(self) -> Limits:
        return Limits(self.max_leaf_nodes, self.ccp_alpha, self.cp)

    @property
    def tree_(self) -> Statistics:
        """The nodes, as arrays."""
        check_is_fitted(self)
        if self._figures is None:
            self._figures = self._statistics(self._grove.trees[0])
        return self._figures

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The leaf of each row."""
        return self._leaves(X).ravel()

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """For each row, a 1 at every node that it passes."""
        return self._paths(X)[0]

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """``ccp_alphas``, at each of which the tree loses a branch, and its leaves' ``impurities`` there."""
        grown = self.with_params({"ccp_alpha": 0.0, "cp": 0.0}).fit(X, y, sample_weight)
        alphas, impurities = pruning.path(grown.tree_)
        return Bunch(ccp_alphas=alphas * grown._unit**2, impurities=impurities * grown._unit**2)

    def export_text(self, max_depth: int = 10, lang: Language = "en") -> str:
        """The tree as an indented outline."""
        from voisin.learners.trees.conditions import Wording

        return "\n".join(render(line, lang) for line in Wording(self, self._legend()).outline(max_depth))

    def _default_grid(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> dict[str, list[Any]]:
        if self.swept & given.keys():
            return {}
        # Setting one row apart removes about 1 / rows of the impurity, so a much smaller cp prunes nothing.
        # A numeric target can be foretold much more finely than that.
        finest = (0.2 if isinstance(self, Classifier) else 0.02) / rows
        return {"cp": [cp for cp in reversed(_CP_STEPS) if cp >= min(finest, 0.01)]}

    def complexity(self) -> tuple[float, ...]:
        return -self.cp, *super().complexity()

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: NDArray[np.float64], proba: bool
    ) -> Predictions:
        learners = [self.with_params(params)._checked() for params in candidates]
        grower = learners[0].with_params({})
        if tried_columns(grower.max_features, train.X.shape[1]) < train.X.shape[1]:
            # Columns are drawn by node number, and a limit on depth changes the numbers.
            return super().sweep_split(candidates, train, queries, proba)
        depths = [learner.max_depth or UNLIMITED for learner in learners]
        grower.max_depth, grower.max_leaf_nodes = max(depths), None
        training = grower._training(grower._read(train.X, train.y, None).weighed()[0], shuffle=False)
        full = training.grow_prunable(*grower._start(training))
        grower._keep([full.tree])
        queries, parts = base.queries(grower, queries), []
        for learner, depth in zip(learners, depths, strict=True):
            shallow = grower.tree_.depths < depth if depth < max(depths) else None
            grove = Grove([full.cut(learner._limits(), shallow)], queries.shape[1], grower._n_classes)
            parts.append(grower._predictions(grove.averages(queries, grower._taken), train.n_classes, proba))
        return Predictions.join(parts, axis=0)

    def describe(self, evidence: Evidence | None = None) -> Document:
        from voisin.learners.trees.report import describe_tree

        return describe_tree(self, evidence or Evidence(self._legend()))

    def explain(self, case: Case) -> Document:
        from voisin.learners.trees.explanation import explain_tree

        return explain_tree(self, [self._statistics(stump) for stump in self._rivals], case)

    def state(self) -> State:
        return super().state() | {
            f"rival_{name}": part for name, part in saving.flatten(self._rivals).items()
        }

    def restore(self, state: State) -> Self:
        super().restore(state)
        rivals = {name: state[f"rival_{name}"] for name in saving.flatten([])}
        self._rivals = saving.rebuild(rivals, self.n_features_in_, self._n_classes)
        saving.require(all(len(stump.nodes) == 3 for stump in self._rivals), "rival_sizes")
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeClassifier(Classifier, DecisionTree):
    """A classification tree with exact splits, missing values and categories.

    Beside scikit-learn's parameters, ``categorical_features`` lists the columns whose numbers stand for
    levels, and ``cp`` prunes as ``ccp_alpha`` does, in shares of the root's impurity.
    """


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeRegressor(Regressor, DecisionTree):
    """A regression tree with exact splits. Its other parameters are those of ``DecisionTreeClassifier``."""

    def _compute_partial_dependence_recursion(self, grid: Any, columns: Any) -> NDArray[np.float64]:
        """What scikit-learn's ``partial_dependence`` asks of a regression tree."""
        return partial_dependence(self.tree_, np.asarray(grid, np.float64), np.asarray(columns))
