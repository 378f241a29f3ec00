"""How far a score may be from its true value."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.metrics.rates import Floats, defined_mean, ratio

_TAIL = 0.025
_MOST_BLOCKS = 40
# Beyond this many units, a block is large enough to be scored on its own.
_JACKKNIFE_UNITS = 20_000


def binomial_interval(successes: int, trials: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) 95% interval of a proportion."""
    failures = trials - successes
    low = special.betaincinv(successes, failures + 1, _TAIL) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 1 - _TAIL) if failures else 1.0
    return float(low), float(high)


def student_margin(error: float, samples: int) -> float:
    """Half the width of a 95% interval, for a standard error estimated from so many samples."""
    return float(error * special.stdtrit(samples - 1, 1 - _TAIL))


def deviation(values: Floats, axis: int = -1) -> Floats:
    """The n - 1 standard deviation of the values that are defined."""
    squares = (values - np.expand_dims(defined_mean(values, axis), axis)) ** 2
    count = np.count_nonzero(~np.isnan(values), axis=axis)
    return np.sqrt(ratio(np.nansum(squares, axis=axis), np.maximum(count - 1, 0)))


def standard_error(replicates: Floats) -> Floats:
    """Of the mean along the last axis."""
    return ratio(deviation(replicates), np.sqrt(np.count_nonzero(~np.isnan(replicates), axis=-1)))


def pseudo_values(score: Callable[[NDArray[np.intp]], Floats], units: NDArray[np.intp]) -> Floats:
    """Turn one score of many rows into (candidates, blocks) values that vary as separate folds would.

    ``score`` takes row positions. Rows of one unit are not independent, and stay in one block.
    """
    n_units = int(units.max()) + 1
    count = min(n_units, _MOST_BLOCKS)
    block_of = (np.random.default_rng(0).permutation(n_units) % count)[units]
    if n_units > _JACKKNIFE_UNITS:
        alone = np.column_stack([score(np.flatnonzero(block_of == block)) for block in range(count)])
        if not np.isnan(alone).any():
            return alone
    whole = score(np.arange(len(units)))[:, np.newaxis]
    if count < 2:
        return whole
    without = np.column_stack([score(np.flatnonzero(block_of != block)) for block in range(count)])
    return count * whole - (count - 1) * without
