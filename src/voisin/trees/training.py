"""Rows made ready once, on which any number of trees grow, on any number of threads."""

from __future__ import annotations

import functools
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.kernels.byte_order import native
from voisin.trees.grower import grow
from voisin.trees.pruning import Limits, Prunable
from voisin.trees.ranks import Ranking
from voisin.trees.structure import NODE, Tree
from voisin.trees.workspace import PLANE, RIVALS, Rules, Work, allocate

_FIRST_POOL = 2**13
_FROM_FIRST_COLUMN = np.zeros(1, np.int64)


class Rows(NamedTuple):
    # Float64 or float32, in any order.
    X: NDArray[Any]
    # Class numbers, or numbers.
    y: NDArray[Any]
    # 0 for a numeric target.
    n_classes: int
    # The row weights alone, and times the class weights. None stands for ones.
    repeats: NDArray[np.float64] | None
    weights: NDArray[np.float64] | None

    def weighed(self) -> tuple[Rows, NDArray[np.intp] | slice]:
        """The rows of positive weight, which alone take part in a fit, and where they are among these."""
        if self.weights is None or self.weights.all():
            return self, slice(None)
        kept = np.flatnonzero(self.weights)
        repeats = None if self.repeats is None else self.repeats[kept]
        return Rows(self.X[kept], self.y[kept], self.n_classes, repeats, self.weights[kept]), kept


class Training:
    def __init__(self, rows: Rows, rules: Rules, categorical: NDArray[np.bool_]) -> None:
        # A cluster's worker may be sent rows in another byte order.
        rows = native(rows)
        self.rows, self._rules, self._categorical = rows, rules, categorical
        self.ranking = Ranking(rows.X, categorical)
        self._n_levels = max(self.ranking.ranks.missing[categorical].tolist(), default=0) + 1
        self._y = (
            np.multiply(rows.y, PLANE, dtype=np.int64) if rows.n_classes else rows.y.copy().view(np.int64)
        )
        self._threads = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine ranks the rows again, and has its own threads.
        return Training, (self.rows, self._rules, self._categorical)

    @property
    def weights(self) -> NDArray[np.float64]:
        """The weight of each row in this thread's next tree, for the caller to fill."""
        weights: NDArray[np.float64] = self._work().weight
        return weights

    def use_row_weights(self) -> Rules:
        """Give this thread's next tree every row, and return its rules."""
        weights = self.rows.weights
        self.weights[:] = 1.0 if weights is None else weights
        return self.rules(len(self._y) if weights is None else float(weights.sum()))

    def rules(self, total_weight: float) -> Rules:
        rules = self._rules
        if not (rules.min_leaf_weight or rules.min_gain):
            return rules
        return rules._replace(
            min_leaf_weight=rules.min_leaf_weight * total_weight, min_gain=rules.min_gain * total_weight
        )

    def grow(self, rules: Rules, seed: int, limits: Limits) -> Tree:
        if any(limits):
            return self.grow_prunable(rules, seed).cut(limits)
        return self._run(rules, seed)[0].copy()

    def grow_prunable(self, rules: Rules, seed: int) -> Prunable:
        """It lies in this thread's memory, until the next tree is grown."""
        tree, loss = self._run(rules._replace(prunable=True), seed)
        work = self._work()
        leaves = Tree(work.replaced.view(NODE), work.replaced_mass, tree.pool)
        return Prunable(tree, leaves, loss, max(rules.n_classes, 1), rules.target_unit)

    def rivals(self, rules: Rules) -> list[Tree]:
        """The best split of the root on each of the best columns, as trees, from best to worst."""
        columns = np.arange(rules.n_columns)
        stump = functools.partial(rules._replace, shuffle=False, max_depth=1, min_gain=0.0)
        if rules.n_columns > RIVALS:
            gains = self._work().surveyed_gain
            gains[:] = -np.inf
            self._run(stump(tried_columns=rules.n_columns, surveying=True), 0)
            columns = np.sort(np.argsort(-gains, kind="stable")[:RIVALS])
        nodes, mass, pool = self._run(stump(n_columns=1), 0, columns)[0].copy()
        roots = [node for node, test in enumerate(nodes["test"].tolist()) if test >= 0]
        # Rounded, so that tied columns stay in order.
        roots.sort(key=lambda root: -float(f"{mass.item(root):.9e}"))
        return [Tree(nodes[root : root + 3], mass[root : root + 3], pool) for root in roots]

    def _run(self, rules: Rules, seed: int, firsts: Any = _FROM_FIRST_COLUMN) -> tuple[Tree, float]:
        while True:
            work = self._work()
            n_nodes, pooled, loss = grow(work, rules, self.ranking.ranks, seed, firsts)
            if n_nodes:
                nodes = work.nodes[: 2 * n_nodes].view(NODE)
                return Tree(nodes, work.mass[:n_nodes], work.pool[:pooled]), loss
            self._threads.work = work._replace(pool=np.empty(8 * len(work.pool)))

    def _work(self) -> Work:
        if not hasattr(self._threads, "work"):
            pool_size = _FIRST_POOL + len(self._y) * min(max(self._rules.n_classes, 2), 16)
            self._threads.work = allocate(self._y, self._rules, self._n_levels, pool_size)
        work: Work = self._threads.work
        return work
