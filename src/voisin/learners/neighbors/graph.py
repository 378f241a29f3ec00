"""One neighbour graph for many splits of one matrix.

Each row is searched once against all the rows, a little deeper than K. A split then only says which
rows may vote. The vote notices when too few of the stored neighbours may, and that row is searched again.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.learners.learner import Predictions, Split
from voisin.learners.neighbors.index import Index, Neighbourhoods
from voisin.learners.neighbors.kernels.voters import Desk, Electorate, Ints, Own
from voisin.learners.neighbors.voting import Election, Method, hold

# Below this share of training rows, the graph would be so deep that separate searches are faster.
_SMALLEST_SHARE = 0.4
# Beyond this many stored neighbours, about 0.6 GB, the splits are searched one by one.
_MOST_STORED = 50_000_000
# The depth leaves this many standard deviations of room for neighbours that a split holds out.
_ROOM = 3.5
_VOTES_PER_TASK = 1_000_000


class _TooLarge(Exception):
    """Vast ties would make the graph quadratic."""


@dataclass(frozen=True, eq=False)
class Graph:
    index: Index
    X: NDArray[Any]
    found: Neighbourhoods
    depth: int
    longest: int
    # By row: its neighbourhood in ``found``, and its point in the index.
    slot_of: Ints
    point_of: Ints

    @classmethod
    def build(cls, index: Index, X: NDArray[Any], splits: Sequence[Split], depth: int) -> Graph | None:
        """Search each point that some split validates. None if the result would be too large."""
        starts, rows = index.points
        point_of = np.empty(len(X), np.intp)
        point_of[rows] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        wanted = np.zeros(len(starts) - 1, bool)
        for split in splits:
            wanted[point_of[split.validation]] = True
        points = np.flatnonzero(wanted)
        blocks: list[Neighbourhoods] = []
        stored = 0

        def keep(block: Neighbourhoods) -> None:
            nonlocal stored
            stored += len(block.points)
            if stored > _MOST_STORED:
                raise _TooLarge
            blocks.append(copy.deepcopy(block))

        try:
            index.search(X[rows[starts[points]]], depth, keep)
        except _TooLarge:
            return None
        queries, _, neighbours, distances = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        sizes = np.concatenate([np.diff(block.starts) for block in blocks])
        found = Neighbourhoods(queries, np.append(0, np.cumsum(sizes)), neighbours, distances)
        slot_of = np.zeros(len(wanted), np.intp)
        slot_of[points[queries]] = np.arange(len(queries))
        return cls(index, X, found, depth, int(sizes.max()), slot_of[point_of], point_of)

    def predict(
        self, split: Split, voters: Electorate, methods: Sequence[Method], proba: bool
    ) -> Predictions:
        """``voters`` has weight 0 outside the split's training rows."""
        election = Election(voters, methods, len(split.validation), proba)

        def poll(block: tuple[int, int]) -> Ints:
            targets = np.arange(*block)
            rows = split.validation[targets].astype(np.intp, copy=False)
            own = Own(self.point_of[rows], rows) if split.leave_out else None
            desk = Desk.of(self.longest, voters.channels)
            return targets[election.poll(self.found, desk, self.depth, self.slot_of[rows], targets, own)]

        blocks = parallel.blocks(len(split.validation), 1 + _VOTES_PER_TASK // (self.depth * len(methods)))
        # Leaving a row out alters the electorate, so those blocks take turns.
        with parallel.budget(1 if split.leave_out else None):
            again = np.concatenate(parallel.run(poll, blocks))
        if len(again):
            assert not split.leave_out, "one row deeper always suffices to leave one out"
            hold([election], self.index, self.X[split.validation[again]], again, 2 * self.depth)
        return election.predictions()


def depth_for(splits: Sequence[Split], rows: int, k: int) -> int | None:
    """How deep a graph must be to serve these splits, or None if they are better searched apart."""
    if any(split.leave_out for split in splits):
        return k + 1 if all(split.leave_out and len(split.train) == rows for split in splits) else None
    share = min(len(split.train) for split in splits) / rows
    if len(splits) == 1 or share < _SMALLEST_SHARE:
        return None
    # The rows passed before K of them are training rows follow a negative binomial law.
    depth = min(rows, math.ceil((k + _ROOM * math.sqrt(k * max(0, 1 - share))) / min(share, 1)) + 1)
    queries = min(rows, sum(len(split.validation) for split in splits))
    return depth if depth * queries < _MOST_STORED / 2 else None
