"""One decision tree, for classes or for numbers."""

from __future__ import annotations

import heapq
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
from voisin.document.charts import Chart
from voisin.document.display import written_by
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
from voisin.learners.trees.conditions import Wording
from voisin.learners.trees.kernels.grower import PENALTY_SLACK, Grower, Limits
from voisin.learners.trees.kernels.predictor import TreePredictor
from voisin.learners.trees.kernels.ranks import Rows
from voisin.learners.trees.kernels.structure import Structure, flatten, rebuild
from voisin.learners.trees.kernels.workspace import Rules
from voisin.locale import Language, Message, msg, render
from voisin.recipe.legend import Legend
from voisin.recipe.state import expect

# Under this many cells, finding the rivals takes less time than waking a thread.
_FEWEST_SHARED = 50_000
# No split removes more than all the impurity, so a cp of 1 leaves the root alone.
_CP_STEPS = [1.0, *(float(f"{digit}e-{power}") for power in range(1, 7) for digit in (5, 2, 1))]
# The smallest cp tried, times the rows. Setting one row apart removes about 1 / rows of the impurity, so a
# much smaller cp prunes nothing. A numeric target can be foretold much more finely than that.
_FINEST_FOR_CLASSES, _FINEST_FOR_NUMBERS = 0.2, 0.02
# rpart's default, which even the grid of a tiny table reaches.
_ALWAYS_TRIED = 0.01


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
        grower = self._grower(rows, shuffle=False)
        jobs = [
            lambda: [grower.grow(*self._start(grower), self._limits())],
            lambda: grower.rivals(grower.use_row_weights()),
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
        self._structure_read: Structure | None = None
        # For a member of a forest, the forest's names of the columns and the classes.
        self._inherited: Legend | None = None

    def _legend(self) -> Legend:
        return vars(self).get("_inherited") or super()._legend()

    def _start(self, grower: Grower) -> tuple[Rules, int]:
        """The rules and the seed."""
        rules = grower.use_row_weights()
        return rules, seed_of(self.random_state) if rules.shuffle else 0

    def _limits(self) -> Limits:
        return Limits(self.max_leaf_nodes, self.ccp_alpha, self.cp)

    @property
    def tree_(self) -> Structure:
        """The nodes, as arrays."""
        check_is_fitted(self)
        if self._structure_read is None:
            self._structure_read = self._structure(self._predictor.trees[0])
        return self._structure_read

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
        alphas, impurities = _pruning_path(grown.tree_)
        return Bunch(ccp_alphas=alphas * grown._unit**2, impurities=impurities * grown._unit**2)

    def export_text(self, max_depth: int = 10, lang: Language | None = None) -> str:
        """The tree as an indented outline."""
        words = Wording(self, self._legend(), self.tree_)
        return "\n".join(render(line, lang) for line in words.outline(max_depth))

    def _default_grid(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> dict[str, list[Any]]:
        if self.swept & given.keys():
            return {}
        finest = (_FINEST_FOR_CLASSES if isinstance(self, Classifier) else _FINEST_FOR_NUMBERS) / rows
        return {"cp": [cp for cp in reversed(_CP_STEPS) if cp >= min(finest, _ALWAYS_TRIED)]}

    def complexity(self) -> tuple[float, ...]:
        return -self.cp, *super().complexity()

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: NDArray[np.float64], proba: bool
    ) -> Predictions:
        learners = [self.with_params(params)._checked() for params in candidates]
        deepest = learners[0].with_params({})
        depths = [learner.max_depth or UNLIMITED for learner in learners]
        deepest.max_depth, deepest.max_leaf_nodes = max(depths), None
        grower = deepest._grower(deepest._read(train.X, train.y, None), shuffle=False)
        full = grower.grow_prunable(*deepest._start(grower))
        deepest._keep([full.tree])
        queries, parts = deepest._queries(queries), []
        for learner, depth in zip(learners, depths, strict=True):
            shallow = deepest.tree_.depths < depth if depth < max(depths) else None
            predictor = TreePredictor(
                [full.cut(learner._limits(), shallow)], queries.shape[1], deepest._n_classes
            )
            parts.append(deepest._predictions(predictor.averages(queries), train.n_classes, proba))
        return Predictions.join(parts, axis=0)

    def draw(self, legend: Legend | None = None) -> Chart:
        """The top of the tree, for a notebook or a report. For a Model's tree, pass ``model.legend``."""
        chart: Chart = self._draw(legend)
        return chart

    _draw = written_by("voisin.learners.trees.report:draw_tree")
    describe = written_by("voisin.learners.trees.report:describe_tree")
    explain = written_by("voisin.learners.trees.report:explain_tree")

    def state(self) -> State:
        return super().state() | {f"rival_{name}": part for name, part in flatten(self._rivals).items()}

    def restore(self, state: State) -> Self:
        super().restore(state)
        rivals = {name: state[f"rival_{name}"] for name in flatten([])}
        self._rivals = rebuild(rivals, self.n_features_in_, self._n_classes)
        expect(all(len(stump.nodes) == 3 for stump in self._rivals), "rival_sizes")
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
        return _partial_dependence(self.tree_, np.asarray(grid, np.float64), np.asarray(columns))


def _pruning_path(structure: Structure) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The penalties at which the tree loses a branch, from 0, and its leaves' impurity from each one on.

    A branch falls when the penalty reaches its mean gain per split, taking with it every branch below
    that would have stood longer. Each node passes up a heap of the branches that fall before it.
    """
    weights = structure.weighted_n_node_samples
    left, gains = structure.children_left.tolist(), (structure.gain * weights / weights[0]).tolist()
    heaps: dict[int, list[Any]] = {}
    for node in reversed(range(len(left))):
        if left[node] < 0:
            continue
        smaller, heap = sorted((heaps.pop(left[node], []), heaps.pop(left[node] + 1, [])), key=len)
        for branch in smaller:
            heapq.heappush(heap, branch)
        gain, splits = gains[node], 1
        while heap and -heap[0][0] * PENALTY_SLACK >= gain / splits:
            _, more_gain, more_splits = heapq.heappop(heap)
            gain, splits = gain + more_gain, splits + more_splits
        heapq.heappush(heap, (-gain / splits, gain, splits))
        heaps[node] = heap
    branches = np.array([(0, 0, 0), *sorted(heaps.get(0, []), reverse=True)], float)
    grown = (structure.impurity * weights)[structure.children_left < 0].sum() / weights[0]
    return np.abs(branches[:, 0]), grown + branches[:, 1].cumsum()


def _partial_dependence(
    tree: Structure, grid: NDArray[np.float64], columns: NDArray[np.intp]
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


def _go_left(tree: Structure, nodes: NDArray[np.intp], values: NDArray[np.float64]) -> NDArray[np.bool_]:
    cuts, with_missing = tree.threshold[nodes], tree.missing_go_to_left[nodes]
    left = np.where(np.isnan(values), with_missing, values <= cuts)
    for i in np.flatnonzero(np.isnan(cuts)):
        left[i] = (values[i] in tree.levels(nodes[i])) != with_missing[i]
    return left
