"""The table that -o writes: rows as they were read, with their matches or their scores beside them."""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin.model.neighbors import Neighbors
from voisin.recipe.columns import readable
from voisin.recipe.inputs import Rows
from voisin.similar.unusual import ranking
from voisin.table.table import Table
from voisin.table.write.tables import Extended


def similar_rows(result: Neighbors, table: Table) -> Extended:
    """Each row that was asked about, and then its matches."""
    positions = np.column_stack([result.positions, result.found])
    added = {
        "row": table.row_numbers[positions].ravel(),
        "similar_to": np.repeat(result.queries, positions.shape[1]),
        "distance": np.column_stack([np.zeros(len(positions)), result.distances]).ravel(),
    }
    return Extended(table.take(positions.ravel()), added, _numbers(result, table, positions.ravel()))


def matches(result: Neighbors, table: Table, searched: Table) -> Extended:
    """Every row, with the number, name, target and distance of each match."""
    pool = result.search.pool
    added: dict[str, Any] = {}
    for rank, found in enumerate(result.found.T, 1):
        added[f"match_{rank}"] = result.rows[:, rank - 1]
        if pool.identifier is not None:
            added[f"match_{rank}_{pool.identifier}"] = pool.beside[pool.identifier].take(found).series()
        if pool.target is not None:
            added[f"match_{rank}_{pool.target}"] = _targets(searched, pool.target, found)
        added[f"distance_{rank}"] = result.distances[:, rank - 1]
    return Extended(table, added, _numbers(result, table, result.positions))


def scores(result: Neighbors, table: Table) -> Extended:
    """Every row, with how unusual it is."""
    reasons = result.reasons or {}
    added = {
        "unusual_score": result.scores,
        "unusual_rank": np.argsort(ranking(result)) + 1,
        "unusual_columns": [" | ".join(reasons.get(line, ())) for line in range(len(table))],
        "nearest_row": result.rows[:, 0],
    }
    return Extended(table, added, _numbers(result, table, result.positions))


def _targets(table: Table, name: str, found: Rows) -> Any:
    """A numeric target is written as numbers, since the two files may differ in their decimal marks."""
    column = readable(table, name)
    if column is None or column.type.kind != "number" or column.type.unit:
        return table.cells[name].take(found).series()
    values = column.values[found]
    return values.astype(np.int64) if ((values % 1 == 0) & (np.abs(values) < 2**53)).all() else values


def _numbers(result: Neighbors, table: Table, positions: Rows) -> dict[str, Any]:
    inputs = result.asked.inputs
    return {
        name: inputs.values[positions, column]
        for column, source in enumerate(inputs.sources)
        if source.holds_numbers and (name := table.find(source.name))
    }
