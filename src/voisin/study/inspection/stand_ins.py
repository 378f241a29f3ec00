"""Columns that say nearly the same thing, so that a model can use one in place of another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from voisin.metrics.outcome import ranks_of
from voisin.recipe.inputs import Floats, Inputs, Rows

# The share of one column's variation that the other must explain: a rank correlation of 0.84.
_EXPLAINED = 0.7
# Among fewer rows, chance would pair some columns. More would change little.
_FEWEST_ROWS, MOST_ROWS = 30, 2_000
# A category is explained by its commonest levels.
_MOST_LEVELS = 20
# Two columns that are each unusual on the same few rows are not thereby alike.
_FEWEST_UNUSUAL = 5


def stand_ins(inputs: Inputs, columns: Sequence[int]) -> list[list[int]]:
    """Groups of two or more of these columns. The earliest leads each, and the others all resemble it."""
    if len(inputs) < _FEWEST_ROWS:
        return []
    coded = {c: _coded(inputs, c) for c in columns if inputs.sources[c].role != "text"}
    free = {column: block for column, block in coded.items() if block is not None}
    if len(free) < 2:
        return []
    explained = _explained(inputs, free)
    alike = np.maximum(explained, explained.T) >= _EXPLAINED
    groups, left, names = [], np.ones(len(free), bool), np.array(list(free))
    for leader in range(len(free)):
        if left[leader]:
            left[leader] = False
            members = np.flatnonzero(left & alike[leader])
            left[members] = False
            groups.append(names[[leader, *members]].tolist())
    return [group for group in groups if len(group) > 1]


def correlation_within(inputs: Inputs, column: int, clusters: Rows) -> float:
    """Between a column's values in two rows of one cluster: 1 if they are equal, and 0 if unrelated."""
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    block, pairs = _coded(inputs, column), sizes @ (sizes - 1)
    if block is None or not pairs:
        return 0.0
    totals = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ block
    return float((np.square(totals).sum() - 1) * len(codes) / pairs)


def _coded(inputs: Inputs, column: int) -> Floats | None:
    """Ranks, or an indicator of each level, centred and with squares that add up to 1."""
    values = inputs.values[:, column]
    known = ~np.isnan(values)
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(values) - counts.max() < _FEWEST_UNUSUAL:
        return None
    if inputs.sources[column].has_order:
        # Tied values share their mean rank, and a missing one stands in the middle, at 0.
        block = np.zeros((len(values), 1))
        block[known, 0] = ranks_of(values[known]) - ranks_of(-values[known])
    else:
        block = np.equal.outer(codes, np.argsort(-counts, kind="stable")[:_MOST_LEVELS]).astype(np.float64)
    block -= block.mean(axis=0)
    return block / np.linalg.norm(block) if block.any() else None


def _explained(inputs: Inputs, blocks: dict[int, Floats]) -> Floats:
    """The R² of each column (across) from each other (down): by a line in the ranks, or a mean by level."""
    rows, everyone = len(inputs), np.hstack(list(blocks.values()))
    starts = np.cumsum([0, *(block.shape[1] for block in blocks.values())])[:-1]
    shares = np.zeros((len(blocks), len(blocks)))
    for position, (column, block) in enumerate(blocks.items()):
        basis = block.T
        if not inputs.sources[column].has_order:
            _, codes, counts = np.unique(inputs.values[:, column], return_inverse=True, return_counts=True)
            basis = sparse.csr_array((counts[codes] ** -0.5, (codes, np.arange(rows))))
        # Each level explains some by chance, and with two rows a level they would explain anything.
        if 2 * (fitted := basis.shape[0]) < rows:
            raw = np.add.reduceat(np.square(basis @ everyone).sum(axis=0), starts)
            shares[position] = 1 - (1 - raw) * rows / (rows - fitted)
    return shares
