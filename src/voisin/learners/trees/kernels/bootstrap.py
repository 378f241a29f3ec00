"""The rows that each tree of a forest is grown on, as the number of times that each was drawn.

Rows are drawn from a line on which they stand in the order of a hash of their contents, each over a length
equal to its weight. A forest is thus the same whatever the order of the table's rows, and whether a row
is repeated or given a whole weight.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import (
    either,
)
from voisin.jit.load_store import (
    address,
    at,
    pointers,
)
from voisin.learners.arguments import check_number
from voisin.learners.trees.kernels.random import scramble
from voisin.learners.trees.training import Rows

_TARGET_FACTOR = 0x2545F4914F6CDD1D
# Whole weights count as repeated rows up to this mean. Beyond it, every tree would draw nearly every row.
_MOST_REPEATS = 10


class _Line(NamedTuple):
    # Each row's place along the line, and where each place ends. Under equal weights, there are no ends.
    places: Any
    ends: Any
    draws: int


class Bootstrap:
    def __init__(self, rows: Rows, hashes: NDArray[np.int64], max_samples: Any) -> None:
        n = len(rows.y)
        targets = rows.y if rows.n_classes else np.unique(rows.y, return_inverse=True)[1]
        # With its number in its last bits, each key is distinct, and any way of sorting gives one order.
        number_bits = (1 << n.bit_length()) - 1
        order = targets * _TARGET_FACTOR + hashes
        order &= ~number_bits
        order |= np.arange(n, dtype=np.int32)
        order.sort()
        order &= number_bits
        places = np.empty(n, np.int32)
        places[order] = np.arange(n, dtype=np.int32)
        ends = np.empty(0) if rows.weights is None else rows.weights[order].cumsum()
        self.rows, self.draws = n, _count_draws(rows, max_samples)
        self._line = _Line(places, ends, self.draws)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib may hand back read-only arrays, for which the kernel would be compiled again.
        places, ends, draws = state["_line"]
        vars(self).update(state, _line=_Line(np.array(places), np.array(ends), draws))

    def counts(self, seed: int, out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        """The number of times that each row is drawn."""
        out = np.empty(self.rows) if out is None else out
        _draw(self._line, seed, np.zeros(self.rows, np.int32), out)
        return out


def _count_draws(rows: Rows, max_samples: Any) -> int:
    if isinstance(max_samples, Integral):
        check_number("max_samples", max_samples, most=max(100 * len(rows.y), 10**6), whole=True)
        return int(max_samples)
    size, repeats = len(rows.y), rows.repeats
    if repeats is not None and repeats.mean() <= _MOST_REPEATS and (repeats == np.floor(repeats)).all():
        size = int(repeats.sum())
    return size if max_samples is None else max(int(max_samples * size), 1)


@kernel
def _draw(arrays: _Line, seed: int, hits: NDArray[np.int32], counts: NDArray[np.float64]) -> None:
    line, n, first = pointers(arrays), len(counts), scramble(~seed)
    by_place, weighted = at(address(hits), np.int32), len(arrays.ends) > 0
    for counter in range(0, line.draws, 2):
        word = scramble(first + counter)
        by_place[_place(line, n, weighted, word & (2**32 - 1))] += 1
        by_place[_place(line, n, weighted, (word >> 32) & (2**32 - 1))] += counter + 1 < line.draws
    for row in range(n):
        counts[row] = by_place[line.places[row]]


@step
def _place(line: _Line, n: int, weighted: bool, share: int) -> int:
    """The place that lies ``share / 2**32`` of the way along the line."""
    if not weighted:
        return (share * n) >> 32
    point, place, span = share * 2.0**-32 * line.ends[n - 1], 0, n
    while span > 1:
        half = span >> 1
        place = either(line.ends[place + half - 1] <= point, place + half, place)
        span -= half
    return place
