"""The scale on which a learner meets a skewed target, and the way back to the target's own units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from voisin.recipe.inputs import LARGEST_VALUE, Floats
from voisin.recipe.state import expect

# By kind: the function, its inverse, and how each is written.
_KINDS: dict[str, tuple[Any, Any, str, str]] = {
    "sqrt": (np.sqrt, np.square, "√{}", "{}²"),
    "log": (np.log, np.exp, "log({})", "exp({})"),
    "log1p": (np.log1p, np.expm1, "log(1 + {})", "(exp({}) − 1)"),
}


@dataclass(frozen=True)
class TargetScale:
    kind: str
    # A mean of roots or logarithms comes back lower than the mean of the target. This makes up for it.
    factor: float = 1.0

    def forward(self, y: Any) -> Any:
        """For targets that are not negative, nor 0 under "log"."""
        return _KINDS[self.kind][0](y)

    def backward(self, values: Any) -> Any:
        """The inverse of ``forward``. It stays between 0 and the largest target that a study accepts."""
        lowest = -np.inf if self.kind == "log" else 0
        return _KINDS[self.kind][1](np.clip(values, lowest, self.forward(LARGEST_VALUE)))

    def __call__(self, values: Any) -> Any:
        """The model's predictions, from the learner's."""
        return self.factor * self.backward(values)

    def unbiased(self, truth: Floats, values: Floats, weights: Floats | None) -> Self:
        """With the factor that gives the learner's ``values`` the mean of the ``truth``.

        An error that all the rows share is left out: in time order, the next period will not have it.
        """
        actual = self.forward(truth)
        actual = actual - np.average(actual - values, weights=weights)
        wanted, found = (float(np.average(self.backward(one), weights=weights)) for one in (actual, values))
        return replace(self, factor=wanted / found if found and 0 < wanted / found < LARGEST_VALUE else 1.0)

    def name(self, target: str) -> str:
        return _KINDS[self.kind][2].format(target)

    @property
    def inverse(self) -> str:
        """How ``backward`` is written, with {} for its argument."""
        return _KINDS[self.kind][3]

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        scale = cls(**state)
        known = scale.kind in _KINDS and type(scale.factor) is float
        expect(known and 0 < scale.factor < LARGEST_VALUE, "the target's scale")
        return scale
