"""Chooses how to search, from the amount of work and from how the data behave.

A layout is built when a search first needs it, since only then is it known whether it will pay for
itself. Costs are counted, never timed, in nanoseconds of one core of the machine in
docs/search-speed.md. A wrong choice costs time, and changes no answer.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.neighbors.search import terms
from voisin.neighbors.search.coarse import ByteScan, CoarseScan
from voisin.neighbors.search.exact import neighbourhoods
from voisin.neighbors.search.frame import Frame
from voisin.neighbors.search.points import Copies
from voisin.neighbors.search.scan import Scan
from voisin.neighbors.search.shortlist import UNKNOWN, Shortlists, first_room, new_shortlists
from voisin.neighbors.search.tree import Tree
from voisin.simd.host import LANES, REGISTER, TILE

Layout = Scan | Tree
ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")

# What one column of a block costs a query.
_COLUMN = 0.3 * 16 / REGISTER
_SCAN_COSTS = {Scan: 1.0, CoarseScan: 0.45, ByteScan: 0.23}
_TERM_COSTS = {terms.Powers: 6.0, terms.Mixed: 2.5}
# A smaller saving would not repay a trial.
_WORTH_A_TRIAL = 200_000
_THINNING = 16


class Plan(NamedTuple):
    """A layout, and what one query costs in it."""

    layout: Layout
    cost: float


class Planner:
    """Keeps the layouts built so far. Threads that race to build one get equal copies, so it has no lock."""

    def __init__(self, frame: Frame, copies: Copies, algorithm: str, leaf_size: int) -> None:
        self.frame, self.copies, self.algorithm = frame, copies, algorithm
        self._leaf = min(-(-leaf_size // LANES) * LANES, 1 << 30)
        self._built: dict[Callable[..., Layout], Layout] = {}
        self._tried: dict[tuple[Any, ...], float] = {}
        # Small searches add up, and in the end deserve a better layout.
        self._queries = 0
        self._blocks = -(-len(frame.firsts) // LANES)
        self._column = _COLUMN * _TERM_COSTS.get(type(frame.key_term), 1.0)

    def plan(self, queries: NDArray[Any], k: int, radius: float) -> Plan:
        """How to find the K nearest rows or, if K is 0, those within the radius."""
        self._queries += max(len(queries), TILE)
        trial = functools.partial(self._trial, queries, k, radius)
        finishing = 200 + k * self._measuring
        if self.algorithm.endswith("_tree"):
            return Plan(self._layout(Tree), trial(Tree) + finishing)
        grids = self._grids()
        costs: dict[Any, float] = {Scan: self._scanning(Scan)}
        if self.algorithm == "auto" and self._tree_may_pay(self._scanning([*grids, Scan][0]), trial):
            costs[Tree] = trial(Tree)
        for grid in grids:
            if self._scanning(grid) < min(costs.values()):
                costs[grid] = trial(grid)
        best = min(costs, key=costs.__getitem__)
        return Plan(self._layout(best), costs[best] + finishing)

    def finer(self, plan: Plan, blurred: int) -> Plan:
        """The plan for queries whose shortlists overflowed, ``blurred`` of them for want of digits."""
        if isinstance(plan.layout, CoarseScan):
            finer = CoarseScan if isinstance(plan.layout, ByteScan) else Scan
            return Plan(self._layout(finer), self._scanning(finer))
        if self.algorithm != "brute" and blurred > 8 and blurred * self._blocks > 30_000:
            return Plan(self._layout(_wide_tree), max(plan.cost, self._scanning(Scan)))
        return plan

    def _layout(self, build: Callable[..., Layout]) -> Layout:
        if build not in self._built:
            scans = build in _SCAN_COSTS
            self._built[build] = build(self.frame) if scans else build(self.frame, self._leaf)
        return self._built[build]

    def _grids(self) -> list[Any]:
        """The whole-number scans that could repay building them, the quickest first."""
        floats, shorts, packing = (
            self._scanning(Scan),
            self._scanning(CoarseScan),
            self._blocks * LANES * self.frame.columns,
        )
        if self._queries * (floats - shorts) < _WORTH_A_TRIAL or not CoarseScan.suits(self.frame):
            return []
        saving = self._queries * (shorts - self._scanning(ByteScan))
        if saving > 4 * (_WORTH_A_TRIAL + packing / 2) and self._bytes_suit:
            return [ByteScan, CoarseScan]
        return [CoarseScan]

    @functools.cached_property
    def _bytes_suit(self) -> bool:
        return ByteScan.suits(self.frame)

    def _scanning(self, scan: Any) -> float:
        return self._blocks * (self.frame.columns * self._column * _SCAN_COSTS[scan] + 1.4)

    @property
    def _visiting(self) -> float:
        return 16 + self.frame.columns * (self._column + 1)

    @property
    def _measuring(self) -> float:
        return 15 + self.frame.columns * 0.3

    def _tree_may_pay(self, scanning: float, trial: Callable[..., float]) -> bool:
        if Tree in self._built:
            return True
        points, threads = len(self.frame.firsts), parallel.threads()
        building = 200_000 + points * (self.frame.columns + 2) * (1 + 3 / threads)
        stake = self._queries * (scanning - 4 * self._visiting) / threads / building
        if not 1.2 < stake < 16:
            return stake >= 16
        if building > 2_000_000:
            return trial(_thin_tree) < scanning * (1 - 1 / stake)
        return stake > 8 or self.frame.busy_columns() < 8

    def _trial(self, queries: NDArray[Any], k: int, radius: float, build: Any) -> float:
        """What a query costs in a layout, from a few evenly spaced ones."""
        wanted = 16 if build in _SCAN_COSTS else 32
        size = min(len(queries), wanted)
        # A trial stands for searches of about its K or radius, and of no more queries than it saw.
        key = (build, k.bit_length(), math.frexp(radius)[1], size.bit_length())
        if key not in self._tried:
            rows = np.arange(size, dtype=np.int32) * (len(queries) // size)
            run = self._try_grid if build in _SCAN_COSTS else self._try_tree
            self._tried[key] = run(self._layout(build), queries, rows, k, radius)
        return self._tried[key]

    def _try_grid(
        self, layout: Any, queries: NDArray[Any], rows: NDArray[np.int32], k: int, radius: float
    ) -> float:
        lists, _ = _shortlist(layout, queries, rows, k, radius)
        found = neighbourhoods(self.frame, layout.gauge, self.copies, queries, rows, lists, k)
        # An answer that was not proven costs a second scan, often in floats.
        waste = (lists.starts[-1] - len(found.points)) * 2 * self._measuring
        waste += (len(rows) - len(found.queries)) * self._scanning(Scan)
        return float(self._scanning(type(layout)) + waste / len(rows))

    def _try_tree(
        self, tree: Any, queries: NDArray[Any], rows: NDArray[np.int32], k: int, radius: float
    ) -> float:
        thinning = len(self.frame.firsts) / tree.n_points
        k = math.ceil(k / thinning)
        # A hopeless tree is slow even to try, and shows it on the first few queries.
        for some in (np.ascontiguousarray(rows[::8]), rows):
            visits = _shortlist(tree, queries, some, k, radius)[1] / len(some)
            # In few dimensions a query visits as many leaves in a small tree as in a large one; in many,
            # it visits the same share of them.
            share = min(visits / (1.5 * tree.n_points / LANES), 1)
            cost = visits * thinning ** math.sqrt(share) * self._visiting
            if cost > 2 * self._scanning(Scan):
                break
        return float(cost)


def _wide_tree(frame: Frame, leaf: int) -> Tree:
    return Tree(frame, leaf, np.float64)


def _thin_tree(frame: Frame, leaf: int) -> Tree:
    return Tree(frame.thinned(_THINNING), leaf)


def _shortlist(
    layout: Layout, queries: NDArray[Any], rows: NDArray[np.int32], k: int, radius: float
) -> tuple[Shortlists, int]:
    probes, sizes = layout.probes(queries, rows)
    lists = new_shortlists(
        sizes, np.full(len(rows), UNKNOWN if k else radius), first_room(k, layout.n_points)
    )
    return lists, layout.shortlist(probes, lists, k) or 0
