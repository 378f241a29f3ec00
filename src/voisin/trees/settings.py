"""Checks the parameters of trees and forests, and turns them into the grower's rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from voisin.errors import VoisinError, check_choice, suggest
from voisin.locale import msg
from voisin.parameters import check_flag, check_number
from voisin.trees.workspace import ENTROPY, GINI, SQUARED_ERROR, Rules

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
