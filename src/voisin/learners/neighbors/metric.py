"""The distances on offer, and how scikit-learn's parameters name them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from voisin.errors import VoisinError, suggest
from voisin.locale import msg

_POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_NAMES = {power: name for name, power in _POWERS.items()}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
_ALIASES["p"] = "minkowski"
METRICS = (*_POWERS, "minkowski", "sqeuclidean", "seuclidean", "hamming", "cosine", "gower")
_PARAMETERS = {"minkowski": ("p", "w"), "seuclidean": ("V",), "gower": ("categorical", "w")}


class Metric(NamedTuple):
    """A checked choice of distance. Minkowski with p = 1, 2 or infinity goes by its own name."""

    name: str = "euclidean"
    p: float = 2.0
    # What each column's term is multiplied by. None is 1 for all.
    weights: tuple[float, ...] | None = None
    # Gower only: the columns that are compared for equality.
    categorical: tuple[int, ...] = ()

    @classmethod
    def parse(cls, name: Any, columns: int, p: Any = 2, params: Mapping[str, Any] | None = None) -> Metric:
        """Read scikit-learn's ``metric``, ``p`` and ``metric_params`` for a matrix of this width."""
        name = _known_name(name)
        params = _known_parameters(name, params)
        weights = _per_column("w", params["w"], columns) if "w" in params else None
        if name == "minkowski":
            p = _power(params.get("p", p))
            return cls(_NAMES.get(p, name), p, weights)
        if name == "seuclidean":
            variances = _per_column("V", params.get("V"), columns)
            # A column that never varies tells no rows apart.
            return cls(name, 2.0, tuple(1 / variance if variance else 0.0 for variance in variances))
        if name == "gower":
            return cls(name, 1.0, weights, _positions(params.get("categorical", ()), columns))
        return cls(name, _POWERS.get(name, 2.0))

    def effective(self, params: Mapping[str, Any] | None) -> tuple[str, dict[str, Any]]:
        """The name and parameters under which scikit-learn and SciPy know this distance."""
        if self.name == "minkowski" or (self.name in _POWERS and self.weights):
            return "minkowski", {"w": None, **(params or {}), "p": self.p}
        return self.name, {} if self.name in _POWERS else dict(params or {})


def _known_name(name: Any) -> str:
    if isinstance(name, str) and _ALIASES.get(name, name) in METRICS:
        return _ALIASES.get(name, name)
    shown = name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)
    raise VoisinError(
        msg('metric="{name}" is not available. {hint}', name=shown, hint=suggest(shown, METRICS))
    )


def _known_parameters(name: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
    if params is None:
        return {}
    if not isinstance(params, Mapping):
        raise VoisinError(msg("metric_params is {value}. Give a dictionary, or None.", value=repr(params)))
    given = {key: value for key, value in params.items() if value is not None}
    for key in given:
        if key not in _PARAMETERS.get(name, ()):
            raise VoisinError(
                msg(
                    'metric_params has "{key}", which the {metric} distance does not use. Remove it.',
                    key=str(key),
                    metric=name,
                )
            )
    return given


def _power(p: Any) -> float:
    if not isinstance(p, numbers.Real) or not float(p) > 0:
        raise VoisinError(msg("p is {value}. Give a number above 0.", value=repr(p)))
    return float(p)


def _per_column(key: str, given: Any, columns: int) -> tuple[float, ...]:
    values = np.asarray(given)
    numeric = values.shape == (columns,) and values.dtype.kind in "biuf"
    if not (numeric and np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise VoisinError(
            msg(
                'metric_params["{key}"] must hold one number for each column ({columns} in all), '
                "none negative and not all zero.",
                key=key,
                columns=columns,
            )
        )
    return tuple(values.astype(float).tolist())


def _positions(given: Any, columns: int) -> tuple[int, ...]:
    values = np.asarray(given)
    if values.dtype.kind == "b" and values.shape == (columns,):
        values = np.flatnonzero(values)
    whole = values.ndim == 1 and (values.dtype.kind in "iu" or not values.size)
    if not (whole and ((values >= 0) & (values < columns)).all()):
        raise VoisinError(
            msg(
                'metric_params["categorical"] is {value}. Give a list of column positions from 0 to {last}.',
                value=repr(given),
                last=columns - 1,
            )
        )
    return tuple(sorted(set(values.tolist())))
