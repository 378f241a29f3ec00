"""The cost that a logistic fit lowers: the mean log loss plus the penalty, and its derivatives.

A point is (equations, working columns). Two classes have one equation, and the first then scores 0.
A product with a small result is written ``np.dot``, since ``@`` would keep the GIL for it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.linear.design import Design, each_block
from voisin.linear.reduction import Floats

# Keeps a step finite along a column that no row has any doubt about.
LEAST_CURVATURE = 1e-18

_LEAST_SCORE = -30.0
_NARROW = 40
_CELLS_SCALED = 1 << 15
_LEAST_ROWS = 256
_CELLS_HELD = 1 << 20


class LogLoss:
    """The penalty is the sum of ``ridge`` x point² / 2 and of ``lasso`` x |point|, both by working column."""

    def __init__(
        self, design: Design, y: NDArray[np.intp], weights: Floats, ridge: Floats, lasso: Floats
    ) -> None:
        """The weights add up to 1."""
        self.blocks, self.ridge, self.lasso = design.blocks, ridge, lasso
        self.class_shares = np.asarray(np.bincount(y, weights), np.float64)
        n_classes = len(self.class_shares)
        self.rows, self.equations = len(y), 1 if n_classes == 2 else n_classes
        self.weights = [weights[part] for part in design.parts]
        # For each block, (classes, rows): the probabilities at the latest point.
        self._shares = [np.empty((n_classes, len(own))) for own in self.weights]
        # Where the probability of each row's own class lies in those.
        self._truth = [y[part] * len(y[part]) + np.arange(len(y[part])) for part in design.parts]

    def at(self, point: Floats, doubting: bool = False) -> tuple[float, Floats]:
        """The cost, and the gradient of all of it but the lasso.

        When ``doubting``, no class is quite ruled out, so rows predicted for certain still pull a little.
        """

        def of_block(block: int) -> tuple[float, Floats]:
            X, shares, truth = self.blocks[block], self._shares[block], self._truth[block]
            shares[0] = 0.0
            np.matmul(point, X, out=shares[-self.equations :])
            shares -= shares.max(axis=0)
            own = shares.take(truth)
            if doubting:
                np.maximum(shares, _LEAST_SCORE, out=shares)
            totals = np.exp(shares, out=shares).sum(axis=0)
            shares /= totals
            errors = shares.copy()
            errors.ravel()[truth] -= 1.0
            errors = errors[-self.equations :]
            errors *= self.weights[block]
            return np.dot(np.log(totals) - own, self.weights[block]), np.dot(errors, X.T)

        losses, gradients = zip(*each_block(of_block, len(self.blocks)), strict=True)
        pull = self.ridge * point
        penalty = np.vdot(pull, point) / 2 + sum(abs(point) @ self.lasso)
        return float(sum(losses) + penalty), sum(gradients, pull)

    def shares(self) -> Floats:
        """(equations, rows), at the latest point."""
        return np.hstack([shares[-self.equations :] for shares in self._shares])

    def hessians(self, coupled: bool) -> Floats:
        """Of the loss alone, at the latest point: one for each equation, or one for all if ``coupled``."""
        count, width = self.equations, len(self.ridge)
        if len(self.blocks) == 1:
            return self._hessians_of(0, coupled)
        size = (count * width) ** 2 if coupled else count * width**2
        total: Any = 0.0
        # A few blocks at a time, lest all their Hessians be held at once. They are still added in order.
        for group in parallel.blocks(len(self.blocks), parallel.threads() * (1 + _CELLS_HELD // size)):
            total = sum(parallel.run(lambda block: self._hessians_of(block, coupled), range(*group)), total)
        return total

    def _hessians_of(self, block: int, coupled: bool) -> Floats:
        X, shares = self.blocks[block], self._shares[block][-self.equations :]
        weighted = shares * self.weights[block]
        own = _products(X, weighted * (1 - shares))
        if not coupled:
            return own
        count, width, roots = len(own), len(X), shares * np.sqrt(self.weights[block])
        whole = np.zeros((count * width, count * width))
        for _, scaled in _scaled(X, roots):
            stacked = scaled.reshape(len(whole), -1)
            whole -= stacked @ stacked.T
        whole.reshape(count, width, count, width)[range(count), :, range(count)] = own
        return whole[np.newaxis]


def _products(X: Floats, weights: Floats) -> Floats:
    """X diag(w) Xᵀ, for each line w of ``weights``."""
    width = len(X)
    # The product of a matrix with itself takes half the arithmetic, but gains only when it is wide.
    if width > _NARROW:
        parts = (scaled @ scaled.mT for _, scaled in _scaled(X, np.sqrt(weights)))
    else:
        parts = (np.dot(scaled.reshape(-1, plain.shape[1]), plain.T) for plain, scaled in _scaled(X, weights))
    return np.reshape(functools.reduce(np.add, parts), (-1, width, width))


def _scaled(X: Floats, factors: Floats) -> Iterator[tuple[Floats, Floats]]:
    """As many rows at a time as stay in the cache: as they are, and times each line of ``factors``."""
    size = max(_LEAST_ROWS, 8 * len(X), _CELLS_SCALED // (len(factors) * len(X)))
    for start, stop in parallel.blocks(X.shape[1], size):
        yield X[:, start:stop], factors[:, np.newaxis, start:stop] * X[:, start:stop]
