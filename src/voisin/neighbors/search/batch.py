"""Answers a batch of queries, block by block, and asks again those whose answer was not proven."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.neighbors.search.coarse import CoarseScan
from voisin.neighbors.search.exact import Neighbourhoods, neighbourhoods
from voisin.neighbors.search.planner import Plan, Planner, Question
from voisin.neighbors.search.shortlist import blurred, new_shortlists
from voisin.simd.host import TILE

# A block's shortlists take this many points, unless one query needs more.
_POINTS_PER_BLOCK = 480_000
# In nanoseconds. A shorter block would not repay waking a thread, and a longer one, as expected or at
# the very worst, would delay Ctrl-C.
_SHORTEST_BLOCK = 220_000
_LONGEST_BLOCK = 50_000_000
_WORST_BLOCK = 700_000_000


class Unanswered(NamedTuple):
    """Queries to ask again."""

    rows: NDArray[np.int32]
    radii: NDArray[np.float64]
    overflowed: NDArray[np.bool_]
    blurred: NDArray[np.bool_]


@dataclass(slots=True)
class Batch:
    """A question, and where its answers go."""

    planner: Planner
    question: Question
    consume: Callable[[Neighbourhoods], None]

    def run(self) -> None:
        plan = self.planner.plan(self.question)
        rows = plan.layout.order(self.question.queries)
        radii = np.empty(len(rows))
        radii.fill(self.question.radius)
        self._ask(plan, rows, radii)

    def _ask(self, plan: Plan, rows: NDArray[np.int32], radii: NDArray[np.float64]) -> None:
        if len(rows) == 1:
            results = [self._answer(plan, rows, radii)]
        else:
            parts = [slice(*part) for part in parallel.blocks(len(rows), self._block_size(plan, len(rows)))]
            results = parallel.run(lambda part: self._answer(plan, rows[part], radii[part]), parts)
        if not any(results):
            return
        left = Unanswered(*map(np.concatenate, zip(*filter(None, results), strict=True)))
        # These now have a radius that holds K rows, so the same layout can prove their answer.
        if not left.overflowed.all():
            self._ask(plan, left.rows[~left.overflowed], left.radii[~left.overflowed])
        if left.overflowed.any():
            rows, radii = left.rows[left.overflowed], left.radii[left.overflowed]
            if isinstance(plan.layout, CoarseScan):
                # A radius found on the grid for a query outside its ball can be far too wide.
                radii[:] = self.question.radius
            self._ask(self.planner.finer(plan, int(left.blurred.sum())), rows, radii)

    def _answer(self, plan: Plan, rows: NDArray[np.int32], radii: NDArray[np.float64]) -> Unanswered | None:
        layout, (queries, k, _) = plan.layout, self.question
        probes, sizes = layout.probes(queries, rows)
        lists = new_shortlists(sizes, radii, plan.room)
        layout.shortlist(probes, lists, k)
        found = neighbourhoods(layout.frame, layout.gauge, self.planner.copies, queries, rows, lists, k)
        if len(found.queries):
            self.consume(found)
        if len(found.queries) == len(rows):
            return None
        left = ~np.isnan(radii)
        limits = lists.limits[: len(rows)][left]
        return Unanswered(rows[left], radii[left], limits < 0, blurred(layout.gauge, limits, sizes[left]))

    def _block_size(self, plan: Plan, queries: int) -> int:
        """As large as memory and Ctrl-C allow, in a number of blocks that the threads share evenly."""
        in_time = min(_LONGEST_BLOCK / plan.cost, _WORST_BLOCK / self.planner.costs.worst(plan.room))
        most = min(plan.layout.most_queries, _POINTS_PER_BLOCK // plan.room or 1, max(int(in_time), TILE))
        count = -(-queries // most)
        threads = int(queries * plan.cost / _SHORTEST_BLOCK)
        if threads > 1:
            threads = min(threads, parallel.threads())
            count = -(-count // threads) * threads
        size = -(-queries // count)
        return min(-(-size // TILE) * TILE, most)
