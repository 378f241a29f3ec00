"""Which rows are farthest from all the others, and in which columns."""

from __future__ import annotations

import numpy as np

from voisin import parallel
from voisin.model.neighbors import Neighbors
from voisin.recipe.inputs import Floats, Rows

# Enough rows to know what is usual in a table.
_USUAL_ROWS = 300
# A column is named if it sets the row apart at least this share as much as the first column does.
_MOST_REASONS, _LEAST_SHARE = 3, 1 / 3
# 16 MB of gaps.
_CELLS_AT_ONCE = 2_000_000


def evenly_spread(count: int) -> Rows:
    """A regular sample of so many positions."""
    return np.arange(0, count, 1 + count // _USUAL_ROWS)


def ranking(result: Neighbors) -> Rows:
    """The lines from the most unusual down. Equal scores, but for rounding, keep the order of the rows."""
    return np.argsort(-np.round(result.scores / (result.scores.max() or 1), 10), kind="stable")


def reasons(result: Neighbors, top: int) -> dict[int, tuple[str, ...]]:
    """For the most unusual lines: the columns where they differ from their matches more than rows do."""
    lines, names = ranking(result)[:top], [source.name for source in result.search.recipe.sources]
    excess = _typical_gaps(result, lines) - _typical_gaps(result, evenly_spread(len(result.found))).mean(
        axis=0
    )
    found = {}
    for line, own in zip(lines.tolist(), excess, strict=True):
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
