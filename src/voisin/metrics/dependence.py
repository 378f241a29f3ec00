"""Which scored rows vary together, and so count as one in an interval."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.metrics.outcome import Floats, Outcome

# A stretch of time lasts this many times the errors' memory. A class shows less of that memory than the
# quantity behind it would. Measured on benchmarks/coverage.py.
_MEMORIES_OF_NUMBERS, _MEMORIES_OF_CLASSES = 2.5, 6
# A longer series is averaged down to this many steps, to find its memory quickly.
_MOST_STEPS = 32_768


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
