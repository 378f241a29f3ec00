"""The numbers behind one prediction, read from the vote itself."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin.neighbors.desk import (
    FAVOURITE,
    HIGH,
    LARGEST,
    LOW,
    MAJORITY,
    NEAREST,
    SETTLED_BY,
    SHARE,
    SORTED_FIRST,
    TOTAL,
)
from voisin.neighbors.election import Election, desk_for
from voisin.neighbors.electorate import CLASSES, MEAN, Floats, Ints
from voisin.neighbors.search.index import Index, Neighbourhoods

Settlement = Literal["majority", "favourite", "nearest", "largest", "first"]
_SETTLEMENTS: dict[int, Settlement] = {
    MAJORITY: "majority",
    FAVOURITE: "favourite",
    NEAREST: "nearest",
    LARGEST: "largest",
    SORTED_FIRST: "first",
}


@dataclass(frozen=True, eq=False)
class Tally:
    """Every training row that voted, by distance and then row number. A tie can make them very many.

    A row's vote is its ``weights`` times its ``row_weights``, times ``tie_share`` if it is ``tied``;
    and for a class, times that class's weight.
    """

    rows: Ints
    distances: Floats
    # Positions in ``classes_``, or targets.
    values: NDArray[Any]
    # From the distance; and as given to ``fit``.
    weights: Floats
    row_weights: Floats
    # Whether the row is at the K-th distance. Unless several are, ``tie_share`` is 1.
    tied: NDArray[np.bool_]
    tie_share: float
    # By class: the votes. For a mean: the sum of the votes, and of votes times targets. Empty for a median.
    totals: Floats
    # By class, and empty for a numeric target. ``shares`` is this row of ``predict_proba``.
    class_weights: Floats
    shares: Floats
    # A position in ``classes_``, or the number predicted.
    prediction: float
    # "majority" unless the vote was tied.
    settled_by: Settlement

    def nearest(self, count: int) -> Tally:
        """The same tally, where only the first ``count`` rows have a vote."""
        by_row = ("rows", "distances", "values", "weights", "row_weights", "tied")
        share = self.tie_share if self.tied[count - 1] else 1.0
        return replace(self, tie_share=share, **{name: getattr(self, name)[:count] for name in by_row})


def take_tally(election: Election, index: Index, query: NDArray[Any], depth: int) -> Tally:
    """Hold an election of one query and one candidate, and read the desk that it leaves."""
    voters, depth = election.voters, min(depth, index.n_rows)
    outcomes = []

    def consume(found: Neighbourhoods) -> None:
        desk, only = desk_for(found, voters), np.zeros(1, np.intp)
        outcomes.append((desk, len(election.poll(found, desk, depth, only, only))))

    index.search(query, depth, consume)
    desk, ran_out = outcomes[0]
    if ran_out:
        return take_tally(election, index, query, 2 * depth)
    low, high = int(desk.last[LOW]), int(desk.last[HIGH])
    members = [voters.rows[voters.starts[point] : voters.starts[point + 1]] for point in desk.points[:high]]
    rows, place = np.concatenate(members), np.repeat(np.arange(high), [len(part) for part in members])
    order = np.lexsort((rows, desk.distances[place]))
    order = order[voters.weights[rows[order]] > 0]
    rows, place = rows[order], place[order]
    way = election.methods[0].rule.ways[0]
    totals = np.where(desk.closest >= 0, desk.sums[:, TOTAL, way], 0)
    values: Any = voters.values[rows] if voters.kind == MEAN else voters.values[rows].astype(np.intp)
    predictions = election.predictions()
    return Tally(
        rows=rows,
        distances=desk.distances[place],
        values=values if voters.kind in (CLASSES, MEAN) else voters.targets[values],
        weights=desk.weights[place, way],
        row_weights=voters.weights[rows],
        tied=place >= low,
        tie_share=float(desk.last[SHARE]),
        totals=totals if voters.kind in (CLASSES, MEAN) else np.zeros(0),
        class_weights=voters.class_weights if voters.kind == CLASSES else np.zeros(0),
        shares=np.zeros(0) if predictions.shares is None else predictions.shares[0, 0],
        prediction=predictions.values[0, 0].item(),
        settled_by=_SETTLEMENTS[int(desk.last[SETTLED_BY])],
    )
