"""How likely each cell is in each class, and the probabilities that follow.

A row is summed alone, from its first column to its last, so its bits depend on no other row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.bayes.counting import Counts, Floats, Positions
from voisin.kernels import lean_kernel, plain_floats

_TERMS_PER_TASK = 1 << 18
# A cell this many deviations from a mean counts as no farther, so that no sum overflows.
_FARTHEST = 1e150
_LOG_ROOT_TAU = math.log(math.tau) / 2


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A missing cell, a level never seen and a number that never varied all count for nothing."""

    log_priors: Floats
    # (columns, classes), for numbers: the log density is ``peaks - ((x - means) * sharpness)² / 2``.
    means: Floats
    sharpness: Floats
    peaks: Floats
    # (columns,), for categories: level i of a column is row ``starts + i`` of ``log_shares``.
    levels: Positions
    starts: Positions
    log_shares: Floats

    @classmethod
    def of(cls, counts: Counts, priors: Floats, alpha: float, var_smoothing: float) -> Likelihood:
        means, deviations = _normal_laws(counts, var_smoothing)
        varies = deviations > 0
        sharpness = varies / np.where(varies, deviations, 1.0)
        peaks = varies * (np.log(np.where(varies, sharpness, 1.0)) - _LOG_ROOT_TAU)
        starts, log_shares = np.cumsum(counts.levels) - counts.levels, np.zeros(counts.by_level.shape)
        for column in np.flatnonzero(counts.levels):
            rows = np.arange(starts[column], starts[column] + counts.levels[column])
            seen = rows[counts.by_level[rows].any(axis=1)]
            smoothed = counts.by_level[seen] + alpha
            log_shares[seen] = np.log(smoothed / smoothed.sum(axis=0))
        with np.errstate(divide="ignore"):
            return cls(np.log(priors), means, sharpness, peaks, counts.levels, starts, log_shares)

    def joint(self, X: NDArray[Any], as_shares: bool = False) -> Floats:
        """(rows, classes): the logarithm of prior times likelihood, or else the probabilities."""
        out = np.empty((len(X), len(self.log_priors)))

        size = 1 + _TERMS_PER_TASK // self.means.size
        if len(X) <= size:
            self._sum(X, self.log_priors, as_shares, out)
        else:
            parts = [slice(*bounds) for bounds in parallel.blocks(len(X), size)]
            parallel.run(lambda part: self._sum(X[part], self.log_priors, as_shares, out[part]), parts)
        return out

    def terms(self, x: Floats) -> Floats:
        """(columns, classes): the logarithms that ``joint`` adds up for one row."""
        out, zeros = np.empty(self.means.shape), np.zeros(len(self.log_priors))
        for column in range(len(x)):
            # A missing cell adds nothing, so this is the column's own term.
            alone = np.full((1, len(x)), np.nan)
            alone[0, column] = x[column]
            self._sum(alone, zeros, False, out[column : column + 1])
        return out

    def _sum(self, X: NDArray[Any], first: Floats, as_shares: bool, out: Floats) -> None:
        laws = self.means, self.sharpness, self.peaks
        _sum_terms(plain_floats(X), first, *laws, self.levels, self.starts, self.log_shares, as_shares, out)


def _normal_laws(counts: Counts, var_smoothing: float) -> tuple[Floats, Floats]:
    """The means and smoothed deviations. A class with no cell in a column takes the whole column's."""
    present = counts.present
    shares = present / np.maximum(present.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    origin = np.take_along_axis(counts.means, present.argmax(axis=1, keepdims=True), axis=1)
    mean = origin + (shares * (counts.means - origin)).sum(axis=1, keepdims=True)
    parts = np.sqrt(shares) * np.hypot(counts.deviations, counts.means - mean)
    overall = np.hypot.reduce(parts, axis=1, keepdims=True, initial=0.0)
    # Each column is smoothed by its own variance, so that its units make no difference.
    deviations = np.hypot(
        np.where(present > 0, counts.deviations, overall), math.sqrt(var_smoothing) * overall
    )
    return np.where(present > 0, counts.means, mean), deviations


@lean_kernel
def _sum_terms(
    X: Floats,
    first: Floats,
    means: Floats,
    sharpness: Floats,
    peaks: Floats,
    levels: Positions,
    starts: Positions,
    log_shares: Floats,
    as_shares: bool,
    out: Floats,
) -> None:
    for row in range(len(X)):
        top = -np.inf
        for label in range(len(first)):
            total = first[label]
            for column in range(X.shape[1]):
                value = X[row, column]
                if levels[column]:
                    if 0 <= value < levels[column] and value == int(value):
                        total += log_shares[starts[column] + int(value), label]
                elif value == value:
                    gap = abs(value - means[column, label]) * sharpness[column, label]
                    gap = gap if gap < _FARTHEST else _FARTHEST
                    total += peaks[column, label] - 0.5 * gap * gap
            out[row, label] = total
            top = total if total > top else top
        if as_shares:
            total = 0.0
            for label in range(len(first)):
                out[row, label] = math.exp(out[row, label] - top)
                total += out[row, label]
            for label in range(len(first)):
                out[row, label] /= total
