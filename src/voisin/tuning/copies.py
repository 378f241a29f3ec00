"""Finds the rows that are copies of one another. Tested on its own copy, a model scores by memory.

Equal rows are not always copies. With a few discrete columns they meet by chance, and new rows will
repeat them too, so parting them is right. The sign of chance is that the values are common, or that
other rows come close.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.learners.learner import Rows
from voisin.recipe.inputs import Floats

Hashes = NDArray[np.uint64]

# A row is unusual when chance would give it fewer equal rows than this.
_UNUSUAL = 0.1
# Columns depend on one another, so chance is given this margin before it is rejected at this level.
_MARGIN, _LEVEL = 3, 0.001
# More equal rows than this, and than this share, are a common case such as an empty account.
_MOST_COPIES, _LARGEST_SHARE = 10, 0.02
_FEWEST_OVERSAMPLED = 3
# What chance would give is estimated on so many rows.
_SAMPLE = 1_000


def find_copies(values: Floats, others: Iterable[Callable[[Rows], Floats]]) -> Rows | None:
    """For each row, the first row of which it is a copy, or itself. None if there is no copy.

    ``values`` are the predictors. Each of ``others`` gives the cells of another column in some rows.
    """
    rows, hashes = equal_rows(values, others)
    if not len(rows):
        return None
    _, firsts, sets, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    common = sizes > max(_MOST_COPIES, _LARGEST_SHARE * len(values))
    # Several such cases, in a table whose other rows mostly stand once, are a class that was oversampled.
    distinct = len(values) - (sizes - 1).sum()
    oversampled = common.sum() >= _FEWEST_OVERSAMPLED and 2 * np.count_nonzero(sizes > 1) < distinct
    copied = (sizes > 1) & (oversampled | ~common)
    original = np.arange(len(values))
    original[rows] = rows[firsts][sets]
    copied[copied] = _beyond_chance(values, rows[firsts[copied]], original)
    original[rows] = np.where(copied[sets], original[rows], rows)
    return original if copied.any() else None


def equal_rows(values: Floats, others: Iterable[Callable[[Rows], Floats]] = ()) -> tuple[Rows, Hashes]:
    """Some rows, among them all those that have an equal, and their hashes. There are none if no row has."""
    rows, hashes = np.arange(len(values)), np.zeros(len(values), np.uint64)
    columns = (*(column.__getitem__ for column in values.T), *others)
    for count, cells in enumerate(columns, 1):
        hashes = _mixed(hashes ^ _bits(cells(rows)))
        # Most tables are cleared by their first few columns, so look after 1, 2, 4 and so on.
        if count < values.shape[1] and count.bit_count() > 1:
            continue
        ordered = np.sort(hashes)
        repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
        if not repeats:
            return rows[:0], hashes[:0]
        if 4 * repeats < len(rows):
            shared = _counts(ordered, hashes) > 1
            rows, hashes = rows[shared], hashes[shared]
    return rows, hashes


def _beyond_chance(values: Floats, repeated: Rows, original: Rows) -> NDArray[np.bool_]:
    """Which of the ``repeated`` rows have equal rows that chance does not explain."""
    sizes = np.bincount(original)
    distinct = np.flatnonzero(sizes)
    sample = np.random.default_rng(0).permutation(distinct)[:_SAMPLE]
    asked = np.concatenate([repeated, sample])
    sharing = np.array([_counts(np.sort(bits), bits[asked]) - 1 for bits in map(_bits, values.T)])
    frequencies = sharing / (len(values) - 1)
    if_independent = len(values) * frequencies.prod(axis=0)
    unusual = if_independent[: len(repeated)] < _UNUSUAL
    if not unusual.any():
        return unusual
    chance = np.maximum(if_independent, _from_near_rows(values, asked, sizes[asked], frequencies))
    own, typical = np.split(chance, [len(repeated)])
    # Each pair is counted from both of its rows.
    expected = np.mean(typical * (typical < _UNUSUAL)) * len(distinct) / 2
    found = np.count_nonzero(own < _UNUSUAL)
    rejected = 2 * found > unusual.sum() and special.pdtrc(found - 1, _MARGIN * expected) < _LEVEL
    return np.asarray(unusual & rejected)


def _from_near_rows(values: Floats, asked: Rows, sizes: Rows, frequencies: Floats) -> Floats:
    """The equal rows to expect, given how many others are equal in all the columns but one."""

    def term(column: int) -> Hashes:
        return _mixed(_bits(values[:, column]) + np.uint64(column))

    columns = range(values.shape[1])
    whole, expected = sum(map(term, columns), np.zeros(len(values), np.uint64)), np.zeros(len(asked))
    for column, frequency in zip(columns, frequencies, strict=True):
        rest = whole - term(column)
        near = _counts(np.sort(rest), rest[asked]) - sizes
        expected = np.maximum(expected, near * frequency / np.maximum(1 - frequency, 1 / len(values)))
    return expected


def _counts(ordered: Hashes, asked: Hashes) -> Rows:
    # Searching in order is several times faster on a long table.
    order, counts = np.argsort(asked), np.empty(len(asked), np.intp)
    counts[order] = np.searchsorted(ordered, asked[order], "right") - np.searchsorted(ordered, asked[order])
    return counts


def _bits(cells: Floats) -> Hashes:
    """One pattern for each value: every NaN is the same, and so are the two zeros."""
    return np.where(np.isnan(cells), np.nan, cells + 0.0).view(np.uint64)


def _mixed(bits: Hashes) -> Hashes:
    """Among a million rows, two that differ get the same hash once in 30 million tables."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> 31)) * np.uint64(multiplier)
    return np.asarray(bits ^ (bits >> 31), np.uint64)
