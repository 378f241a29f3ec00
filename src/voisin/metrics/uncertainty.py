"""The standard error of a score, by a jackknife over blocks of rows.

Rows that vary together, in a group or in a stretch of time, are a cluster: they stay in one block.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.metrics.outcome import Floats, Outcome, defined_mean, ratio, unit_of

# Beyond each end of a 95% interval.
_TAIL = 0.025
# A standard error or a probability below this is as good as 0.
_ROUNDING = 1e-12
# Each block costs one scoring. With this many, Student's margin is within about 3% of the normal one.
MOST_BLOCKS = 40
# Beyond this many units, a block is large enough to be scored on its own.
_JACKKNIFE_UNITS = 20_000
# A few groups may agree by luck, but tell no more than independent rows. This leaves room for the noise
# of the two standard errors, of about a tenth each.
_LEAST_OF_ROW_ERROR = 0.85

# A stretch of time lasts this many times the errors' memory. A class shows less of that memory than the
# quantity behind it would. Measured on benchmarks/coverage.py.
_MEMORIES_OF_NUMBERS, _MEMORIES_OF_CLASSES = 2.5, 6
# A longer series is averaged down to this many steps, to find its memory quickly.
_MOST_STEPS = 32_768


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
    gaps = values - np.expand_dims(defined_mean(values, axis), axis)
    unit = unit_of(np.nan_to_num(gaps), axis)
    squares = np.nansum((gaps / np.expand_dims(unit, axis)) ** 2, axis=axis)
    count = np.count_nonzero(~np.isnan(values), axis=axis)
    return np.asarray(unit * np.sqrt(ratio(squares, np.maximum(count - 1, 0))))


def standard_error(replicates: Floats) -> Floats:
    """Of the mean along the last axis."""
    return ratio(deviation(replicates), np.sqrt(np.count_nonzero(~np.isnan(replicates), axis=-1)))


def pseudo_values(
    score: Callable[[NDArray[np.intp]], Floats],
    units: NDArray[np.intp],
    separable: bool = True,
    most: int = MOST_BLOCKS,
) -> Floats:
    """Turn one score of many rows into (candidates, blocks) values that vary as separate folds would.

    ``score`` takes row positions. Rows of one unit are not independent, and stay in one block.
    ``separable`` says that a large block, scored alone, measures the same thing as all the rows.
    """
    n_units = int(units.max()) + 1
    count = min(n_units, most)
    block_of = (np.random.default_rng(0).permutation(n_units) % count)[units]
    if separable and n_units > _JACKKNIFE_UNITS:
        alone = np.column_stack([score(np.flatnonzero(block_of == block)) for block in range(count)])
        if not np.isnan(alone).any():
            return alone
    whole = score(np.arange(len(units)))[:, np.newaxis]
    if count < 2:
        return whole
    without = np.column_stack([score(np.flatnonzero(block_of != block)) for block in range(count)])
    return count * whole - (count - 1) * without


class Clusters(NamedTuple):
    # By row, counted from 0. Rows with different numbers are taken as independent.
    of_row: NDArray[np.intp]
    # How many rows vary together, on average.
    size: float


def clusters(
    outcome: Outcome, groups: NDArray[Any] | None, times: NDArray[Any] | None, most: int, fewest: int = 1
) -> Clusters:
    """The groups, or stretches of time that outlast the memory of the errors, or else single rows.

    ``most`` and ``fewest`` bound the number of stretches.
    """
    rows = len(outcome.truth)
    if groups is not None:
        distinct, numbers = np.unique(groups, return_inverse=True)
        return Clusters(numbers, rows / len(distinct))
    if times is None:
        return Clusters(np.arange(rows), 1)
    ranks = np.unique(times, return_inverse=True)[1]
    steps = _merged(ranks, _MOST_STEPS)
    sizes, errors = np.bincount(steps), _signed_errors(outcome)
    # Errors may last in their direction, or only in their size.
    memory = max(_memory(np.bincount(steps, series) / sizes) for series in (errors, np.abs(errors)))
    memories = _MEMORIES_OF_CLASSES if outcome.n_classes else _MEMORIES_OF_NUMBERS
    # Independent steps have a memory of 1, and need no stretching.
    count = max(min(fewest, len(sizes)), int(len(sizes) / (1 + memories * (memory - 1))))
    return Clusters(_merged(ranks, min(count, most)), rows / count)


@dataclass(frozen=True)
class Spread:
    """What the jackknife finds about one score."""

    # The standard error, and what it would be if the rows were independent.
    error: float
    row_error: float
    # By how much so few rows overstate the score.
    bias: float
    blocks: int
    rows: int
    # The mean number of rows that vary together.
    unit_rows: float

    @classmethod
    def of(
        cls,
        score: Callable[[NDArray[np.intp]], Floats],
        clusters: Clusters,
        separable: bool,
        most: int = MOST_BLOCKS,
    ) -> Spread | None:
        """None when the units are too few to vary."""
        units = clusters.of_row
        rows, n_units = np.arange(len(units)), int(units.max()) + 1
        replicates = pseudo_values(score, units, separable, most)[0]
        blocks = int(np.count_nonzero(~np.isnan(replicates)))
        if blocks < 2:
            return None
        by_row = replicates if n_units == len(rows) else pseudo_values(score, rows, separable, most)[0]
        error, row_error = (float(standard_error(values)) for values in (replicates, by_row))
        alone = separable and len(rows) > _JACKKNIFE_UNITS
        bias = 0.0 if alone else float(score(rows)[0] - defined_mean(by_row))
        return cls(
            max(error, _LEAST_OF_ROW_ERROR * row_error), row_error, bias, blocks, len(rows), clusters.size
        )

    @property
    def design_effect(self) -> float:
        """How many of these rows are worth one independent row."""
        return max(1, (self.error / self.row_error) ** 2) if self.row_error else self.unit_rows

    @property
    def reach(self) -> float:
        """How many standard errors a 95% interval reaches on each side."""
        return student_margin(1, self.blocks)

    def tail(self, variance: float) -> float:
        """The probability to leave beyond each end of a beta or gamma interval, which has no Student's form.

        ``variance`` includes the jackknife's, and only that part is uncertain (Satterthwaite's rule).
        """
        degrees = (self.blocks - 1) * (variance / self.error**2) ** 2 if self.error > _ROUNDING else np.inf
        return max(float(special.ndtr(special.stdtrit(degrees, _TAIL))), _ROUNDING)


def _merged(ranks: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    count = int(ranks.max()) + 1
    return ranks if count <= most else ranks * most // count


def _signed_errors(outcome: Outcome) -> Floats:
    truth, predicted = outcome.truth, outcome.predicted[0]
    if not outcome.n_classes:
        errors = truth - predicted
        return np.asarray(errors / (np.abs(errors).max() or 1))
    if outcome.positive is None:
        return np.asarray(truth != predicted, np.float64)
    if outcome.proba is None:
        return np.asarray(truth == outcome.positive, np.float64) - (predicted == outcome.positive)
    return np.asarray((truth == outcome.positive) - outcome.proba[0, :, outcome.positive])


def _memory(series: Floats) -> float:
    """How many steps are worth one independent step: 1 plus twice the sum of the autocorrelations.

    The sum stops at the first pair of lags that is not positive (Geyer's rule), where noise takes over.
    """
    count, centred = len(series), series - series.mean()
    if count < 4 or not centred.any():
        return 1.0
    covariances = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * count)) ** 2)[: count - count % 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1) / covariances[0]
    return max(1.0, float(2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1))
