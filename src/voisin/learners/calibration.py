"""Turns a learner's shares into probabilities that come true as often as they say.

A class's share p gets the weight (p + offset) ^ power, and the weights are divided by their sum. The offset
doubts a share of 0, and the power sharpens timid shares or softens bold ones. With two classes, the second's
weight is also multiplied by a factor. With more, the order of a row's classes never changes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from voisin.recipe.inputs import Floats, Rows
from voisin.recipe.state import expect

# The logarithms of the offset, the power and the factor: where each is expected, how far from there it
# usually is, and its limits. Measured for forests and naive Bayes on 16 tables, of 60 to 3,000 rows.
_USUAL = np.array([np.log(0.02), 0.0, 0.0])
_DEVIATIONS = np.array([3.0, 0.5, 0.7])
_LIMITS = ((-18.0, 0.0), (-3.0, 3.0), (-10.0, 10.0))
# Three numbers are known well enough from so many shares, or from the fewest rows if classes are many.
_MOST_SHARES, _FEWEST_ROWS = 200_000, 500
# Spread evenly over the classes, so that none is ever at 0 or 1.
_DOUBT = 1e-6


@dataclass(frozen=True)
class PowerCurve:
    offset: float
    power: float
    factor: float

    @classmethod
    def learn(cls, truth: Rows, shares: Floats) -> Self:
        """The likeliest curve. The fewer the rows, the nearer it stays to the usual one."""
        from scipy import optimize

        n_classes = shares.shape[1]
        step = 1 + len(truth) // max(_FEWEST_ROWS, _MOST_SHARES // n_classes)
        truth, shares = truth[::step], shares[::step]
        true = np.arange(len(truth)), truth
        centre = _USUAL - [np.log(n_classes / 2), 0, 0]

        def loss(logarithms: Floats) -> tuple[float, Floats]:
            curve = cls(*np.exp(logarithms))
            slopes = curve._normalised(shares)
            surprise = -np.log(slopes[true]).sum()
            slopes[true] -= 1
            raised = shares + curve.offset
            gradient = [
                curve.power * curve.offset * (slopes / raised).sum(),
                curve.power * (slopes * np.log(raised)).sum(),
                slopes[:, 1].sum() if n_classes == 2 else 0.0,
            ]
            gaps = (logarithms - centre) / _DEVIATIONS
            return surprise + np.square(gaps).sum() / 2, gradient + gaps / _DEVIATIONS

        found = optimize.minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=_LIMITS)
        return cls(*np.exp(found.x).tolist())

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        curve = cls(**state)
        for value, (low, high) in zip(vars(curve).values(), _LIMITS, strict=True):
            expect(type(value) is float and np.exp(low) / 2 < value < np.exp(high) * 2, "the calibration")
        return curve

    def __call__(self, shares: Floats) -> Floats:
        """The classes are on the last axis."""
        return doubted(self._normalised(shares))

    def weights(self, shares: Floats) -> Floats:
        weights = shares + self.offset
        weights **= self.power
        weights[..., -1] *= self.factor
        return weights

    def _normalised(self, shares: Floats) -> Floats:
        weights = self.weights(shares)
        weights /= weights.sum(axis=-1, keepdims=True)
        return weights


def doubted(proba: Floats) -> Floats:
    """In place, so that no class is at 0 or 1."""
    proba *= 1 - _DOUBT
    proba += _DOUBT / proba.shape[-1]
    return proba


def in_proportion(weights: Floats) -> Rows:
    """Evenly spaced marks along the weights, laid end to end, take each row about as often as it counts."""
    marks = (np.arange(len(weights)) + 0.5) * weights.sum() / max(len(weights), 1)
    return np.searchsorted(weights.cumsum(), marks)
