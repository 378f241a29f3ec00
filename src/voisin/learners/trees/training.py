"""Checks the parameters of trees and forests, and makes rows ready for any number of trees to grow on."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from voisin.errors import VoisinError, check_choice, suggest
from voisin.jit.byte_order import native
from voisin.learners.arguments import check_flag, check_number
from voisin.learners.trees.kernels.grower import grow
from voisin.learners.trees.kernels.pruning import Limits, Prunable
from voisin.learners.trees.kernels.ranks import Ranking
from voisin.learners.trees.kernels.structure import NODE, Tree
from voisin.learners.trees.kernels.workspace import (
    ENTROPY,
    GINI,
    PLANE,
    RIVALS,
    SQUARED_ERROR,
    Rules,
    Work,
    allocate,
)
from voisin.locale import msg

_FIRST_POOL = 2**13
_FROM_FIRST_COLUMN = np.zeros(1, np.int64)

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


def check(params: Mapping[str, Any], classifying: bool, class_weights: list[str]) -> None:
    """Refuse, by name, any value that would not work."""
    choices = _CHOICES | {"criterion": list(_CRITERIA[classifying]), "class_weight": class_weights}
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
        else:
            check_flag(name, value)


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def seed_of(random_state: Any) -> int:
    if not _is_whole(random_state):
        random_state = check_random_state(random_state).randint(2**31)
    return int(random_state) % 2**32


def criterion_of(learner: Any, n_classes: int) -> int:
    return _CRITERIA[n_classes > 0][learner.criterion]


def tried_columns(max_features: Any, columns: int) -> int:
    if max_features is None:
        return columns
    if isinstance(max_features, str):
        return max(1, math.isqrt(columns) if max_features == "sqrt" else columns.bit_length() - 1)
    return min(int(max_features), columns) if _is_whole(max_features) else max(1, int(max_features * columns))


def rules_of(learner: Any, rows: int, columns: int, n_classes: int, shuffle: bool, unit: float) -> Rules:
    """The rules for a total weight of 1. Only the limits that can be applied while growing are here."""

    def in_rows(limit: Any) -> int:
        return min(int(limit), UNLIMITED) if _is_whole(limit) else math.ceil(limit * rows)

    tried, leaf_rows = tried_columns(learner.max_features, columns), in_rows(learner.min_samples_leaf)
    return Rules(
        criterion=criterion_of(learner, n_classes),
        n_classes=n_classes,
        n_columns=columns,
        tried_columns=tried,
        shuffle=shuffle or tried < columns,
        max_depth=int(min(learner.max_depth or UNLIMITED, (learner.max_leaf_nodes or UNLIMITED) - 1)),
        min_split_rows=max(in_rows(learner.min_samples_split), 2 * leaf_rows),
        min_leaf_rows=leaf_rows,
        min_leaf_weight=float(learner.min_weight_fraction_leaf),
        most_planes=(n_classes or 3) + 1,
        min_gain=float(learner.min_impurity_decrease) / unit / unit,
        target_unit=unit,
    )


def categorical_mask(chosen: Any, columns: int, names: NDArray[Any] | None) -> NDArray[np.bool_]:
    """``categorical_features`` is None, a mask, or a list of positions or of names."""
    mask = np.zeros(columns, bool)
    if chosen is None:
        return mask
    items = np.asarray(chosen, object).tolist()
    if (
        isinstance(items, list)
        and len(items) == columns
        and all(isinstance(item, bool | np.bool_) for item in items)
    ):
        return np.array(items)
    if isinstance(items, list) and names is not None and all(isinstance(item, str) for item in items):
        for unknown in set(items) - set(names):
            hint = suggest(unknown, names)
            raise VoisinError(
                msg(
                    'categorical_features names "{name}", which is no column. {hint}', name=unknown, hint=hint
                )
            )
        return np.isin(names, items)
    if not (isinstance(items, list) and all(_is_whole(item) and 0 <= item < columns for item in items)):
        problem = msg(
            "categorical_features is {value}. List column numbers up to {last}, names or flags.",
            value=repr(chosen),
            last=columns - 1,
        )
        raise VoisinError(problem)
    mask[items] = True
    return mask
