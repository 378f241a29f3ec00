"""Pairs of values that are each ordinary, but that never come together in the training rows.

Each column is cut into a few bins. A pair of bins is odd if no training row is in it or around it, although
unrelated columns would put many there. "Many" is raised until hardly any training row would be called odd if
it were left out, which is what keeps false alarms rare on new rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.state import expect, floats, labels
from voisin.table.column import level_key

# The bins of a column. One more, which is never odd, holds missing cells and rare or unseen levels.
_BINS = 12
# The surroundings of a bin reach so many bins on either side, or less in a column with few bins.
_REACHES = (1, 2, 4)
# An odd pair of bins lacks at least so many rows, and this many times what all but this share of the training
# rows would lack. benchmarks/similar.py counts the false alarms that result.
_LEAST_EXPECTED, _MARGIN, _SHARE_ODD = 15, 1.25, 0.002
# These keep learning to some tens of milliseconds, and the check of one row to a few dozen microseconds.
_MOST_COLUMNS, _MOST_ROWS, _MOST_COUNTED, _MOST_PAIRS = 100, 20_000, 5_000_000, 24
_FEWEST_ROWS, _ROWS_AT_ONCE = 100, 4_096


@dataclass(frozen=True, eq=False)
class Combinations:
    # Positions among the inputs.
    columns: Rows
    # (_BINS - 1, columns): the largest number of each bin but the last.
    edges: Floats
    # For each column: the keys of the levels that are its bins, or nothing for a number.
    levels: tuple[tuple[Any, ...], ...]
    # (pairs, 2): positions in ``columns``. And for each pair, which of its pairs of bins are odd.
    pairs: Rows
    odd: NDArray[np.bool_]

    @classmethod
    def learn(cls, inputs: Inputs, rows: Rows) -> Self | None:
        """None if no pair is odd. Dates take no part, since new rows are later by nature."""
        roles = ("number", "ordinal", "category")
        columns = np.flatnonzero([source.role in roles for source in inputs.sources])[:_MOST_COLUMNS]
        if len(rows) < _FEWEST_ROWS or len(columns) < 2:
            return None
        pairs = np.column_stack(np.triu_indices(len(columns), 1))
        size = min(_MOST_ROWS, _MOST_COUNTED // len(pairs))
        sample = rows if len(rows) <= size else np.random.default_rng(0).choice(rows, size, replace=False)
        edges, levels = zip(*(_cut(inputs, column, sample) for column in columns), strict=True)
        every = cls(columns, np.array(edges).T, levels, pairs, np.zeros(0, bool))
        bins = every._bins(inputs.values[sample], every._codes(inputs))
        widest = np.isfinite(every.edges).sum(axis=0) * max(_REACHES) // (_BINS - 1)
        found = every._with_pairs(_lacking(bins, pairs, widest))
        if found is not None and len(sample) < len(rows):
            # A training row that the sample missed is not odd.
            for cells in found._cells(inputs, rows):
                np.put(found.odd, cells, False)
        return found

    def find(self, inputs: Inputs) -> NDArray[np.bool_]:
        """(pairs, rows): whether the row is odd in that pair of columns."""
        parts = [self.odd.take(cells) for cells in self._cells(inputs, np.arange(len(inputs)))]
        return np.hstack(parts) if parts else np.zeros((len(self.pairs), 0), bool)

    def state(self) -> dict[str, Any]:
        return vars(replace(self)) | {"levels": [list(own) for own in self.levels]}

    @classmethod
    def restore(cls, state: dict[str, Any], sources: Sequence[Source]) -> Self:
        columns, pairs = (np.asarray(state[n]).astype(np.intp, casting="safe") for n in ("columns", "pairs"))
        levels, odd = tuple(map(labels, state["levels"])), np.asarray(state["odd"], bool)
        edges, part = floats(state["edges"], (_BINS - 1, len(levels))), "the odd combinations"
        expect(columns.shape == (len(levels),) and ((columns >= 0) & (columns < len(sources))).all(), part)
        expect(odd.shape == (len(pairs), _BINS + 1, _BINS + 1) and pairs.shape == (len(odd), 2), part)
        expect(len(pairs) <= _MOST_PAIRS and ((pairs >= 0) & (pairs < len(columns))).all(), part)
        for column, own in zip(columns, levels, strict=True):
            expect(len(own) <= (0 if sources[column].has_order else _BINS), part)
        return cls(columns, edges, levels, pairs, odd)

    def _with_pairs(self, lacking: Floats) -> Self | None:
        """With the pairs that lack the most rows, and only their columns."""
        totals = lacking.sum(axis=(1, 2))
        kept = np.argsort(-totals, kind="stable")[: min(_MOST_PAIRS, np.count_nonzero(totals))]
        if not len(kept):
            return None
        used, pairs = np.unique(self.pairs[kept], return_inverse=True)
        levels = tuple(self.levels[column] for column in used)
        return type(self)(self.columns[used], self.edges[:, used], levels, pairs, lacking[kept] > 0)

    def _cells(self, inputs: Inputs, rows: Rows) -> Any:
        """For each block of rows: (pairs, rows) of flat positions in ``odd``."""
        codes, (first, second) = self._codes(inputs), self.pairs.T
        starts = np.arange(len(self.pairs))[:, np.newaxis] * (_BINS + 1) ** 2
        for block in parallel.blocks(len(rows), _ROWS_AT_ONCE):
            bins = self._bins(inputs.values[rows[slice(*block)]], codes)
            yield starts + (bins[first] * (_BINS + 1) + bins[second])

    def _codes(self, inputs: Inputs) -> dict[int, Rows]:
        """For each category: the bin of each of these inputs' levels, and last of a missing cell."""
        return {
            i: np.array(
                [*(known.get(level_key(one), _BINS) for one in inputs.levels[self.columns[i]]), _BINS]
            )
            for i, known in self._known.items()
        }

    @cached_property
    def _known(self) -> dict[int, dict[Any, int]]:
        return {i: {key: at for at, key in enumerate(own)} for i, own in enumerate(self.levels) if own}

    def _bins(self, values: Floats, codes: dict[int, Rows]) -> NDArray[np.uint8]:
        """(columns, rows)."""
        cells = values.T[self.columns]
        bins: NDArray[np.uint8] = (cells > self.edges[:, :, np.newaxis]).sum(axis=0, dtype=np.uint8)
        bins[np.isnan(cells)] = _BINS
        for i, by_level in codes.items():
            bins[i] = by_level[np.fmin(cells[i], len(by_level) - 1).astype(np.intp)]
        return bins


