"""Checks the parameters of trees and forests, and turns them into the grower's rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from voisin.errors import VoisinError, suggest
from voisin.locale import Message, msg
from voisin.trees.workspace import ENTROPY, GINI, SQUARED_ERROR, Rules

# For one target, Friedman's criterion ranks splits as squared error does.
_CRITERIA = {
    True: {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY},
    False: {"squared_error": SQUARED_ERROR, "friedman_mse": SQUARED_ERROR},
}
UNLIMITED = 2**31


def _whole(value: Any, least: int) -> bool:
    return isinstance(value, int | Integral) and not isinstance(value, bool) and value >= least


def _between(value: Any, least: float, most: float = math.inf) -> bool:
    return isinstance(value, float | Real) and not isinstance(value, bool) and least <= value <= most


def _share(value: Any) -> bool:
    return _between(value, 0, 1) and value > 0 and not isinstance(value, Integral)


def _one_of(value: Any, *choices: str | None) -> bool:
    return (value is None or isinstance(value, str)) and value in choices


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def count_from(least: int) -> Message:
    return msg("a whole number from {least}", least=least)


def _either(*choices: Message | str) -> Message:
    return msg("{some} or {last}", some=list(choices[:-1]), last=choices[-1])


_SHARE = msg("a share above 0 and up to 1.0")
_AMOUNT = (lambda v: _between(v, 0), msg("a number from 0"))
_FLAG = (_flag, _either("True", "False"))
# Each parameter's test, and what to give instead.
_ALLOWED: Mapping[str, tuple[Callable[[Any], bool], Message | str]] = {
    "n_estimators": (lambda v: _whole(v, 1), count_from(1)),
    "splitter": (lambda v: _one_of(v, "best"), '"best"'),
    "max_depth": (lambda v: v is None or _whole(v, 1), _either(count_from(1), "None")),
    "min_samples_split": (lambda v: _whole(v, 2) or _share(v), _either(count_from(2), _SHARE)),
    "min_samples_leaf": (lambda v: _whole(v, 1) or _share(v), _either(count_from(1), _SHARE)),
    "min_weight_fraction_leaf": (lambda v: _between(v, 0, 0.5), msg("a number from 0 to 0.5")),
    "max_features": (
        lambda v: _one_of(v, None, "sqrt", "log2") or _whole(v, 1) or _share(v),
        _either(count_from(1), _SHARE, '"sqrt"', '"log2"', "None"),
    ),
    "max_leaf_nodes": (lambda v: v is None or _whole(v, 2), _either(count_from(2), "None")),
    "min_impurity_decrease": _AMOUNT,
    "ccp_alpha": _AMOUNT,
    "cp": _AMOUNT,
    "monotonic_cst": (lambda v: v is None, "None"),
    "bootstrap": _FLAG,
    "warm_start": _FLAG,
    "oob_score": (lambda v: _flag(v) or callable(v), _either("True", "False", msg("a function"))),
    "max_samples": (
        lambda v: v is None or _whole(v, 1) or (_between(v, 0, 100) and v > 0),
        _either(count_from(1), msg("a share of the rows"), "None"),
    ),
    "voting": (lambda v: _one_of(v, "soft", "hard"), _either('"soft"', '"hard"')),
    "verbose": (lambda v: _flag(v) or _whole(v, 0), count_from(0)),
    "n_jobs": (lambda v: v is None or _whole(v, -UNLIMITED), _either(count_from(1), "-1", "None")),
    "random_state": (
        lambda v: v is None or _whole(v, 0) or isinstance(v, np.random.RandomState),
        _either(count_from(0), "RandomState", "None"),
    ),
}


def check(params: Mapping[str, Any], classifying: bool) -> None:
    """Refuse, by name, any value that would not work."""
    for name, value in params.items():
        if name in _ALLOWED and not _ALLOWED[name][0](value):
            raise refusal(name, value, _ALLOWED[name][1])
        if name == "criterion" and not _one_of(value, *_CRITERIA[classifying]):
            raise refusal(name, value, _either(*(f'"{known}"' for known in _CRITERIA[classifying])))


def check_class_weight(value: Any, presets: tuple[str, ...]) -> None:
    if not (isinstance(value, Mapping) or _one_of(value, None, *presets)):
        choices = msg("a weight for each class"), *(f'"{preset}"' for preset in presets), "None"
        raise refusal("class_weight", value, _either(*choices))


def refusal(name: str, value: Any, allowed: Message | str) -> VoisinError:
    return VoisinError(
        msg("{name} cannot be {value}. Give {allowed}.", name=name, value=repr(value), allowed=allowed)
    )


def seed_of(random_state: Any) -> int:
    if not _whole(random_state, 0):
        random_state = check_random_state(random_state).randint(2**31)
    return int(random_state) % 2**32


def criterion_of(learner: Any, n_classes: int) -> int:
    return _CRITERIA[n_classes > 0][learner.criterion]


def tried_columns(max_features: Any, columns: int) -> int:
    if max_features is None:
        return columns
    if isinstance(max_features, str):
        return max(1, math.isqrt(columns) if max_features == "sqrt" else columns.bit_length() - 1)
    return min(int(max_features), columns) if _whole(max_features, 1) else max(1, int(max_features * columns))


def rules_of(learner: Any, rows: int, columns: int, n_classes: int, shuffle: bool) -> Rules:
    """The rules for a total weight of 1. Only the limits that can be applied while growing are here."""

    def in_rows(limit: Any) -> int:
        return min(int(limit), UNLIMITED) if _whole(limit, 1) else math.ceil(limit * rows)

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
        min_gain=float(learner.min_impurity_decrease),
    )


def categorical_mask(chosen: Any, columns: int, names: NDArray[Any] | None) -> NDArray[np.bool_]:
    """``categorical_features`` is None, a mask, or a list of positions or of names."""
    mask = np.zeros(columns, bool)
    if chosen is None:
        return mask
    items = np.asarray(chosen, object).tolist()
    if isinstance(items, list) and len(items) == columns and all(map(_flag, items)):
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
    if not (isinstance(items, list) and all(_whole(item, 0) and item < columns for item in items)):
        allowed = msg(
            "a list of column numbers from 0 to {last}, of column names, or of flags", last=columns - 1
        )
        raise refusal("categorical_features", chosen, allowed)
    mask[items] = True
    return mask
