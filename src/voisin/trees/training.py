"""Rows made ready once, on which any number of trees grow, on any number of threads."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.trees.grower import grow
from voisin.trees.ranks import Ranks, rank
from voisin.trees.structure import FLAG_BITS, NODE, Tree
from voisin.trees.workspace import PLANE, Rules, Work, allocate

_FIRST_POOL = 2**16


class Rows(NamedTuple):
    X: NDArray[np.float64]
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
        self.rows = rows
        self.ranks, self.hashes = rank(rows.X, categorical)
        self._n_levels = int(self.ranks.missing[categorical].max(initial=0)) + 1
        self._rules = rules._replace(most_pooled=max(rules.n_classes, self._n_levels + 1))
        self._y = rows.y.astype(np.int64) * PLANE if rows.n_classes else rows.y.copy().view(np.int64)
        self._threads = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine ranks the rows again, and has its own threads.
        return Training, (self.rows, self._rules, self.ranks.categorical.astype(bool))

    @property
    def weights(self) -> NDArray[np.float64]:
        """The weight of each row in this thread's next tree, for the caller to fill."""
        weights: NDArray[np.float64] = self._work().weight
        return weights

    def use_row_weights(self) -> Rules:
        """Give this thread's next tree every row, and return its rules."""
        self.weights[:] = 1.0 if self.rows.weights is None else self.rows.weights
        return self.rules(float(self.weights.sum()))

    def rules(self, total_weight: float) -> Rules:
        rules = self._rules
        return rules._replace(
            min_leaf_weight=rules.min_leaf_weight * total_weight, min_gain=rules.min_gain * total_weight
        )

    def grow(self, rules: Rules, seed: int, ranks: Ranks | None = None) -> Tree:
        while True:
            work = self._work()
            n_nodes, pooled = grow(work, rules, ranks or self.ranks, seed)
            if n_nodes:
                nodes = work.nodes[: 2 * n_nodes].copy().view(NODE)
                return Tree(nodes, work.mass[:n_nodes].copy(), work.pool[:pooled].copy())
            self._threads.work = work._replace(pool=np.empty(8 * len(work.pool)))

    def best_stumps(self, rules: Rules, most: int) -> list[Tree]:
        """The best split of the root on each of the best columns, as trees, from best to worst."""
        rules = rules._replace(shuffle=False, tried_columns=rules.n_columns, max_depth=1, min_gain=0.0)
        gains = self._work().surveyed_gain
        if rules.n_columns > most:
            gains[:] = -np.inf
            self.grow(rules._replace(surveying=True), 0)
        stumps = []
        for column in np.sort(np.argsort(-gains, kind="stable")[:most]):
            stump = self.grow(rules._replace(n_columns=1), 0, self.ranks.from_column(column))
            if len(stump.nodes) > 1:
                stump.nodes["test"][0] += column << FLAG_BITS
                stumps.append(stump)
        # Rounded, so that tied columns stay in order.
        return sorted(stumps, key=lambda stump: -float(f"{stump.mass[0]:.9e}"))

    def _work(self) -> Work:
        if not hasattr(self._threads, "work"):
            pool_size = _FIRST_POOL + self._rules.most_pooled + 2 * len(self._y)
            self._threads.work = allocate(self._y, self._rules, self._n_levels, pool_size)
        work: Work = self._threads.work
        return work