def _cut(inputs: Inputs, column: int, rows: Rows) -> tuple[Floats, tuple[str, ...]]:
    """A number's edges, between bins of about as many rows; or the keys of a category's commonest levels."""
    cells, edges = inputs.values[rows, column], np.full(_BINS - 1, np.inf)
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if not inputs.sources[column].has_order:
        common = values[np.argsort(-counts, kind="stable")[:_BINS]]
        return edges, tuple(dict.fromkeys(level_key(inputs.levels[column][int(code)]) for code in common))
    last = np.arange(len(values))
    if len(values) > _BINS:
        last = np.unique(np.searchsorted(counts.cumsum(), np.arange(1, _BINS) * (counts.sum() / _BINS)))
    last = last[last < len(values) - 1]
    edges[: len(last)] = values[last] / 2 + values[last + 1] / 2
    return edges, ()


def _lacking(bins: NDArray[np.uint8], pairs: Rows, widest: Rows) -> Floats:
    """By pair of columns and of bins: the rows that were expected around it if it is odd, and else 0."""
    size, (first, second) = _BINS + 1, pairs.T
    counts, by_row = [], np.ascontiguousarray(bins.T)
    starts = np.arange(len(bins), dtype=np.uint16) * size**2
    for column in range(1, len(bins)):
        # Row by row, so that two counts in a row are never of one cell, and need not wait for each other.
        cells = starts[:-column] + (by_row[:, column - 1 : column] * size + by_row[:, column:])
        counts.append(np.bincount(cells.ravel(), minlength=starts[-column]))
    table = np.concatenate(counts).reshape(-1, size, size).astype(np.float32)
    table[:, _BINS] = table[:, :, _BINS] = 0
    # What the widest empty surroundings of each pair of bins should hold; and those of a row that is alone,
    # which would find them empty if it were left out.
    empty, alone = np.zeros((2, *table.shape), np.float32)
    down, across = table.sum(axis=2, keepdims=True), table.sum(axis=1, keepdims=True)
    across /= np.maximum(across.sum(axis=2, keepdims=True), 1)
    steps = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    for reach in _REACHES:
        near = (steps <= np.minimum(reach, widest)[:, np.newaxis, np.newaxis]).astype(np.float32)
        near[:, _BINS] = near[:, :, _BINS] = 0
        left, right = near[first], near[second]
        around, expected = left @ table @ right, (left @ down) * (across @ right)
        np.maximum(empty, expected * (around == 0), out=empty)
        np.maximum(alone, expected * ((around == 1) & (table == 1)), out=alone)
    scores = np.zeros(bins.shape[1])
    for pair in np.flatnonzero(alone.max(axis=(1, 2)) * _MARGIN > _LEAST_EXPECTED):
        np.maximum(scores, alone[pair].take(bins[first[pair]] * size + bins[second[pair]]), out=scores)
    least = max(_LEAST_EXPECTED, _MARGIN * np.sort(scores)[-1 - int(_SHARE_ODD * len(scores))])
    return np.where(empty > least, empty, 0.0)
