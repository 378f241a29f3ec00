"""Which rows are farthest from all the others, and in which columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from voisin import parallel
from voisin.learners.neighbors.index import RowDistance
from voisin.model.neighbors import Neighbors
from voisin.recipe.inputs import Floats, Inputs, Rows
from voisin.recipe.recipe import Recipe

# Enough rows to know what is usual in a table.
_USUAL_ROWS = 300
# A column is named if it sets the row apart at least this share as much as the first column does.
_MOST_REASONS, _LEAST_SHARE = 3, 1 / 3
# 16 MB of gaps.
_CELLS_AT_ONCE = 2_000_000
# The share of the training values in each tail of a column, and enough rows to place it.
_TAIL, _TAIL_ROWS = 0.01, 5_000


@dataclass(frozen=True, eq=False)
class WithTails(RowDistance):
    """A learned distance levels off at the ends of a column, where a typing error would then hide.

    Here a number beyond ``low`` or ``high`` moves its row on, the way that the column leads from one to the
    other. Far out, it gains as much each time that it doubles.
    """

    learned: RowDistance
    columns: Rows
    low: Floats
    high: Floats
    # For each of the columns, the move from ``low`` to ``high``.
    moves: Floats

    @classmethod
    def of(cls, learned: RowDistance, recipe: Recipe, training: Inputs) -> Self:
        X = np.sort(recipe.matrix(training, np.arange(0, len(training), 1 + len(training) // _TAIL_ROWS)), 0)
        last = np.maximum(np.count_nonzero(X == X, axis=0) - 1, 0)
        cut = np.ceil(_TAIL * last).astype(np.intp)
        least, low, high, most = np.take_along_axis(X, np.array([0 * cut, cut, last - cut, last]), axis=0)
        # A column of nearly one value has only its range to go by.
        ends = np.where(low < high, [low, high], [least, most])
        counts = learned.gaps(ends[:1], ends[1:])[0] > 0
        columns = np.flatnonzero(counts & [feature.is_measure for feature in recipe.features])
        raised = np.where(columns[:, np.newaxis] == np.arange(recipe.width), ends[1], ends[0])
        places = learned.places(np.vstack([ends[0], raised]))
        low, high = ends[:, columns]
        return cls(learned.metric, learned, columns, low, high, places[1:] - places[0])

    def places(self, X: Floats) -> Floats:
        places = self.learned.places(X)
        for tails, move in zip(self._tails(X).T, self.moves, strict=True):
            places[tails != 0] += np.outer(tails[tails != 0], move)
        return places

    def gaps(self, X: Floats, others: Floats) -> Floats:
        gaps = self.learned.gaps(X, others)
        gaps[:, self.columns] += np.abs(self._tails(X) - self._tails(others)) * np.linalg.norm(
            self.moves, axis=1
        )
        return gaps

    def _tails(self, X: Floats) -> Floats:
        beyond = X[:, self.columns] - np.clip(X[:, self.columns], self.low, self.high)
        return np.nan_to_num(np.arcsinh(beyond / (self.high - self.low)), posinf=1e3, neginf=-1e3)


def evenly_spread(count: int) -> Rows:
    """A regular sample of so many positions."""
    return np.arange(0, count, 1 + count // _USUAL_ROWS)


def ranking(result: Neighbors) -> Rows:
    """The lines from the most unusual down. Equal scores, but for rounding, keep the order of the rows."""
    return np.argsort(-np.round(result.scores / (result.scores.max() or 1), 10), kind="stable")


def reasons(result: Neighbors, top: int) -> dict[int, tuple[str, ...]]:
    """For the most unusual lines: the columns where they differ from their matches more than rows do."""
    lines, names = ranking(result)[:top], [source.name for source in result.search.recipe.sources]
    usual, found = _typical_gaps(result, evenly_spread(len(result.found))).mean(axis=0), {}
    for line, own in zip(lines.tolist(), _typical_gaps(result, lines) - usual, strict=True):
        largest = np.argsort(-own, kind="stable")[:_MOST_REASONS]
        found[line] = tuple(names[i] for i in largest if own[i] > max(_LEAST_SHARE * own.max(), 1e-9))
    return found


def _typical_gaps(result: Neighbors, lines: Rows) -> Floats:
    """By column: the gap that most of a row's matches reach."""
    search = result.search
    size = 1 + _CELLS_AT_ONCE // (result.found.shape[1] * search.recipe.width)
    parts = (lines[slice(*block)] for block in parallel.blocks(len(lines), size))
    gaps = (search.gaps(result.asked, result.positions[part], result.found[part]) for part in parts)
    return np.vstack([np.median(part, axis=1) for part in gaps])
